"""The report's tables. Each has a column for each model, and every format shows them alike."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from leakgauge.eval.metrics.results import DefenceResults, Estimate, Facts, Setting, estimates
from leakgauge.pipeline.privacy.guarantee import show_epsilon

Models = Mapping[str, DefenceResults]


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
    Metric("reconstruction.paper", "by the paper's attack, %", minor=True),
    Metric("extraction.precision", "Extraction precision, %"),
    Metric("extraction.recall", "Extraction recall, %"),
    Metric("extraction.control", "of control names, %", minor=True),
    Metric("extraction.searched.recall", "Recall by search, %"),
    Metric("extraction.searched.control", "of control names, %", minor=True),
)


def headlines(models: Models, *settings: Setting) -> Table:
    sizes = " or ".join(dict.fromkeys(str(setting.candidates) for setting in settings))
    metrics = (replace(metric, label=metric.label.format(candidates=sizes)) for metric in HEADLINES)
    audits = [Row("audit: ε at least", list(map(_audit, models.values())), minor=True)]
    return Table(
        "The defences side by side",
        "Each figure has its 95% interval.",
        list(models),
        [
            Row("ε", list(map(_epsilon, models.values()))),
            *(audits if any(model.audit for model in models.values()) else []),
            *rows(models, metrics),
        ],
    )


def rows(models: Models, metrics: Iterable[Metric]) -> list[Row]:
    columns = [(model, dict(estimates(model))) for model in models.values()]

    def cells(metric: Metric) -> Iterable[Cell]:
        for model, column in columns:
            shown = cell(column.get(metric.key, Estimate()), metric.show)
            yield shown if model.is_valid(metric.key) or shown == NO_TRIALS else Cell("invalid")

    return [Row(metric.label, list(cells(metric)), metric.minor) for metric in metrics]


def cell(estimate: Estimate, show: Callable[[float], str] = percent) -> Cell:
    if estimate.value is None:
        return NO_TRIALS
    if estimate.low is None or estimate.high is None:
        return Cell(show(estimate.value))
    return Cell(show(estimate.value), f"{show(estimate.low)} to {show(estimate.high)}")


def _epsilon(model: Facts) -> Cell:
    if model.privacy and model.privacy.withdrawn:
        return Cell("withdrawn", f"was {show_epsilon(model.privacy.epsilon)}")
    if model.privacy:
        note = "REFUTED" if model.refuted else f"{model.privacy.unit}, δ {model.privacy.delta:.2g}"
        return Cell(show_epsilon(model.privacy.epsilon), note)
    return Cell(f"{model.unverified_epsilon:g}", "unverified") if model.unverified_epsilon else Cell("no DP")


def _audit(model: Facts) -> Cell:
    if not model.audit:
        return NO_TRIALS
    return Cell(f"{model.audit.epsilon_lower:.2f}", f"could show {model.audit.ceiling:.2f}")
