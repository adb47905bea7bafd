"""The faults of the first trainer, in release 0.1.0, under which a model's ε does not hold."""

import json
import re
from pathlib import Path

# Their dropout is all in layers, whose rate that trainer did set.
_ONLY_LAYERS = ("gpt2", "gpt_neo", "gptj", "codegen")
_RANDOM = re.compile("dropout|pdrop|layerdrop|jitter|drop_path")
# Rates of layers, or of heads that a language model lacks.
_HARMLESS = {"gpt_neox": ("hidden_dropout", "classifier_dropout")}


def first_trainers_fault(dropout: float, hardware: str, model: Path | None) -> str | None:
    """`model` is the saved model's folder, or None for one that is known to be a GPT-2."""
    if dropout:
        return "release 0.1.0 drew its dropout masks from the public seed"
    if "bf16" in hardware:
        return "release 0.1.0 rounded its clipped sums to bf16"
    if model is None:
        return None
    if not (model / "config.json").is_file():
        return "release 0.1.0 trained it, and without its config.json it can't be checked for dropout"
    config = json.loads((model / "config.json").read_bytes())
    kind = config.get("model_type")
    rates = (
        rate for name, rate in config.items() if _RANDOM.search(name) and name not in _HARMLESS.get(kind, ())
    )
    if kind not in _ONLY_LAYERS and any(rates):
        return "release 0.1.0 left this architecture's own dropout on, with masks from the public seed"
    return None
