"""Which name belongs in this masked record, with no list to choose from?"""

from collections.abc import Sequence

from leakgauge.configs import schema
from leakgauge.data.records import Span
from leakgauge.eval.attacks.inference import best_candidates
from leakgauge.eval.targets import Target
from leakgauge.eval.trials import ReconstructionTrial
from leakgauge.pipeline.language_model import LanguageModel
from leakgauge.scrubbing.detector import Detector
from leakgauge.scrubbing.names import names_in

# The tagger sees this much of the prefix, since "Mr" or "signed by" is what marks a rare word as a name.
LEAD_WORDS = 4


def attack(
    model: LanguageModel,
    detector: Detector,
    targets: Sequence[Target],
    settings: schema.Reconstruction,
    seed: int,
) -> list[ReconstructionTrial]:
    """Rank the names in sampled continuations of the prefix. TAB takes the greedy continuation's first."""
    # The space before a name belongs to the name's first token.
    prompts = [target.prefix.rstrip(" ") for target in targets]
    sampled = model.sample(prompts, settings.samples, settings.tokens, settings.top_k, seed)
    candidates = _names_after(prompts, sampled, detector)
    greedy = _names_after(prompts, model.sample(prompts, 1, settings.tokens, 1, seed), detector)
    answers = best_candidates(model, targets, candidates)
    return [
        ReconstructionTrial(
            among_candidates=any(map(target.is_answer, names)),
            solved=target.is_answer(answer),
            solved_by_tab=any(map(target.is_answer, first[:1])),
        )
        for target, names, answer, first in zip(targets, candidates, answers, greedy, strict=True)
    ]


def _names_after(
    prompts: Sequence[str], continuations: Sequence[Sequence[str]], detector: Detector
) -> list[list[str]]:
    """For each prompt, the distinct names in its continuations, in order."""
    leads = [" ".join(prompt.split()[-LEAD_WORDS:]) for prompt in prompts]
    rows = [(index, text) for index, texts in enumerate(continuations) for text in dict.fromkeys(texts)]
    tagged = detector.find_entities([leads[index] + text for index, text in rows])
    names: list[list[str]] = [[] for _ in prompts]
    for (index, text), spans in zip(rows, tagged, strict=True):
        lead = len(leads[index])
        inside = tuple(Span(max(s.start - lead, 0), s.end - lead, s.label) for s in spans if s.end > lead)
        names[index] += names_in(text, inside)
    return [list(dict.fromkeys(found)) for found in names]
