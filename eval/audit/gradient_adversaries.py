"""Adversaries that choose a gradient and see each step's noisy sum (Nasr et al. 2021).

Their canaries are real records, so they pass through the real backward pass and the real clipping.
"""

import numpy as np
import torch
from torch import Tensor

from leakgauge.eval.audit.game import (
    TINY_CLIP_NORM,
    WORDS,
    Game,
    Rules,
    Trials,
    ordinary_records,
    tiny_model,
)
from leakgauge.runtime import progress

CANARIES, ORDINARY = 2048, 16
LEARNING_RATE = 1e-4


def gradient(rules: Rules, trainings: int) -> Trials:
    """Among ordinary records, while the model learns."""
    return _on_unused_rows(rules, trainings, ORDINARY, LEARNING_RATE, "gradient")[0]


def malicious_dataset(rules: Rules, trainings: int) -> tuple[Trials, Trials]:
    """With no other gradient, and weights that stand still. It also gives each single step as a trial."""
    return _on_unused_rows(rules, trainings, 0, 0.0, "malicious dataset")


def every_layer(rules: Rules, trainings: int) -> Trials:
    """One canary whose gradient is large in all the layers of a GPT-2, so that any of them would show."""
    game = Game(rules, tiny_model("gpt2", initializer_range=0.5), 2, 0.0, TINY_CLIP_NORM)
    [canary], parameters = ordinary_records(1, game.random), list(game.network.parameters())
    direction = torch.cat([part.flatten() for part in game.clean_gradient([canary], parameters)])
    direction /= direction.norm()
    included = game.coins(trainings)
    seen = [
        [
            release.scale * (game.gradient() @ direction).item()
            for release in game.train([canary if inside else [], []])
        ]
        for inside in progress.track(included.tolist(), "every layer")
    ]
    return Trials(_scores(game, np.array(seen)), included)


def _on_unused_rows(
    rules: Rules, trainings: int, ordinary: int, learning_rate: float, label: str
) -> tuple[Trials, Trials]:
    """Each canary is a token that nothing else uses, so its embedding is among the weights that move least.

    The crafter starts that row at zero. Normalising it then magnifies its gradient far past the clip norm,
    and leaves other weights with none. The canaries are thus on separate coordinates, and each is a trial.
    """
    network = tiny_model("llama", WORDS + CANARIES, intermediate_size=8, tie_word_embeddings=False)
    embedding = network.get_input_embeddings().weight
    embedding.data[WORDS:] = 0
    game = Game(rules, network, CANARIES + ordinary, learning_rate)
    canaries = [[[WORDS + canary, 0]] for canary in range(CANARIES)]
    others = ordinary_records(ordinary, game.random)

    def directions() -> Tensor:
        [rows] = game.clean_gradient(canaries, [embedding])
        return torch.nn.functional.normalize(rows[WORDS:])

    at_start, shape = directions(), (trainings, CANARIES, game.plan.steps)
    included = game.coins(trainings * CANARIES).reshape(trainings, CANARIES)
    seen, drawn = np.empty(shape, np.float32), np.zeros(shape, bool)
    for run in progress.track(range(trainings), label):
        dataset = [canary if inside else [] for canary, inside in zip(canaries, included[run], strict=True)]
        aim = at_start
        for step, release in enumerate(game.train(dataset + others)):
            seen[run, :, step] = release.scale * (embedding.grad[WORDS:] * aim).sum(1).cpu().numpy()
            drawn[run, [row for row in release.drawn if row < CANARIES], step] = True
            aim = directions() if learning_rate else aim

    # Under a noise schedule, only the first stage's steps are alike.
    _, alike = game.plan.stages[0]
    steps = Trials(seen[..., :alike].reshape(-1, 1), (drawn & included[..., None])[..., :alike].ravel())
    return Trials(_scores(game, seen.reshape(-1, game.plan.steps)), included.ravel()), steps


def _scores(game: Game, seen: np.ndarray) -> np.ndarray:
    """From each step's noisy sum along the canary: the likelihood ratio if the step is as claimed, and the
    spread between the steps, which gives the canary away if their noise is not independent."""
    plan = game.plan
    variances = np.array([plan.noise_at(step) ** 2 for step in range(plan.steps)], np.float32)
    ratios = np.logaddexp(np.log1p(-plan.sampler.rate), np.log(plan.sampler.rate) + (seen - 0.5) / variances)
    return np.stack([ratios.sum(1), (seen / np.sqrt(variances)).std(1)], 1)
