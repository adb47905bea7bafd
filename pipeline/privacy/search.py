"""What a search over DP trainings spends, if it releases the best one's settings alone."""

from dataclasses import dataclass

import numpy as np

from leakgauge.pipeline.privacy import renyi
from leakgauge.pipeline.privacy.plan import PrivacyPlan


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
    def neighbours(self) -> str:
        return self.candidates[0].neighbours

    def curve(self) -> renyi.Curve:
        """A unit is trained on or scored, never both, so a trial costs it the greater of the two at most."""
        score = renyi.ORDERS / (2 * self.score_noise**2)
        trial = np.max([score, *(plan.curve() for plan in self.candidates)], axis=0)
        return renyi.of_the_best(trial, self.mean_trials)
