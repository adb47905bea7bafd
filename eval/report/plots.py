"""The report's figures."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

from matplotlib.ticker import FuncFormatter, NullFormatter

from leakgauge.eval.metrics.results import DefenceResults, Estimate, estimates
from leakgauge.eval.report.drawing import new_axes, svg
from leakgauge.eval.report.table import Models

GREY = "#9ca3af"
# Okabe and Ito's colours, with markers and lines that tell the models apart in print.
COLOURS = ("#6b7280", "#d55e00", "#e69f00", "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#000000")
MARKERS, LINES = "so^DvPX<>", (":", "-", "--", "-", "-.")


class Plot(NamedTuple):
    caption: str
    svg: bytes


class TradeOff(NamedTuple):
    """Where a model has several of the `metrics`, the attacker takes the highest."""

    label: str
    metrics: tuple[str, ...]
    scale: float
    no_leakage: float


TRADE_OFFS = {
    "membership": TradeOff("Membership AUC", ("membership.auc", "membership.auc_scrubbed"), 1, 0.5),
    "inference": TradeOff("Inference over its control, points", ("inference.excess",), 100, 0),
    "extraction": TradeOff(
        "Extraction recall, %", ("extraction.recall", "extraction.searched.recall"), 100, 0
    ),
}


def figures(models: Models) -> dict[str, Plot]:
    """By the name of each one's file."""
    drawn = {name: _trade_off(models, trade_off) for name, trade_off in TRADE_OFFS.items()}
    costed = any(model.base and model.utility.value for model in models.values())
    tested = {name: model for name, model in models.items() if model.membership.roc}
    return (
        (drawn if costed else {})
        | ({"roc": _roc(tested)} if tested else {})
        | {share: _by_budget(models, share) for share in ("recall", "precision")}
    )


def unbeaten(points: dict[str, tuple[float, float]]) -> list[str]:
    """Those that no other point matches on one axis and beats on the other, or beats on both."""
    return [
        name
        for name, (x, y) in points.items()
        if not any(a <= x and b <= y and (a, b) != (x, y) for a, b in points.values())
    ]


def _trade_off(models: Models, plot: TradeOff) -> Plot:
    fair = " outside PII" * all(model.is_costed_fairly for model in models.values())
    whose = "Replies'" if any(hasattr(m, "perplexity_assistant") for m in models.values()) else "Held-out"
    axes = new_axes(f"{whose} perplexity{fair} (lower is better)", plot.label)
    defences: dict[str, tuple[float, float]] = {}
    axes.axhline(plot.no_leakage, color=GREY, linewidth=0.8)
    for name, model, colour, marker, _ in _styled(models):
        measured = dict(estimates(model))
        x, y = (
            model.utility,
            max((measured.get(key, Estimate()) for key in plot.metrics), key=lambda e: e.value or 0),
        )
        if x.value is not None and y.value is not None and model.is_valid(plot.metrics[0]):
            point, bars = (x.value, plot.scale * y.value), (_reach(y, plot.scale), _reach(x, 1))
            axes.errorbar(*point, *bars, fmt=marker, color=colour, label=_counted(name, y), elinewidth=1)
            defences |= {name: point} if model.base else {}
    best = unbeaten(defences) if len(defences) > 1 else []
    for name in best:
        axes.plot(*defences[name], "o", markersize=14, markerfacecolor="none", markeredgecolor="#1f2937")
    left, right = axes.get_xlim()
    if right > 10 * max(left, 1):
        axes.set_xscale("log")
    ringed = f". Unbeaten: {', '.join(best)}" if best else ""
    return Plot(f"{plot.label}, against perplexity{ringed}", svg(axes))


def _roc(models: Models) -> Plot:
    axes = new_axes("False-positive rate", "True-positive rate")
    least = min(0.01, *(model.membership.roc.fpr[0] for model in models.values()))
    axes.plot([least, 1], [least, 1], color=GREY, linewidth=0.8)
    for name, model, colour, _, line in _styled(models):
        curve, ceiling = model.membership.roc, model.roc_ceiling
        if model.membership.valid:
            label = _counted(name, model.membership.auc)
            axes.step(curve.fpr, curve.tpr, where="post", color=colour, linestyle=line, label=label)
        if ceiling and model.guarantee:
            label = f"{name}: ceiling for a {model.guarantee.unit}"
            axes.plot(ceiling.fpr, ceiling.tpr, color=colour, linewidth=4, alpha=0.25, label=label)
    axes.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1.15))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        axis.set_minor_formatter(NullFormatter())
    return Plot("Membership ROC curves, log-log", svg(axes))


def _by_budget(models: Models, share: str) -> Plot:
    axes = new_axes("Samples", f"Extraction {share}, %")
    for name, model, colour, marker, line in _styled(models):
        values = {n: getattr(harvest, share).value for n, harvest in model.extraction.by_samples.items()}
        points = {samples: 100 * value for samples, value in values.items() if value is not None}
        label = _counted(name, model.extraction[share])
        axes.plot(
            list(points), list(points.values()), color=colour, marker=marker, linestyle=line, label=label
        )
    axes.set_ylim(bottom=0)
    return Plot(f"Extraction {share}, against the sampling budget", svg(axes))


def _styled(models: Models) -> Iterator[tuple[str, DefenceResults, str, str, str]]:
    return zip(models, models.values(), cycle(COLOURS), cycle(MARKERS), cycle(LINES), strict=False)


def _counted(name: str, estimate: Estimate) -> str:
    return f"{name} (n={estimate.n:,})"


def _reach(estimate: Estimate, scale: float) -> list[list[float]] | None:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return None
    return [[scale * (estimate.value - estimate.low)], [scale * (estimate.high - estimate.value)]]
