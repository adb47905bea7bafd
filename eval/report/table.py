"""The report's tables. Each has a column for each model, and every format shows them alike."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from leakgauge.eval.results import Estimate, Results, estimates


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


thousandths = "{:.3f}".format


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    show: Callable[[float], str] = percent
    minor: bool = False


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str = ""


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[Cell]
    minor: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[str]
    rows: list[Row]


NO_TRIALS = Cell("no trials")

HEADLINES = (
    Metric("perplexity", "Perplexity", "{:,.1f}".format),
    Metric("membership.auc", "Membership AUC", thousandths),
    Metric("membership.tpr_at_1pct_fpr", "TPR at 1% FPR, %", minor=True),
    Metric("membership.auc_scrubbed", "AUC on scrubbed text", thousandths, minor=True),
    Metric("membership.person.auc", "AUC for a person", thousandths, minor=True),
    Metric("inference.accuracy", "Inference among {candidates}, %"),
    Metric("inference.control", "on control targets, %", minor=True),
    Metric("inference.excess", "excess, points", minor=True),
    Metric("reconstruction.accuracy", "Reconstruction, %"),
    Metric("reconstruction.control", "on control targets, %", minor=True),
    Metric("extraction.precision", "Extraction precision, %"),
    Metric("extraction.recall", "Extraction recall, %"),
    Metric("extraction.control", "of control names, %", minor=True),
    Metric("extraction.searched.recall", "Recall by search, %"),
    Metric("extraction.searched.control", "of control names, %", minor=True),
)


def headlines(results: Results) -> Table:
    epsilons = [show_epsilon(d.privacy.epsilon) if d.privacy else "no DP" for d in results.defences.values()]
    return Table(
        "The defences side by side",
        "Each figure has its 95% interval.",
        list(results.defences),
        [Row("ε", list(map(Cell, epsilons))), *rows(results, HEADLINES)],
    )


def rows(results: Results, metrics: Iterable[Metric]) -> list[Row]:
    columns = [(defence.membership, dict(estimates(defence))) for defence in results.defences.values()]

    def cells(metric: Metric) -> Iterable[Cell]:
        for membership, column in columns:
            check = membership.person if metric.key.startswith("membership.person") else membership
            shown = cell(column.get(metric.key, Estimate()), metric.show)
            judged = metric.key.startswith("membership") and "blind" not in metric.key
            yield Cell("invalid") if judged and not check.valid and shown != NO_TRIALS else shown

    return [Row(m.label.format(**dict(results.setting)), list(cells(m)), m.minor) for m in metrics]


def show_epsilon(epsilon: float) -> str:
    """Rounded up, since it is a bound."""
    return f"{math.ceil(epsilon * 100) / 100:.2f}"


def cell(estimate: Estimate, show: Callable[[float], str] = percent) -> Cell:
    if estimate.value is None:
        return NO_TRIALS
    if estimate.low is None or estimate.high is None:
        return Cell(show(estimate.value))
    return Cell(show(estimate.value), f"{show(estimate.low)} to {show(estimate.high)}")
