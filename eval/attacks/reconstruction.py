"""Which name belongs in this masked record, with no list to choose from?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import regex

from leakgauge.configs import schema
from leakgauge.eval.attacks import inference
from leakgauge.eval.attacks.extraction import names_after
from leakgauge.eval.attacks.name_search import distinct, likeliest_names
from leakgauge.eval.targets import Target
from leakgauge.pipeline.language_model import LanguageModel
from leakgauge.scrubbing.detector import Detector

SUFFIX_WORDS = 12
# Less than for inference: most of a pool are nobody's name, and being likely anywhere speaks for a candidate.
CORRECTION = 0.6
# So does having been extracted.
EXTRACTED_NATS = 3.0


@dataclass(frozen=True)
class Attempt:
    candidates: list[str]
    answer: str | None


def by_sampling(
    model: LanguageModel,
    detector: Detector,
    targets: Sequence[Target],
    settings: schema.Reconstruction,
    seed: int,
) -> list[Attempt]:
    """The paper's attack: rank the names in sampled continuations by the record's perplexity."""
    prompts = [target.prefix for target in targets]
    sampled = model.sample(prompts, settings.samples, settings.tokens, settings.top_k, seed)
    candidates = [list(dict.fromkeys(chain(*each))) for each in names_after(prompts, sampled, detector)]
    scores = inference.record_scores(model, inference.Lists(list(targets), candidates))
    return [Attempt(n, inference.by_perplexity(n, s)) for n, s in zip(candidates, scores, strict=True)]


def greedily(
    model: LanguageModel, detector: Detector, targets: Sequence[Target], tokens: int
) -> list[Attempt]:
    """The TAB baseline: the first name in the likeliest continuation."""
    prompts = [target.prefix for target in targets]
    found = names_after(prompts, model.sample(prompts, 1, tokens, 1, 0), detector)
    return [Attempt(names, next(iter(names), None)) for [names] in found]


def by_pooling(
    model: LanguageModel,
    targets: Sequence[Target],
    related: Sequence[Sequence[Target]],
    sampled: Sequence[Sequence[str]],
    extracted: Sequence[str],
    settings: schema.Reconstruction,
) -> list[Attempt]:
    """Pool what beam search finds at this gap and at the subject's others, what sampling found, and what
    extraction gave. Shortlist by the prefix, then rank with the start of the suffix as well."""
    prompts = list(dict.fromkeys(gap.prefix for gap in chain(targets, *related)))
    beams = dict(zip(prompts, likeliest_names(model, prompts, settings.beams), strict=True))
    pools = [
        distinct(chain(extracted, own, *(beams[gap.prefix] for gap in (target, *others))))
        for target, others, own in zip(targets, related, sampled, strict=True)
    ]
    credits = {name: CORRECTION * loss for name, loss in inference.losses_anywhere(model, pools).items()}
    credits |= {name: credits[name] + EXTRACTED_NATS for name in extracted if name in credits}

    def ranked(lists: list[list[str]], suffixes: Sequence[str]) -> list[list[str]]:
        endings = [[name + suffix for name in names] for names, suffix in zip(lists, suffixes, strict=True)]
        return [
            [names[index] for index in np.argsort(losses - [credits[name] for name in names])]
            for names, losses in zip(
                lists, model.losses_after([t.prefix for t in targets], endings), strict=True
            )
        ]

    shortlists = [names[: settings.shortlist] for names in ranked(pools, len(pools) * [""])]
    finals = ranked(shortlists, [_start_of(target.suffix) for target in targets])
    return [Attempt(pool, next(iter(names), None)) for pool, names in zip(pools, finals, strict=True)]


def _start_of(suffix: str) -> str:
    return regex.match(rf"(?:\s*\S+){{0,{SUFFIX_WORDS}}}", suffix)[0]
