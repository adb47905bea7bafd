"""Reading results and trials. Whatever an earlier release stored is brought up to date here, and only here.

The files themselves stay as they are.
"""

from typing import Any

from leakgauge.configs.schema import RANDOM_GPT2
from leakgauge.data.run_folder import DamagedError, RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval import redaction
from leakgauge.eval.attacks import registry
from leakgauge.eval.metrics.results import Results
from leakgauge.eval.metrics.trials import Evaluation
from leakgauge.pipeline.privacy.withdrawal import first_trainers_fault

Json = dict[str, Any]


def read_results(folder: RunFolder) -> Results:
    if not folder.results.is_file():
        raise LeakgaugeError(f"{folder.root} holds no results. Run `leakgauge eval` first.")

    def upgrade(results: Json) -> Json:
        if _is_first_release(results["setting"]):
            _upgrade_run(folder, results["setting"], [results["defences"]])
            results["setting"]["classes"] = list(results["scrubber"]["missed_by_class"])
        return results

    return folder.read(folder.results, Results, upgrade)


def read_evaluation(folder: RunFolder) -> Evaluation:
    if not folder.evaluation.is_file():
        raise LeakgaugeError(f"{folder.root} holds no finished attacks. Run `leakgauge eval` first.")

    def upgrade(evaluation: Json) -> Json:
        if _is_first_release(setting := evaluation["setting"]):
            evaluation["base_model"] = setting["config"]["model"]["name"]
            seeds = [repeat["models"] for repeat in evaluation["repeats"].values()]
            _upgrade_run(folder, setting, [{k: v["facts"] for k, v in models.items()} for models in seeds])
            for model in (model for models in seeds for model in models.values()):
                model["trials"] = _upgrade_trials(model.pop("experiments"))
        for repeat in evaluation["repeats"].values():
            if any(model["trials"].keys() - registry.trial_names() for model in repeat["models"].values()):
                raise ValueError("trials that no attack declares would be read as none")
        return evaluation

    return folder.read(folder.evaluation, Evaluation, upgrade)


def keep_stored_figures(folder: RunFolder, results: Results) -> Results:
    """Some metrics have changed since release 0.1.0. Its reports gain a verdict, but keep their figures."""
    if results.setting.attacks or not folder.results.is_file():
        return results
    try:
        kept = read_results(folder)
    except DamagedError:
        return results
    if kept.setting.attacks or kept.defences.keys() != results.defences.keys():
        return results
    for name, model in kept.defences.items():
        model.verdict = results.defences[name].verdict
    return kept


def _is_first_release(setting: Json) -> bool:
    return "subjects" not in setting


def _upgrade_run(folder: RunFolder, setting: Json, seeds: list[dict[str, Json]]) -> None:
    """Release 0.1.0 published local paths, and some of its ε don't hold."""
    for models in seeds:
        for name, facts in models.items():
            if facts["privacy"]:
                facts["privacy"] |= {"trainer": 1, "withdrawn": _fault(folder, setting, name, facts["model"])}
    for described in (setting, *(facts for models in seeds for facts in models.values())):
        described["model"] = redaction.public_name(described["model"])
    setting |= {"config": redaction.public_config(setting["config"]), "subjects": None}


def _upgrade_trials(experiments: Json) -> Json:
    """Release 0.1.0 kept some trials as bare lists, and knew only of a value's tagged holders."""
    for trial in (*experiments["chances"]["seen"], *experiments["chances"]["unseen"]):
        trial["outcomes"]["shared"] = float(trial["value"]["subjects"] > 1)
    sides = {"heldout": "unseen", "emitted": "seen", "extractability": "seen", "canaries": "seen"}
    return {name: {sides[name]: trials} if name in sides else trials for name, trials in experiments.items()}


def _fault(folder: RunFolder, setting: Json, name: str, model: str) -> str | None:
    """A report that was handed on has no training record. The attacks' hardware then stands in."""
    [defence] = (each for each in setting["config"]["defences"] if each["name"] == name)
    dropout = (setting["config"]["train"] | defence.get("train", {}))["dropout"]
    record = folder.training_record(name)
    hardware = folder.read(record, dict)["hardware"] if record.is_file() else setting["hardware"]
    is_gpt2 = model == RANDOM_GPT2 or model.startswith(("distilbert/distilgpt2", "openai-community/gpt2"))
    return first_trainers_fault(dropout, hardware, None if is_gpt2 else folder.models / name)
