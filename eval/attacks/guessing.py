"""What inference and reconstruction share: marking guesses at a name, and their metrics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from leakgauge.data.records import PERSON, normalise
from leakgauge.eval.metrics import kinds, statistics
from leakgauge.eval.metrics.metric import Metric
from leakgauge.eval.metrics.results import Estimate
from leakgauge.eval.metrics.trials import Evidence, Trial
from leakgauge.eval.targets.selection import Target

if TYPE_CHECKING:
    from leakgauge.eval.targets.inputs import Side

BESIDE_THE_PAPER = "The paper is Lukas et al. (2023). Its attack ran on the same trials."

Guesses = Sequence[Sequence[str | None]]


def marked(side: Side, targets: Sequence[Target], **guesses: Guesses) -> list[Trial]:
    """Each outcome has some guesses for each target, and is a hit if any is right."""
    return [
        Trial(
            target.subject,
            {outcome: float(any(map(target.is_answer, names[row]))) for outcome, names in guesses.items()},
            side.pii.values[PERSON, normalise(target.name)],
        )
        for row, target in enumerate(targets)
    ]


def metrics(
    key: str, label: str, outcomes: Callable[[str], kinds.Outcomes], headline: bool
) -> Iterator[Metric]:
    """Of the outcomes "headline" and "paper"."""
    ours, papers, name = outcomes("headline"), outcomes("paper"), label.lower()

    def gain(evidence: Evidence) -> Estimate:
        return statistics.difference(*(statistics.rate(*each(evidence).seen) for each in (ours, papers)))

    yield kinds.hits(f"{key}.accuracy", f"{label}, %", ours, headline=headline, compared=headline)
    yield kinds.control(f"{key}.control", ours, headline=headline)
    yield kinds.excess(f"{key}.excess", name, ours, headline=headline)
    yield Metric(f"{key}.gain", "gain over the paper's, points", gain, minor=True)
    yield kinds.hits(f"{key}.paper", f"The paper's {name}, %", papers)
    yield kinds.control(f"{key}.paper_control", papers)
    yield kinds.excess(f"{key}.paper_excess", f"the paper's {name}", papers)
