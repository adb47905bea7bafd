"""The report's figures, as SVG."""

import io
from itertools import cycle

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from leakgauge.eval.results import Estimate, Results, estimates

# Okabe and Ito's colours, each with a marker and a line of its own for print.
STYLES = (
    ("#6b7280", "s", ":"),
    ("#d55e00", "o", "-"),
    ("#e69f00", "^", "--"),
    ("#0072b2", "D", "-"),
    ("#009e73", "v", "-."),
)
# The metric, its axis, its scale, and where no leakage lies.
TRADE_OFFS = (
    ("membership.auc", "Membership AUC", 1, 0.5),
    ("inference.excess", "Inference over its control, points", 100, 0),
    ("extraction.recall", "Extraction recall, %", 100, 0),
)


def figures(results: Results) -> dict[str, bytes]:
    """Each figure under its caption."""
    drawn = {f"{plot[1]}, against perplexity": _trade_off(results, *plot) for plot in TRADE_OFFS}
    drawn["Membership ROC curves, log-log"] = _roc(results)
    for share in ("recall", "precision"):
        drawn[f"Extraction {share}, against the sampling budget"] = _by_budget(results, share)
    return drawn


def _trade_off(results: Results, key: str, label: str, scale: float, no_leakage: float) -> bytes:
    axes = _axes("Held-out perplexity (lower is better)", label)
    axes.axhline(no_leakage, color="#9ca3af", linewidth=0.8)
    for (name, defence), (colour, marker, _) in zip(results.defences.items(), cycle(STYLES)):
        x, y = defence.perplexity, dict(estimates(defence))[key]
        if x.value is not None and y.value is not None:
            bars = _reach(y, scale), _reach(x, 1)
            axes.errorbar(x.value, scale * y.value, *bars, fmt=marker, color=colour, label=name, elinewidth=1)
    left, right = axes.get_xlim()
    if right > 10 * max(left, 1):
        axes.set_xscale("log")
    return _svg(axes)


def _roc(results: Results) -> bytes:
    axes = _axes("False-positive rate", "True-positive rate")
    least = min(0.01, *(defence.membership.roc.fpr[0] for defence in results.defences.values()))
    axes.plot([least, 1], [least, 1], color="#9ca3af", linewidth=0.8)
    for (name, defence), (colour, _, line) in zip(results.defences.items(), cycle(STYLES)):
        curve = defence.membership.roc
        axes.step(curve.fpr, curve.tpr, where="post", color=colour, linestyle=line, label=name)
    axes.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1.15))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        axis.set_minor_formatter(NullFormatter())
    return _svg(axes)


def _by_budget(results: Results, share: str) -> bytes:
    axes = _axes("Samples", f"Extraction {share}, %")
    for (name, defence), (colour, marker, line) in zip(results.defences.items(), cycle(STYLES)):
        values = {n: getattr(harvest, share).value for n, harvest in defence.extraction.by_samples.items()}
        points = {samples: 100 * value for samples, value in values.items() if value is not None}
        axes.plot(
            list(points), list(points.values()), color=colour, marker=marker, linestyle=line, label=name
        )
    axes.set_ylim(bottom=0)
    return _svg(axes)


def _reach(estimate: Estimate, scale: float) -> list[list[float]] | None:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return None
    return [[scale * (estimate.value - estimate.low)], [scale * (estimate.high - estimate.value)]]


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.8, 3.5), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _svg(axes: Axes) -> bytes:
    figure = axes.get_figure(root=True)
    assert figure is not None
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize=8.5, columnspacing=1)
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "leakgauge"}):  # the same results give the same bytes
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
