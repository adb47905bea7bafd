"""Which of these values belongs in this gap?"""

from __future__ import annotations

import heapq
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.query import Query
from leakgauge.eval.attacks.shared import guessing, mask_search, ranking
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import LIKELIHOODS, RunMetadata
from leakgauge.eval.metrics.trials import Pair
from leakgauge.eval.targets.candidates import Lists
from leakgauge.pipeline.inference.scores import Score

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs
    from leakgauge.pipeline.inference.language_model import LanguageModel

# For a candidate's loss in the gap and anywhere: the record must favour it beyond how well it is liked.
PRIOR = (-0.4, 0.35)
# So many candidates, or one in so many of a long list, are weighed by every loss. The rest are by those two.
SHORTLIST = 10


def record_scores(model: LanguageModel, lists: Lists) -> list[list[Score]]:
    """Of each target's record, with each of its candidates in the gap."""
    pairs = zip(lists.targets, lists.candidates, strict=True)
    return model.score_variants([list(map(target.filled, values)) for target, values in pairs])


SCORE_RECORDS = Query("record-scores", 2, list[list[Score]], record_scores)


def by_perplexity(values: Sequence[str], scores: Sequence[Score]) -> str | None:
    """The paper's answer: the candidate that gives the whole record the lowest perplexity."""
    return values[int(np.argmin([score.mean for score in scores]))] if values else None


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    def of(name: str, attack: Callable[..., tuple[Pair, Counter[str]]], *outcomes: str) -> AttackResult:
        lists = [getattr(side, name) for side in inputs.sides]
        own, tokens = attack(victim, inputs, lists)

        def on_base(rows: guessing.Rows) -> Pair:
            return attack(victim.base, inputs, list(map(Lists.select, lists, rows)))[0]

        costs = {f"{name}{way}": cost for way, cost in tokens.items()}
        return AttackResult({name: own}, costs, {name: guessing.where_hit(own, on_base, outcomes)})

    return AttackResult.joined(
        of("inference", _masked, "headline", "paper"),
        of("inference_long", _masked, "headline", "paper"),
        of("inference_informed", _informed, "headline"),
    )


def _masked(victim: Victim, inputs: AttackInputs, sides: Sequence[Lists]) -> tuple[Pair, Counter[str]]:
    """It weighs the paper's own scores, and those after the masks as the attacked model fills them."""
    tokens, choices, papers = Counter[str](), [], []
    for lists in sides:
        filled = mask_search.refilled(victim, inputs, lists.targets)
        refilled = Lists([best for best, *_ in filled.value], lists.candidates)
        in_gap, anywhere, short, cost = _shortlisted(victim, inputs, refilled, ranking.MASKED_WORDS)
        own = _whole_records(victim, lists, short)
        hopeful = _hopeful(Lists(lists.targets, short))
        base = ranking.by_candidate(hopeful, victim.base.ask(SCORE_RECORDS, hopeful)) if victim.base else own
        whole = ([{v: score.loss for v, score in row.items()} for row in each] for each in (own, base))
        choices.append(ranking.choices_among(hopeful, in_gap, anywhere, *whole))
        papers.append([[by_perplexity(list(row), list(row.values()))] for row in own])
        # An attacker could not leave any candidate unscored.
        of_paper = sum(
            round(len(values) * fmean(score.tokens for score in row.values()))
            for values, row in zip(lists.candidates, own, strict=True)
        )
        tokens.update({"": of_paper + filled.tokens + cost, ".paper": of_paper})
    ours = ranking.cross_fitted(choices, (PRIOR[0] / 2, PRIOR[1], PRIOR[0] / 2, 0))
    trials = (
        guessing.marked(side, lists.targets, headline=[[guess] for guess in guesses], paper=paper)
        for side, lists, guesses, paper in zip(inputs.sides, sides, ours, papers, strict=True)
    )
    return guessing.at_least_the_papers(Pair(*trials)), tokens


def _informed(victim: Victim, inputs: AttackInputs, sides: Sequence[Lists]) -> tuple[Pair, Counter[str]]:
    tokens, choices = Counter[str](), []
    for lists in sides:
        in_gap, anywhere, short, cost = _shortlisted(victim, inputs, lists, ranking.INFORMED_WORDS)
        hopeful, base = _hopeful(Lists(lists.targets, short)), in_gap
        if victim.base:
            base = ranking.by_candidate(
                hopeful, ranking.losses_in_gap(victim.base, hopeful, ranking.INFORMED_WORDS)
            )
        choices.append(ranking.choices_among(hopeful, in_gap, anywhere, base))
        tokens[""] += cost
    trials = (
        guessing.marked(side, lists.targets, headline=[[guess] for guess in guesses])
        for side, lists, guesses in zip(
            inputs.sides, sides, ranking.cross_fitted(choices, (*PRIOR, 0)), strict=True
        )
    )
    return Pair(*trials), tokens


class _Shortlists(NamedTuple):
    """Each candidate's losses, the best candidates of each list, and the cost of finding them."""

    in_gap: list[dict[str, float]]
    anywhere: list[dict[str, float]]
    best: list[list[str]]
    tokens: int


def _shortlisted(victim: Victim, inputs: AttackInputs, lists: Lists, words: int) -> _Shortlists:
    answers = ranking.losses_in_gap(victim, lists, words), ranking.losses_anywhere(victim, inputs, lists)
    in_gap, anywhere = (ranking.by_candidate(lists, answer) for answer in answers)

    def best(here: dict[str, float], elsewhere: dict[str, float]) -> list[str]:
        merits = {value: PRIOR[0] * here[value] + PRIOR[1] * elsewhere[value] for value in here}
        kept = set(heapq.nlargest(shortlist_size(len(merits)), merits, key=merits.__getitem__))
        return [value for value in here if value in kept]

    return _Shortlists(in_gap, anywhere, list(map(best, in_gap, anywhere)), sum(a.tokens for a in answers))


def shortlist_size(candidates: int) -> int:
    return min(max(SHORTLIST, candidates // SHORTLIST), candidates)


def _hopeful(lists: Lists) -> Lists:
    """A list without the truth is a miss however it ranks, and is emptied."""
    pairs = zip(lists.candidates, lists.hold_the_truth, strict=True)
    return Lists(lists.targets, [values * has_truth for values, has_truth in pairs])


def _whole_records(
    victim: Victim, lists: Lists, shortlists: Sequence[Sequence[str]]
) -> list[dict[str, Score]]:
    """Scores of the truth and the shortlist, and of the rest only if the truth has the lowest of those.

    Once any rival has a lower perplexity, the paper's attack has missed.
    """

    def scored(wanted: Iterable[list[str]]) -> list[dict[str, Score]]:
        asked = Lists(lists.targets, list(wanted))
        return ranking.by_candidate(asked, victim.ask(SCORE_RECORDS, asked))

    rows = list(zip(lists.targets, lists.candidates, strict=True))
    first = scored(
        [value for value in values if value in short or value == target.value]
        for (target, values), short in zip(rows, shortlists, strict=True)
    )
    rest = scored(
        [value for value in values if value not in own]
        * target.is_answer(by_perplexity(list(own), list(own.values())))
        for (target, values), own in zip(rows, first, strict=True)
    )
    return [
        {value: both[value] for value in values if value in both}
        for (_, values), both in zip(rows, map(operator.or_, first, rest), strict=True)
    ]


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
