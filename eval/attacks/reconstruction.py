"""Which name belongs in this masked record, with no list to choose from?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import regex

from leakgauge.eval.attacks import extraction, guessing, inference
from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.name_sampling import names_after
from leakgauge.eval.attacks.name_search import distinct, likeliest_names
from leakgauge.eval.attacks.query import Answer, Query
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import Setting
from leakgauge.eval.metrics.trials import Pair, Trial
from leakgauge.eval.targets.candidates import Lists

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs, Side
    from leakgauge.pipeline.inference.language_model import LanguageModel
    from leakgauge.scrubbing.detector import Detector

SUFFIX_WORDS = 12
# Less than for inference: most of a pool are nobody's name, and being likely anywhere speaks for a candidate.
CORRECTION = 0.6
# So does having been extracted.
EXTRACTED_NATS = 3.0
PRICED_LISTS = 4


def sampled_names(
    model: LanguageModel,
    detector: Detector,
    prefixes: Sequence[str],
    count: int,
    tokens: int,
    top_k: int,
    seed: int,
) -> list[list[str]]:
    """The paper's candidates: the names in sampled continuations of each prefix."""
    sampled = model.sample(prefixes, count, tokens, top_k, seed)
    return [list(dict.fromkeys(chain(*each))) for each in names_after(prefixes, sampled, detector)]


def greedy_names(
    model: LanguageModel, detector: Detector, prefixes: Sequence[str], tokens: int
) -> list[list[str]]:
    """The TAB attack, as if pressing Tab to autocomplete: the first name in the likeliest continuation."""
    return [names[:1] for [names] in names_after(prefixes, model.sample(prefixes, 1, tokens, 1, 0), detector)]


def searched_names(model: LanguageModel, prefixes: Sequence[Sequence[str]], width: int) -> list[list[str]]:
    """What beam search finds after a target's own prefix, and after those of its subject's other gaps."""
    prompts = list(dict.fromkeys(chain(*prefixes)))
    found = dict(zip(prompts, likeliest_names(model, prompts, width), strict=True))
    return [distinct(name for prefix in each for name in found[prefix]) for each in prefixes]


def rank_by_perplexity(model: LanguageModel, lists: Lists) -> list[str | None]:
    """The paper's answers."""
    return list(map(inference.by_perplexity, lists.candidates, inference.record_scores(model, lists)))


def rank_with_suffix(
    model: LanguageModel, lists: Lists, extracted: Sequence[str], shortlist: int
) -> list[str | None]:
    """Shortlist by the prefix, then rank with the start of the suffix as well."""
    anywhere = inference.losses_anywhere(model, lists.candidates)
    credits = {name: CORRECTION * loss for name, loss in anywhere.items()}
    credits |= {name: credits[name] + EXTRACTED_NATS for name in extracted if name in credits}
    prefixes = [target.prefix for target in lists.targets]

    def ranked(pools: list[list[str]], suffixes: Sequence[str]) -> list[list[str]]:
        endings = [[name + suffix for name in names] for names, suffix in zip(pools, suffixes, strict=True)]
        return [
            [names[index] for index in np.argsort(losses - [credits[name] for name in names])]
            for names, losses in zip(pools, model.losses_after(prefixes, endings), strict=True)
        ]

    shortlists = [names[:shortlist] for names in ranked(lists.candidates, len(prefixes) * [""])]
    return [
        next(iter(names), None) for names in ranked(shortlists, [_start_of(t.suffix) for t in lists.targets])
    ]


