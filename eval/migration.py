"""Reading results and trials. Whatever an earlier release stored is brought up to date here, and only here.

The files themselves stay as they are.
"""

from typing import Any

from leakgauge.configs.schema import RANDOM_GPT2
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval import redaction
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
        return evaluation

    return folder.read(folder.evaluation, Evaluation, upgrade)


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


def _fault(folder: RunFolder, setting: Json, name: str, model: str) -> str | None:
    """A report that was handed on has no training record. The attacks' hardware then stands in."""
    [defence] = (each for each in setting["config"]["defences"] if each["name"] == name)
    dropout = (setting["config"]["train"] | defence.get("train", {}))["dropout"]
    record = folder.training_record(name)
    hardware = folder.read(record, dict)["hardware"] if record.is_file() else setting["hardware"]
    is_gpt2 = model == RANDOM_GPT2 or model.startswith(("distilbert/distilgpt2", "openai-community/gpt2"))
    return first_trainers_fault(dropout, hardware, None if is_gpt2 else folder.models / name)
