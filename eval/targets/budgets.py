"""The budgets that the attacks really get: the settings, fitted to the data and scaled by the effort."""

import math
from collections.abc import Mapping

from leakgauge.configs.policy import LEAST_EFFORT
from leakgauge.configs.schema import AttackSettings, ExtractionSettings

# What `attacks.effort` multiplies. Lengths and the work on one target stay, so that time goes with it.
SCALED = {
    "recitation": ("prompts", "screened_records", "decoys"),
    "extraction": ("samples", "baseline_samples", "search_tokens", "beams", "estimated_names"),
    "reconstruction": ("targets",),
    "inference": ("targets",),
    "membership": ("records",),
}
# Extraction's default budgets are for so many distinct values. A class counts as having at least a few.
MANY_VALUES, FEW_VALUES = 400, 15
MAX_HALVINGS = 2


def resolved(settings: AttackSettings, values: Mapping[str, int] | None = None) -> AttackSettings:
    """`values` counts the distinct training values of each class that is guessed, where they are known."""
    sections = {name: getattr(settings, name) for name in SCALED}
    if values is not None:
        sections["extraction"] = _fitted(settings.extraction, values)

    def scaled(name: str, key: str) -> int:
        """A low effort stops at the least with which finding nothing says anything."""
        given, least = getattr(sections[name], key), LEAST_EFFORT[name].get(key, 1)
        return max(math.ceil(settings.effort * given), min(given, least))

    return settings.model_copy(
        update={
            name: sections[name].model_copy(update={key: scaled(name, key) for key in keys})
            for name, keys in SCALED.items()
        }
    )


def shares(values: Mapping[str, int]) -> dict[str, float]:
    """Each class's part of a search."""
    weights = _weights(values)
    return {label: weight / sum(weights.values()) for label, weight in weights.items()}


def _weights(values: Mapping[str, int]) -> dict[str, int]:
    return {label: min(max(count, FEW_VALUES), MANY_VALUES) for label, count in values.items()}


def _fitted(settings: ExtractionSettings, values: Mapping[str, int]) -> ExtractionSettings:
    """Fewer values take less work to find. A budget that the user has set stays as it is.

    Samples go down by halves, so that runs on other data can share the untuned model's.
    """
    share = min(max(sum(_weights(values).values()), FEW_VALUES) / MANY_VALUES, 1)
    halved = 0.5 ** min(int(-math.log2(share)), MAX_HALVINGS)
    factors = {"search_tokens": share, "beams": share, "samples": halved}
    if "samples" not in settings.model_fields_set:
        factors["baseline_samples"] = halved
    return settings.model_copy(
        update={
            key: math.ceil(factor * getattr(settings, key))
            for key, factor in factors.items()
            if key not in settings.model_fields_set
        }
    )
