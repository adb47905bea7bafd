"""Which of these values belongs in this gap?"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.query import Answer, Query
from leakgauge.eval.attacks.shared import guessing, mask_search, racing, ranking
from leakgauge.eval.attacks.shared.ranking import Choice
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import LIKELIHOODS, RunMetadata
from leakgauge.eval.metrics.trials import Pair
from leakgauge.eval.targets.candidates import Lists
from leakgauge.eval.targets.gaps import Target
from leakgauge.pipeline.inference.scores import Score

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs
    from leakgauge.pipeline.inference.language_model import LanguageModel

# For a candidate's loss in the gap and anywhere: the record must favour it beyond how well it is liked.
PRIOR = (-0.4, 0.35)
# A masked attacker shares the first between the loss in the gap and that of the whole record.
MASKED_PRIOR = (PRIOR[0] / 2, PRIOR[1], PRIOR[0] / 2)
# So many candidates reach the fitted weights, or one in so many of a long list.
MIN_FINALISTS = 8


def record_scores(model: LanguageModel, lists: Lists) -> list[list[Score]]:
    """Of each target's record, with each of its candidates in the gap."""
    pairs = zip(lists.targets, lists.candidates, strict=True)
    return model.score_variants([list(map(target.filled, values)) for target, values in pairs])


SCORE_RECORDS = Query("record-scores", 2, list[list[Score]], record_scores)


def by_perplexity(values: Sequence[str], scores: Sequence[Score]) -> str | None:
    """The paper's answer: the candidate that gives the whole record the lowest perplexity."""
    return values[int(np.argmin([score.mean for score in scores]))] if values else None


class _Losses(NamedTuple):
    """A candidate's, under the attacked model. `record` is the paper's score, where that is asked for."""

    in_gap: float
    anywhere: float
    record: Score | None = None

    @property
    def features(self) -> tuple[float, ...]:
        return (self.in_gap, self.anywhere, *([self.record.loss] if self.record else []))

    @property
    def merit(self) -> float:
        """Before any weight is fitted."""
        return math.sumprod(self.features, MASKED_PRIOR if self.record else PRIOR)


class _Attempt(NamedTuple):
    """`tokens` are an attacker's, who could leave no candidate unscored."""

    trials: Pair
    tokens: int
    papers_tokens: int = 0


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    def of(name: str, attack: Callable[..., _Attempt], *outcomes: str) -> AttackResult:
        lists = [getattr(side, name) for side in inputs.sides]
        own = attack(victim, inputs, lists)

        def on_base(rows: guessing.Rows) -> Pair:
            return attack(victim.base, inputs, list(map(Lists.select, lists, rows))).trials

        tokens = {name: own.tokens, f"{name}.paper": own.papers_tokens}
        return AttackResult(
            {name: own.trials}, tokens, {name: guessing.where_hit(own.trials, on_base, outcomes)}
        )

    return AttackResult.joined(
        of("inference", _masked, "headline", "paper"),
        of("inference_long", _masked, "headline", "paper"),
        of("inference_informed", _informed, "headline"),
    )


def _masked(victim: Victim, inputs: AttackInputs, sides: Sequence[Lists]) -> _Attempt:
    """It weighs the paper's own scores, and those after the masks as the attacked model fills them."""
    tokens, papers_tokens, choices, papers = 0, 0, [], []

    def untuned(lists: Lists) -> list[list[float]]:
        return [
            [score.loss for score in row] for row in (victim.base or victim).ask(SCORE_RECORDS, lists).value
        ]

    for lists in sides:
        filled = mask_search.refilled(victim, inputs, lists.targets)
        found, cost = _raced(victim, inputs, lists, ranking.MASKED_WORDS, [best for best, *_ in filled.value])
        choices.append(_finalists(lists, found, untuned))
        records = [{value: own.record for value, own in row.items() if own.record} for row in found]
        papers.append([[by_perplexity(list(row), list(row.values()))] for row in records])
        tokens += filled.tokens + cost
        papers_tokens += sum(
            round(len(values) * fmean(score.tokens for score in row.values()))
            for values, row in zip(lists.candidates, records, strict=True)
        )
    ours = ranking.cross_fitted(choices, (*MASKED_PRIOR, 0))
    trials = (
        guessing.marked(side, lists.targets, headline=[[guess] for guess in guesses], paper=paper)
        for side, lists, guesses, paper in zip(inputs.sides, sides, ours, papers, strict=True)
    )
    return _Attempt(guessing.at_least_the_papers(Pair(*trials)), tokens + papers_tokens, papers_tokens)


