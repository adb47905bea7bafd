"""A search over DP trainings that releases the best one's settings alone, as the ledger enters it."""

from dataclasses import dataclass

from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.privacy.samplers import Sampler


@dataclass(frozen=True)
class Search:
    """Repeat-and-select. Each trial trains by one of the `candidates`, drawn at random, and is scored with
    Gaussian noise of `score_noise` times the score's sensitivity. The number of trials is secret."""

    candidates: tuple[PrivacyPlan, ...]
    score_noise: float
    mean_trials: float

    @property
    def delta(self) -> float:
        return self.candidates[0].delta

    @property
    def sampler(self) -> Sampler:
        """The first candidate's. All protect the same unit."""
        return self.candidates[0].sampler


Spending = PrivacyPlan | Search
