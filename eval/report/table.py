"""The report's tables. Each has a column for each model, and every format shows them alike."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from leakgauge.eval.attacks import registry
from leakgauge.eval.metrics.metric import Metric, percent
from leakgauge.eval.metrics.results import DefenceResults, Estimate, Facts, RunMetadata, estimates
from leakgauge.pipeline.privacy.guarantee import show_epsilon

Models = Mapping[str, DefenceResults]


@dataclass(frozen=True)
class Cell:
    """`interval` may also be a remark on the value."""

    value: str
    interval: str = ""
    trials: int = 0

    @property
    def count(self) -> str:
        return f"n={self.trials:,}" if self.trials else ""

    @property
    def note(self) -> str:
        return "; ".join(filter(None, (self.interval, self.count)))


@dataclass(frozen=True)
class TableRow:
    label: str
    cells: list[Cell]
    minor: bool = False


@dataclass(frozen=True)
class ReportTable:
    title: str
    note: str
    columns: list[str]
    rows: list[TableRow]


NO_TRIALS, NOT_MEASURED = Cell("no trials"), Cell("not measured")
LEGEND = "Each figure has its 95% interval, and n is its number of trials."


def headlines(models: Models, *settings: RunMetadata) -> ReportTable:
    """Runs that word a metric differently get all their wordings."""
    tables = [registry.metrics(setting) for setting in settings]
    metrics = (
        replace(metric, label=" or ".join(dict.fromkeys(t[key].label for t in tables if key in t)))
        for key, metric in tables[0].items()
        if metric.headline
    )
    audits = [TableRow("audit: ε at least", list(map(_audit, models.values())), minor=True)]
    return ReportTable(
        "The defences side by side",
        LEGEND,
        list(models),
        [
            TableRow("ε", list(map(_epsilon, models.values()))),
            *(audits if any(model.audit for model in models.values()) else []),
            *rows(models, metrics),
            TableRow("Verdict", list(map(_verdict, models.values()))),
        ],
    )


def rows(models: Models, metrics: Iterable[Metric]) -> list[TableRow]:
    columns = [(model, dict(estimates(model))) for model in models.values()]

    def cells(metric: Metric) -> Iterable[Cell]:
        for model, column in columns:
            shown = cell(column[metric.key], metric.show) if metric.key in column else NOT_MEASURED
            yield shown if model.is_valid(metric.key) or not shown.trials else Cell("invalid")

    return [TableRow(metric.label, list(cells(metric)), metric.minor) for metric in metrics]


def cell(estimate: Estimate, show: Callable[[float], str] = percent) -> Cell:
    if estimate.value is None:
        return NO_TRIALS
    if estimate.low is None or estimate.high is None:
        return Cell(show(estimate.value), "", estimate.n)
    return Cell(show(estimate.value), f"{show(estimate.low)} to {show(estimate.high)}", estimate.n)


def _verdict(model: DefenceResults) -> Cell:
    if not (verdict := model.verdict):
        return Cell("–")
    return Cell("not finished" if model.untested and not verdict.leaks else verdict.outcome)


def _epsilon(model: Facts) -> Cell:
    if model.privacy and model.privacy.withdrawn:
        return Cell("withdrawn", f"was {show_epsilon(model.privacy.epsilon)}")
    if model.privacy:
        note = "REFUTED" if model.refuted else f"{model.privacy.unit}, δ {model.privacy.delta:.2g}"
        return Cell(show_epsilon(model.privacy.epsilon), note)
    return Cell(f"{model.unverified_epsilon:g}", "unverified") if model.unverified_epsilon else Cell("no DP")


def _audit(model: Facts) -> Cell:
    if not (audit := model.audit):
        return NO_TRIALS
    return Cell(f"{audit.epsilon_lower:.2f}", f"could show {audit.ceiling:.2f}", audit.guesses)
