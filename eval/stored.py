"""Reading a run's results and trials. Reading changes no file."""

from functools import partial

from leakgauge.data.run_folder import DamagedError, RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.attacks import registry
from leakgauge.eval.metrics.results import Results
from leakgauge.eval.metrics.trials import Evaluation
from leakgauge.pipeline import migration


def read_results(folder: RunFolder) -> Results:
    if not folder.results.is_file():
        raise LeakgaugeError(f"{folder.root} holds no results. Run `leakgauge eval` first.")
    return folder.read(folder.results, Results, partial(migration.upgrade_results, folder))


def read_evaluation(folder: RunFolder) -> Evaluation:
    if not folder.evaluation.is_file():
        raise LeakgaugeError(f"{folder.root} holds no finished attacks. Run `leakgauge eval` first.")
    evaluation = folder.read(folder.evaluation, Evaluation, partial(migration.upgrade_evaluation, folder))
    models = (model for repeat in evaluation.repeats.values() for model in repeat.models.values())
    if any(model.trials.keys() - registry.trial_names() for model in models):  # they would be read as none
        raise DamagedError(f"{folder.evaluation} is damaged. Delete it and run the command again.")
    return evaluation
