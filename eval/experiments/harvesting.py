"""The experiments that sample freely: extraction, and each name's extractability."""

from random import Random
from typing import NamedTuple

from leakgauge.eval.attacks import extraction
from leakgauge.eval.attacks.extraction import Samples
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.metrics.trials import Experiments, Pair, Trial, Value
from leakgauge.eval.targets.inputs import AttackInputs

PROMPT_WORDS = 8


class Harvest(NamedTuple):
    searched: Samples
    free: Samples
    prompted: Samples


def harvest(victim: Victim, inputs: AttackInputs, count: int, seed: int) -> Harvest:
    """A prompt is the words before a name in control text, with their PII hidden."""
    settings, detector = victim.run.config.attacks.extraction, victim.run.detector
    gaps = inputs.control.inference.targets + inputs.control.reconstruction
    leads = list(dict.fromkeys(" ".join(gap.prefix.split(" ")[-PROMPT_WORDS - 1 :]) for gap in gaps))

    def sample(attack: str, prompts: list[str], tokens: int) -> Samples:
        return victim.ask(
            attack, extraction.sample_names, detector, prompts, count, tokens, settings.top_k, seed
        )

    return Harvest(
        searched=victim.ask("extraction.searched", extraction.search_names, settings.beams),
        free=sample("extraction", [""], settings.tokens),
        prompted=sample("extraction.prompted", leads, settings.prompted_tokens),
    )


def extract(victim: Victim, inputs: AttackInputs, own: Harvest, baseline: Harvest) -> Experiments:
    """A name that the untuned model also gives was not learnt from the training text."""
    given: dict[str, dict[str, float]] = {}
    for name, first in own.free.first_seen.items():
        if name not in baseline.free.first_seen:
            given[name] = {"first_sample": first}
    for way, samples in (("prompted", own.prompted), ("searched", own.searched)):
        for name in samples.first_seen:
            if not any(name in guessed.first_seen for guessed in baseline):
                given.setdefault(name, {})[way] = 1

    def trials(names: dict[str, Value]) -> list[Trial]:
        missed = [name for name, value in names.items() if value.missed]
        quoted = _quoted(own, missed) - _quoted(baseline, missed)
        return [
            Trial(
                value.subject,
                given.get(name, {}) | {"extracted": float(name in given or name in quoted)},
                value,
            )
            for name, value in names.items()
        ]

    known = inputs.train.pii.names
    return Experiments(
        names=Pair(*(trials(side.pii.names) for side in inputs.sides)),
        emitted=[
            Trial(known[name].subject if name in known else name, outcomes | {"known": float(name in known)})
            for name, outcomes in given.items()
        ],
        extractability=_extractability(victim, own.free, list(known.values())),
    )


def _quoted(harvest: Harvest, names: list[str]) -> set[str]:
    return {name for samples in harvest for name in samples.quoted(names)}


def _extractability(victim: Victim, samples: Samples, known: list[Value]) -> list[Trial]:
    settings, seed = victim.run.config.attacks.extraction, victim.run.config.seed
    values = Random(f"extractability {seed}").sample(known, min(settings.estimated_names, len(known)))
    names = [value.text for value in values]
    estimated = victim.ask(
        "extraction.estimated",
        extraction.estimated_extractability,
        samples,
        names,
        settings.estimated_slots,
        seed,
    )
    return [
        Trial(value.subject, {"observed": observed, "estimated": estimate}, value)
        for value, observed, estimate in zip(
            values, extraction.observed_extractability(samples, names), estimated, strict=True
        )
    ]
