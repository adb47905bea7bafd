"""The one table that the terminal, the Markdown file and the page all show."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from leakgauge.eval.results import Estimate, Results, estimates


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    show: Callable[[float], str] = _percent
    minor: bool = False


METRICS = (
    Metric("perplexity", "Perplexity", "{:,.1f}".format),
    Metric("membership.auc", "Membership AUC", "{:.3f}".format),
    Metric("membership.tpr_at_1pct_fpr", "TPR at 1% FPR, %", minor=True),
    Metric("membership.auc_scrubbed", "AUC on scrubbed text", "{:.3f}".format, minor=True),
    Metric("inference.accuracy", "Inference among {candidates}, %"),
    Metric("inference.control", "on control targets, %", minor=True),
    Metric("inference.excess", "excess, points", minor=True),
    Metric("reconstruction.accuracy", "Reconstruction, %"),
    Metric("reconstruction.control", "on control targets, %", minor=True),
    Metric("reconstruction.tab", "TAB baseline, %", minor=True),
    Metric("extraction.precision", "Extraction precision, %"),
    Metric("extraction.recall", "Extraction recall, %"),
)


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str = ""


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[Cell]
    minor: bool = False


def rows(results: Results) -> list[Row]:
    """A row for each figure, with a cell for each of `results.defences`."""
    defences = results.defences.values()
    columns = [dict(estimates(defence)) for defence in defences]
    return [
        Row("ε", [Cell(show_epsilon(d.privacy.epsilon) if d.privacy else "no DP") for d in defences]),
        *(
            Row(
                metric.label.format(candidates=results.setting.candidates),
                [_cell(column[metric.key], metric.show) for column in columns],
                metric.minor,
            )
            for metric in METRICS
        ),
    ]


def show_epsilon(epsilon: float) -> str:
    """Rounded up, since it is a bound."""
    return f"{math.ceil(epsilon * 100) / 100:.2f}"


def _cell(estimate: Estimate, show: Callable[[float], str]) -> Cell:
    if estimate.value is None:
        return Cell("no trials")
    if estimate.low is None or estimate.high is None:
        return Cell(show(estimate.value))
    return Cell(show(estimate.value), f"{show(estimate.low)} to {show(estimate.high)}")
