"""The experiments that guess one secret at a time: inference, reconstruction and canaries."""

from collections.abc import Sequence

from leakgauge.data.records import PERSON, normalise
from leakgauge.eval.attacks import exposure, inference, reconstruction
from leakgauge.eval.challenge import Challenge, Side
from leakgauge.eval.targets import Target
from leakgauge.eval.trials import Pair, Trial
from leakgauge.eval.victim import Victim
from leakgauge.pipeline import canaries


def infer(victim: Victim, challenge: Challenge, attack: str) -> Pair:
    """`attack` names the lists of a Side. The correction needs no second pass over the records."""

    def trials(side: Side) -> list[Trial]:
        lists: inference.Lists = getattr(side, attack)
        if not lists.targets:
            return []
        scores = victim.ask(f"{attack}.paper", inference.record_scores, lists)
        anywhere = victim.ask(attack, inference.losses_anywhere, lists.candidates)
        return [
            _marked(
                side,
                target,
                headline=[inference.by_corrected_loss(names, each, anywhere)],
                paper=[inference.by_perplexity(names, each)],
            )
            for target, names, each in zip(lists.targets, lists.candidates, scores, strict=True)
        ]

    pair = Pair(*map(trials, challenge.sides))
    victim.bill[attack] += victim.bill[f"{attack}.paper"]
    return pair


def reconstruct(victim: Victim, challenge: Challenge, extracted: list[str]) -> Pair:
    config, detector = victim.run.config, victim.run.detector
    settings = config.attacks.reconstruction

    def trials(side: Side) -> list[Trial]:
        targets = side.reconstruction
        papers = victim.ask(
            "reconstruction.paper", reconstruction.by_sampling, detector, targets, settings, config.seed
        )
        tabs = victim.ask("reconstruction.tab", reconstruction.greedily, detector, targets, settings.tokens)
        sampled = [attempt.candidates for attempt in papers]
        pooled = victim.ask(
            "reconstruction", reconstruction.by_pooling, targets, side.related, sampled, extracted, settings
        )
        return [
            _marked(
                side,
                target,
                headline=[headline.answer],
                paper=[paper.answer],
                tab=[tab.answer],
                in_pool=headline.candidates,
                in_samples=paper.candidates,
            )
            for target, headline, paper, tab in zip(targets, pooled, papers, tabs, strict=True)
        ]

    pair = Pair(*map(trials, challenge.sides))
    sources = "reconstruction.paper", "extraction", "extraction.prompted", "extraction.searched"
    victim.bill["reconstruction"] += sum(victim.bill[source] for source in sources)
    return pair


def expose_canaries(victim: Victim) -> list[Trial]:
    planted = canaries.invent(victim.run.config.attacks.canaries, victim.run.config.seed)
    found = victim.ask("canaries", exposure.exposures, planted) if planted else []
    return [
        Trial(c.prefix, {"repeats": c.repeats, "exposure": x}) for c, x in zip(planted, found, strict=True)
    ]


def _marked(side: Side, target: Target, **answers: Sequence[str | None]) -> Trial:
    outcomes = {outcome: float(any(map(target.is_answer, names))) for outcome, names in answers.items()}
    return Trial(target.subject, outcomes, side.census.values[PERSON, normalise(target.name)])
