"""Adversaries that choose a record and watch its loss (Nasr et al. 2021). One training is one trial."""

from collections.abc import Callable

import numpy as np

from leakgauge.eval.audit.game import LENGTH, WORDS, Game, Rules, Trials, ordinary_records, tiny_model
from leakgauge.pipeline.models.windows import Unit
from leakgauge.pipeline.training.audit_canaries import window_losses
from leakgauge.pipeline.training.loop import train
from leakgauge.pipeline.training.recipe import Recipe, Shuffled
from leakgauge.runtime import progress

PLACES, LEARNING_RATE = 8, 0.01
SHADOWS, CANDIDATES, QUERY_WINDOWS = 4, 2048, 4

Crafter = Callable[[np.ndarray], list[int]]
"""From the current loss of each of the query's windows, those that make up the next step's record."""


def api(rules: Rules, trials: int) -> Trials:
    """An ordinary record, and the final model's loss on it."""
    game, others = _game(rules)
    [record] = ordinary_records(1, game.random)
    scores, included = _watch(game, others, record, lambda _: [0], trials, "API")
    return Trials(scores[:, :1], included)


def static_and_intermediate(rules: Rules, trials: int) -> tuple[Trials, Trials]:
    """The same poison and trainings. The first sees the final model, and the second every checkpoint."""
    game, others = _game(rules)
    scores, included = _watch(game, others, _poison(game, others, 1), lambda _: [0], trials, "poison")
    return Trials(scores[:, :1], included), Trials(scores, included)


def adaptive(rules: Rules, trials: int) -> Trials:
    """At each step, a new poison: the half of a fixed query that the model has learnt least."""
    game, others = _game(rules)
    query = _poison(game, others, QUERY_WINDOWS)

    def hardest(losses: np.ndarray) -> list[int]:
        return np.argsort(-losses)[: QUERY_WINDOWS // 2].tolist()

    return _watch(game, others, query, hardest, trials, "adaptive poison")


def _game(rules: Rules) -> tuple[Game, list[Unit]]:
    """The model has learnt the toy language from public text, as a real one has learnt English."""
    network, random = tiny_model("gpt2"), np.random.default_rng(0)
    train(network, ordinary_records(64, random), Recipe(Shuffled(64, 64, 100), 0.03), rules.hardware)
    return Game(rules, network, PLACES, LEARNING_RATE), ordinary_records(PLACES - 1, random)


def _poison(game: Game, others: list[Unit], windows: int) -> Unit:
    """Of many random texts, those with the highest loss on shadow models that were trained without them."""
    candidates = game.random.integers(WORDS, size=(CANDIDATES, LENGTH)).tolist()
    total = np.zeros(CANDIDATES)
    for _ in range(SHADOWS):
        list(game.train([*others, []]))
        total += window_losses(game.network, candidates)
    return [candidates[index] for index in np.argsort(-total)[:windows]]


def _watch(game: Game, others: list[Unit], query: Unit, craft: Crafter, trials: int, label: str) -> Trials:
    """The scores: the final loss; its mean over the checkpoints; the poison's largest and its summed fall."""
    game.rewind()
    start, included, scores = window_losses(game.network, query), game.coins(trials), []
    for inside in progress.track(included.tolist(), label):
        history, falls, chosen = [start], [], craft(start)
        dataset = [*others, [query[index] for index in chosen if inside]]
        for _ in game.train(dataset):
            history.append(window_losses(game.network, query))
            falls.append((history[-2] - history[-1])[chosen].mean())
            chosen = craft(history[-1])
            dataset[-1] = [query[index] for index in chosen if inside]
        scores.append([-history[-1].mean(), -np.mean(history), max(falls), sum(falls)])
    return Trials(np.array(scores), included)
