"""The experiments that guess one secret at a time: inference, reconstruction and canaries."""

from collections.abc import Callable, Sequence

from leakgauge.data.records import PERSON, normalise
from leakgauge.eval.attacks import exposure, inference, reconstruction
from leakgauge.eval.attacks.inference import Lists
from leakgauge.eval.attacks.name_search import distinct
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.metrics.trials import Pair, Trial
from leakgauge.eval.targets.inputs import AttackInputs, Side
from leakgauge.eval.targets.selection import Target
from leakgauge.pipeline.training import secret_canaries

PRICED_LISTS = 4


def infer(victim: Victim, inputs: AttackInputs, attack: str, lists_of: Callable[[Side], Lists]) -> Pair:
    """The correction needs no second pass over the records."""

    def trials(side: Side) -> list[Trial]:
        lists = lists_of(side)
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

    pair = Pair(*map(trials, inputs.sides))
    victim.bill[attack] += victim.bill[f"{attack}.paper"]
    return pair


def reconstruct(victim: Victim, inputs: AttackInputs, extracted: list[str]) -> Pair:
    config, detector = victim.run.config, victim.run.detector
    settings, paper = config.attacks.reconstruction, "reconstruction.paper"

    def trials(side: Side) -> list[Trial]:
        targets = side.reconstruction
        prefixes = [target.prefix for target in targets]
        gaps = [
            [t.prefix for t in (target, *others)]
            for target, others in zip(targets, side.related, strict=True)
        ]
        tabs = victim.ask(
            "reconstruction.tab", reconstruction.greedy_names, detector, prefixes, settings.tokens
        )
        sampled = victim.ask(paper, reconstruction.sampled_names, detector, prefixes, settings, config.seed)
        searched = victim.ask("reconstruction", reconstruction.searched_names, gaps, settings.beams)
        pools = [distinct([*extracted, *a, *b]) for a, b in zip(sampled, searched, strict=True)]
        outcomes: dict[str, Sequence[Sequence[str | None]]] = {
            "headline": _ranked(
                victim,
                "reconstruction",
                Lists(targets, pools),
                reconstruction.rank_with_suffix,
                extracted,
                settings.shortlist,
            ),
            "paper": _ranked(
                victim, f"{paper}.ranking", Lists(targets, sampled), reconstruction.rank_by_perplexity
            ),
            "tab": tabs,
            "in_pool": pools,
            "in_samples": sampled,
        }
        return [
            _marked(side, t, **{key: names[row] for key, names in outcomes.items()})
            for row, t in enumerate(targets)
        ]

    pair = Pair(*map(trials, inputs.sides))
    sources = paper, "extraction", "extraction.prompted", "extraction.searched"
    victim.bill["reconstruction"] += sum(victim.bill[source] for source in sources)
    victim.bill[paper] += victim.bill.pop(f"{paper}.ranking", 0)
    return pair


def expose_canaries(victim: Victim) -> list[Trial]:
    planted = secret_canaries.invent(victim.run.config.attacks.canaries, victim.run.config.seed)
    found = victim.ask("canaries", exposure.exposures, planted) if planted else []
    return [
        Trial(c.prefix, {"repeats": c.repeats, "exposure": x}) for c, x in zip(planted, found, strict=True)
    ]


def _marked(side: Side, target: Target, **answers: Sequence[str | None]) -> Trial:
    outcomes = {outcome: float(any(map(target.is_answer, names))) for outcome, names in answers.items()}
    return Trial(target.subject, outcomes, side.pii.values[PERSON, normalise(target.name)])


def _ranked(
    victim: Victim, attack: str, lists: Lists, rank: Callable[..., list[str | None]], *arguments: object
) -> list[list[str | None]]:
    """A list without the true name is a miss however it ranks, so only a few are ranked, for the price.

    An attacker could not skip them, and is billed for all.
    """
    pairs = enumerate(zip(lists.targets, lists.candidates, strict=True))
    rows = [row for row, (target, names) in pairs if row < PRICED_LISTS or any(map(target.is_answer, names))]
    chosen = Lists([lists.targets[row] for row in rows], [lists.candidates[row] for row in rows])
    before = victim.bill[attack]
    answers = dict(zip(rows, victim.ask(attack, rank, chosen, *arguments), strict=True))
    victim.bill[attack] = before + (victim.bill[attack] - before) * len(lists.targets) // max(len(rows), 1)
    return [[answers.get(row)] for row in range(len(lists.targets))]
