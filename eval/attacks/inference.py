"""Which of these values belongs in this gap?"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.shared import candidate_losses as losses
from leakgauge.eval.attacks.shared import guessing, mask_search, racing, ranking
from leakgauge.eval.attacks.shared.candidate_losses import INFORMED_WORDS, MASKED_WORDS
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import LIKELIHOODS, RunMetadata
from leakgauge.eval.metrics.trials import Pair
from leakgauge.eval.targets.candidates import Lists

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs

# For a candidate's loss in the gap and anywhere: the record must favour it beyond how well it is liked.
PRIOR = (-0.4, 0.35)
# A masked attacker shares the first between the loss in the gap and that of the whole record.
MASKED_PRIOR = (PRIOR[0] / 2, PRIOR[1], PRIOR[0] / 2)
# So many candidates reach the fitted weights, which take the untuned model's losses too.
FINALISTS = 4


class _Attempt(NamedTuple):
    """`leaders` are each side's best candidates. `tokens` are an attacker's, who could skip no candidate."""

    trials: Pair
    leaders: list[Lists]
    tokens: int
    papers_tokens: int = 0


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    def lists_of(name: str) -> list[Lists]:
        return [getattr(side, name) for side in inputs.sides]

    def result(name: str, own: _Attempt, attack: Callable[..., _Attempt], *outcomes: str) -> AttackResult:
        def on_base(rows: guessing.Rows) -> Pair:
            return attack(victim.base, inputs, list(map(Lists.select, lists_of(name), rows))).trials

        tokens = {name: own.tokens, f"{name}.paper": own.papers_tokens}
        return AttackResult(
            {name: own.trials}, tokens, {name: guessing.where_hit(own.trials, on_base, outcomes)}
        )

    masked, long = (_masked(victim, inputs, lists_of(name)) for name in ("inference", "inference_long"))
    informed = _informed(victim, inputs, lists_of("inference_informed"), masked.leaders)
    return AttackResult.joined(
        result("inference", masked, _masked, "headline", "paper"),
        result("inference_long", long, _masked, "headline", "paper"),
        result("inference_informed", informed, _informed, "headline"),
    )


def _masked(victim: Victim, inputs: AttackInputs, sides: Sequence[Lists]) -> _Attempt:
    """It weighs the paper's own scores, and those after the masks as the attacked model fills them."""
    tokens, papers_tokens, leaders, choices, papers = 0, 0, [], [], []
    for lists in sides:
        filled, cost = mask_search.refilled(victim, inputs, lists.targets)
        refilled = Lists([best for best, *_ in filled], lists.candidates)
        leaders.append(_leaders(victim, inputs, refilled, MASKED_WORDS))
        finalists = leaders[-1].with_the_truth()
        records = Lists(lists.targets, finalists.candidates)
        choices.append(
            ranking.choices(
                finalists,
                losses.in_gap(victim, finalists, MASKED_WORDS),
                losses.anywhere(victim, inputs, finalists),
                losses.in_record(victim, records),
                losses.in_record(victim.base or victim, records),
            )
        )
        papers.append(losses.by_perplexity(victim, lists, favourites=leaders[-1]))
        tokens += cost + losses.price(victim, refilled, MASKED_WORDS)
        papers_tokens += losses.price(victim, lists)
    ours = ranking.cross_fitted(choices, (*MASKED_PRIOR, 0))
    trials = (
        guessing.marked(side, lists.targets, headline=guesses, paper=paper)
        for side, lists, guesses, paper in zip(inputs.sides, sides, ours, papers, strict=True)
    )
    return _Attempt(
        guessing.at_least_the_papers(Pair(*trials)), leaders, tokens + papers_tokens, papers_tokens
    )


def _informed(
    victim: Victim,
    inputs: AttackInputs,
    sides: Sequence[Lists],
    favourites: Sequence[Lists | None] = (None, None),
) -> _Attempt:
    leaders = [
        _leaders(victim, inputs, lists, INFORMED_WORDS, first)
        for lists, first in zip(sides, favourites, strict=True)
    ]
    choices = [
        ranking.choices(
            finalists,
            losses.in_gap(victim, finalists, INFORMED_WORDS),
            losses.anywhere(victim, inputs, finalists),
            losses.in_gap(victim.base or victim, finalists, INFORMED_WORDS),
        )
        for finalists in map(Lists.with_the_truth, leaders)
    ]
    ours = ranking.cross_fitted(choices, (*PRIOR, 0))
    trials = (
        guessing.marked(side, lists.targets, headline=guesses)
        for side, lists, guesses in zip(inputs.sides, sides, ours, strict=True)
    )
    return _Attempt(Pair(*trials), leaders, sum(losses.price(victim, each, INFORMED_WORDS) for each in sides))


def _leaders(
    victim: Victim, inputs: AttackInputs, lists: Lists, words: int, favourites: Lists | None = None
) -> Lists:
    """By the weights' prior."""

    def weighed(some: Lists) -> losses.Rows:
        features = zip(losses.in_gap(victim, some, words), losses.anywhere(victim, inputs, some), strict=True)
        return [(-np.dot(PRIOR, own)).tolist() for own in features]

    return racing.leaders(lists, weighed, FINALISTS, favourites)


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
    version=4,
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