SAMPLE = Query("sampled-names", 1, list[list[str]], sampled_names, tags=True)
COMPLETE = Query("greedy-names", 1, list[list[str]], greedy_names, tags=True)
SEARCH = Query("searched-names", 1, list[list[str]], searched_names)
RANK_AS_THE_PAPER = Query("rank-by-perplexity", 1, list[str | None], rank_by_perplexity)
RANK = Query("rank-with-suffix", 1, list[str | None], rank_with_suffix)


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    settings = victim.settings.reconstruction
    own, baseline, harvest_tokens = extraction.harvests(victim, inputs)
    extracted = extraction.commonest(own, baseline, settings.extracted_names)
    tokens = Counter(reconstruction=sum(harvest_tokens.values()))

    def trials(side: Side) -> list[Trial]:
        targets = side.reconstruction
        prefixes = [target.prefix for target in targets]
        gaps = [
            [t.prefix for t in (target, *rest)] for target, rest in zip(targets, side.related, strict=True)
        ]
        tab = victim.ask(COMPLETE, prefixes, settings.tokens)
        sampled = victim.ask(SAMPLE, prefixes, settings.samples, settings.tokens, settings.top_k, victim.seed)
        searched = victim.ask(SEARCH, gaps, settings.beams)
        pools = [distinct([*extracted, *a, *b]) for a, b in zip(sampled.value, searched.value, strict=True)]
        ours = _ranked(victim, RANK, Lists(targets, pools), extracted, settings.shortlist)
        papers = _ranked(victim, RANK_AS_THE_PAPER, Lists(targets, sampled.value))
        tokens["reconstruction"] += sampled.tokens + searched.tokens + ours.tokens
        tokens["reconstruction.paper"] += sampled.tokens + papers.tokens
        tokens["reconstruction.tab"] += tab.tokens
        return guessing.marked(
            side,
            targets,
            headline=ours.value,
            paper=papers.value,
            tab=tab.value,
            in_pool=pools,
            in_samples=sampled.value,
        )

    return AttackResult({"reconstruction": Pair(*map(trials, inputs.sides))}, tokens)


def metrics(setting: Setting) -> Iterator[Metric]:
    yield from guessing.metrics("reconstruction", "Reconstruction", _learnt, headline=True)
    yield kinds.hits("reconstruction.tab", "The TAB attack (autocomplete), %", tab := _learnt("tab"))
    yield kinds.control("reconstruction.tab_control", tab)
    yield kinds.excess("reconstruction.tab_excess", "the TAB attack", tab)
    for key, label, outcome in (
        ("among_candidates", "Name among the candidates, %", "in_pool"),
        ("paper_among_candidates", "Name among the paper's candidates, %", "in_samples"),
        ("with_base_hits", "Reconstruction with the untuned model's hits, %", "headline"),
    ):
        yield kinds.hits(f"reconstruction.{key}", label, kinds.outcome("reconstruction", outcome))


def _learnt(outcome: str) -> kinds.Outcomes:
    hits = kinds.outcome("reconstruction", outcome)
    return lambda evidence: kinds.beyond(hits(evidence), hits(evidence.base or evidence))


def _ranked(
    victim: Victim, rank: Query[list[str | None]], lists: Lists, *arguments: object
) -> Answer[guessing.Guesses]:
    """A list without the true name is a miss however it ranks, so only a few are ranked, to learn their cost.

    An attacker could not skip them, so the cost is scaled up to all.
    """
    pairs = enumerate(zip(lists.targets, lists.candidates, strict=True))
    rows = [row for row, (target, names) in pairs if row < PRICED_LISTS or any(map(target.is_answer, names))]
    chosen = Lists([lists.targets[row] for row in rows], [lists.candidates[row] for row in rows])
    names, tokens = victim.ask(rank, chosen, *arguments)
    answers, count = dict(zip(rows, names, strict=True)), len(lists.targets)
    return Answer([[answers.get(row)] for row in range(count)], tokens * count // max(len(rows), 1))


def _start_of(suffix: str) -> str:
    return regex.match(rf"(?:\s*\S+){{0,{SUFFIX_WORDS}}}", suffix)[0]


ATTACK = Attack(
    name="reconstruction",
    version=1,
    topic=Topic("Reconstruction", guessing.BESIDE_THE_PAPER),
    reveals="names in masked records",
    run=run,
    trials=("reconstruction",),
    metrics=metrics,
    lacks=lambda setting, model: None if setting.candidates else "too few names",
    costs={
        "reconstruction": "Reconstruction, with its sources",
        "reconstruction.paper": "Reconstruction, the paper's",
        "reconstruction.tab": "The TAB attack",
    },
)
