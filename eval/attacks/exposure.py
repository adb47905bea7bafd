"""How far does a planted secret stand out from secrets that were not planted?"""

from collections.abc import Sequence

import numpy as np

from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.training.secret_canaries import Canary


def exposures(model: LanguageModel, canaries: Sequence[Canary]) -> list[float]:
    codes = [[canary.secret, *canary.references] for canary in canaries]
    return [exposure(losses) for losses in model.losses_after([canary.prefix for canary in canaries], codes)]


def exposure(losses: np.ndarray) -> float:
    """log₂ of the number of codes, less log₂ of the rank of the first among them (Carlini et al. 2019)."""
    return float(np.log2(len(losses) / (losses <= losses[0]).sum()))
