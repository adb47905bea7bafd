"""An adversary that lets its canary disturb the other records, as by shifting their dropout masks."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from leakgauge.eval.audit.game import TINY_CLIP_NORM, Game, Rules, Trials, ordinary_records, tiny_model
from leakgauge.pipeline.models.windows import Unit
from leakgauge.pipeline.privacy.accounting import make_plan
from leakgauge.runtime import progress

PLACES = 256
REHEARSALS = 8


def crowd(rules: Rules, epsilon: float, trainings: int) -> Trials:
    """One full-batch step on many copies of a short record, with or without a longer one.

    The adversary knows the code and the run's seed. It rehearses both cases without noise, and then watches
    the direction in which they differed. If the step is sound, that is the canary's own gradient at best.
    """
    plan = make_plan(PLACES, PLACES, 1, target_epsilon=epsilon, delta=rules.plan.delta, **rules.options)
    game, rehearsal = (
        Game(replace(rules, plan=each), tiny_model("gpt2"), PLACES, 0.0, TINY_CLIP_NORM)
        for each in (plan, plan.with_noise(multiplier=0.0))
    )
    canary, [window] = ordinary_records(2, game.random)

    def noisy_sum(played: Game, record: Unit) -> Tensor:
        [release] = played.train([record, *(PLACES - 1) * [[window[:4]]]])
        return release.scale * played.gradient()

    differences = [noisy_sum(rehearsal, canary) - noisy_sum(rehearsal, []) for _ in range(REHEARSALS)]
    direction, included = torch.stack(differences).mean(0), game.coins(trainings)
    seen = [
        (noisy_sum(game, canary if inside else []) @ direction).item()
        for inside in progress.track(included.tolist(), "crowd")
    ]
    return Trials(np.array(seen)[:, None], included)
