"""Which name belongs in this masked record, with no list to choose from?"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import regex

from leakgauge.configs import schema
from leakgauge.eval.attacks import inference
from leakgauge.eval.attacks.extraction import names_after
from leakgauge.eval.attacks.inference import Lists
from leakgauge.eval.attacks.name_search import distinct, likeliest_names
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.scrubbing.detector import Detector

SUFFIX_WORDS = 12
# Less than for inference: most of a pool are nobody's name, and being likely anywhere speaks for a candidate.
CORRECTION = 0.6
# So does having been extracted.
EXTRACTED_NATS = 3.0


def sampled_names(
    model: LanguageModel,
    detector: Detector,
    prefixes: Sequence[str],
    settings: schema.ReconstructionSettings,
    seed: int,
) -> list[list[str]]:
    """The paper's candidates: the names in sampled continuations of each prefix."""
    sampled = model.sample(prefixes, settings.samples, settings.tokens, settings.top_k, seed)
    return [list(dict.fromkeys(chain(*each))) for each in names_after(prefixes, sampled, detector)]


def greedy_names(
    model: LanguageModel, detector: Detector, prefixes: Sequence[str], tokens: int
) -> list[list[str]]:
    """The TAB baseline: the first name, if any, in the likeliest continuation."""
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


def _start_of(suffix: str) -> str:
    return regex.match(rf"(?:\s*\S+){{0,{SUFFIX_WORDS}}}", suffix)[0]
