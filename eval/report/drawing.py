"""Figures as SVG, the same bytes for the same results."""

import io

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

LEGEND_CHARS = 72


def new_axes(x_label: str, y_label: str, width: float = 4.8) -> Axes:
    axes = Figure(figsize=(width, 3.6), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def svg(axes: Axes) -> bytes:
    figure = axes.get_figure(root=True)
    assert figure is not None
    file = io.BytesIO()
    if labels := axes.get_legend_handles_labels()[1]:
        columns = max(LEGEND_CHARS // (max(map(len, labels)) + 6), 1)
        figure.set_figheight(3.4 + 0.2 * -(-len(labels) // columns))
        legend = figure.legend(
            loc="outside upper center", ncols=columns, frameon=False, fontsize=8.5, columnspacing=1
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # a user's name stays text
    with matplotlib.rc_context({"svg.hashsalt": "leakgauge"}):
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()