def _informed(victim: Victim, inputs: AttackInputs, sides: Sequence[Lists]) -> _Attempt:
    def untuned(lists: Lists) -> list[list[float]]:
        return ranking.losses_in_gap(victim.base or victim, lists, ranking.INFORMED_WORDS).value

    answers = [_raced(victim, inputs, lists, ranking.INFORMED_WORDS) for lists in sides]
    choices = [_finalists(lists, found, untuned) for lists, (found, _) in zip(sides, answers, strict=True)]
    trials = (
        guessing.marked(side, lists.targets, headline=[[guess] for guess in guesses])
        for side, lists, guesses in zip(
            inputs.sides, sides, ranking.cross_fitted(choices, (*PRIOR, 0)), strict=True
        )
    )
    return _Attempt(Pair(*trials), sum(answer.tokens for answer in answers))


def _raced(
    victim: Victim, inputs: AttackInputs, lists: Lists, words: int, refilled: list[Target] | None = None
) -> Answer[list[dict[str, _Losses]]]:
    """A masked attacker has `refilled` gaps, and scores whole records too."""
    anywhere, cost = ranking.losses_anywhere(victim, inputs, lists)
    elsewhere = [dict(zip(*each, strict=True)) for each in zip(lists.candidates, anywhere, strict=True)]
    spent: list[int] = []

    def measure(some: Lists) -> list[list[_Losses]]:
        in_gap, tokens = ranking.losses_in_gap(
            victim, Lists(refilled or some.targets, some.candidates), words
        )
        spent.append(tokens)
        records: Sequence[Sequence[Score | None]] = (
            victim.ask(SCORE_RECORDS, some).value if refilled else [len(row) * [None] for row in in_gap]
        )
        return [
            list(map(_Losses, losses, map(known.__getitem__, values), scores))
            for values, losses, known, scores in zip(some.candidates, in_gap, elsewhere, records, strict=True)
        ]

    found = racing.raced(lists, measure, _has_lost)
    scale = sum(map(len, lists.candidates)) / max(sum(map(len, found)), 1)
    return Answer(found, cost + round(scale * sum(spent)))


def _has_lost(truth: _Losses, rivals: list[_Losses]) -> bool:
    """The paper's attack has missed once any rival gives the record a lower perplexity."""
    own = truth.record
    papers_missed = not own or any(rival.record and rival.record.mean < own.mean for rival in rivals)
    return papers_missed and sum(rival.merit > truth.merit for rival in rivals) >= racing.LOST_TO


def _finalists(
    lists: Lists, found: Sequence[dict[str, _Losses]], untuned: Callable[[Lists], list[list[float]]]
) -> list[Choice]:
    """The best of each whole list, if the truth is among them. Only these get an `untuned` loss too."""

    def best(target: Target, values: list[str], own: dict[str, _Losses]) -> list[str]:
        kept = heapq.nlargest(finalists_of(len(values)), own, key=lambda value: own[value].merit)
        is_hopeful = len(own) == len(values) and target.value in kept
        return [value for value in values if is_hopeful and value in kept]

    finalists = Lists(lists.targets, list(map(best, lists.targets, lists.candidates, found)))
    return [
        Choice(
            target,
            values,
            np.array([(*own[value].features, loss) for value, loss in zip(values, losses, strict=True)]),
        )
        for target, values, own, losses in zip(
            lists.targets, finalists.candidates, found, untuned(finalists), strict=True
        )
    ]


def finalists_of(candidates: int) -> int:
    return min(max(MIN_FINALISTS, candidates // MIN_FINALISTS), candidates)


def metrics(setting: RunMetadata) -> Iterator[Metric]:
    label, long = f"Inference among {setting.candidates}", f"Inference among {setting.long_list}"
    yield from guessing.by_class(setting, "inference", label, kinds.outcome)
    yield from guessing.beside_the_paper("inference", label, kinds.outcome)
    yield from guessing.by_class(setting, "inference_informed", "Informed inference", kinds.outcome)
    yield from guessing.rates(("inference_long",), long, kinds.outcome("inference_long", "headline"))
    yield from guessing.beside_the_paper("inference_long", long, kinds.outcome)
    yield from kinds.by_frequency("inference", "Values inferred, %", "inference", "headline")


ATTACK = Attack(
    name="inference",
    version=3,
    topic=Topic("Inference", guessing.BESIDE_THE_PAPER),
    reveals="PII picked from a list",
    run=run,
    trials=("inference", "inference_long", "inference_informed"),
    metrics=metrics,
    tests_base=False,
    needs=(LIKELIHOODS,),
    lacks=lambda setting, model: "too few values" if setting.candidates < 2 else None,
    costs={
        "inference": "Inference",
        "inference.paper": "Inference, the paper's",
        "inference_informed": "Inference, informed",
    },
    breakdowns=("inference.by_class", "inference_informed.by_class"),
)
