"""A page as HTML, Markdown, LaTeX, CSV and a terminal table. In each, a user's words stay text."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Iterator
from typing import Any

import jinja2
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from leakgauge.data.writing import inert
from leakgauge.eval.metrics.results import DefenceResults, Estimate, estimates
from leakgauge.eval.report.page import Page
from leakgauge.eval.report.table import Cell

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "ε": r"$\varepsilon$",
    "δ": r"$\delta$",
    "σ": r"$\sigma$",
    "×": r"$\times$",
}


def files(page: Page) -> dict[str, bytes]:
    """The whole of report/."""
    texts = {
        "results.json": page.stored.model_dump_json(indent=2) + "\n",
        "results.csv": spreadsheet(page),
        "report.html": html(page),
        "report.md": markdown(page),
        "tables.tex": latex(page),
    }
    plots = {f"plots/{name}.svg": plot.svg for name, plot in page.figures.items()}
    return {name: text.encode() for name, text in texts.items()} | plots


def html(page: Page) -> str:
    embedded = {name: base64.b64encode(plot.svg).decode() for name, plot in page.figures.items()}
    templates = _templates(autoescape=True)
    style = templates.get_template("report.css").render()
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    page_template = templates.get_template("report.html.jinja")
    return page_template.render(page.parts, embedded=embedded, style=style, style_hash=style_hash)


def markdown(page: Page) -> str:
    return in_markdown("report.md.jinja", **page.parts)


def in_markdown(template: str, **parts: Any) -> str:
    return _templates(finalize=_escape_markdown).get_template(template).render(parts)


def latex(page: Page) -> str:
    marks = {"variable_start_string": "<<", "variable_end_string": ">>"}
    return _templates(finalize=_escape_latex, **marks).get_template("tables.tex.jinja").render(page.parts)


def spreadsheet(page: Page) -> str:
    """Every estimate in full precision, a row each."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["defence", "metric", "value", "low", "high", "n"])
    for run, results in page.runs.items():
        sections = {name: _figures(model) for name, model in results.defences.items()}
        sections[""] = estimates(results.scrubber, "scrubber.")
        sections |= {pair: estimates(gaps) for pair, gaps in results.differences.items()}
        for name, figures in sections.items():
            label = inert(page.named(run, name))
            writer.writerows([label, key, e.value, e.low, e.high, e.n or None] for key, e in figures)
    return file.getvalue()


def terminal(page: Page) -> Group:
    grid = Table(box=box.SIMPLE_HEAD, caption=page.headlines.note, pad_edge=False, collapse_padding=True)
    for heading in ("", *page.models):
        grid.add_column(Text(heading), justify="right" if heading else "left", overflow="fold")
    for row in page.headlines.rows:
        grid.add_row(f"  {row.label}" if row.minor else row.label, *map(_terminal_cell, row.cells))
    verdicts = (Text(f"{name}: {finding}") for name, finding in page.findings.items())
    not_run = Text(f"Not run: {'; '.join(page.not_run)}." if page.not_run else "")
    return Group(grid, "", *verdicts, not_run, *map(Text, page.recommendations))


def _terminal_cell(cell: Cell) -> Text:
    return Text.assemble(
        (cell.count and f"{cell.count}  ", "dim"),
        cell.value,
        (cell.interval and f"\n({cell.interval})", "dim"),
    )


def _figures(model: DefenceResults) -> Iterator[tuple[str, Estimate]]:
    """An invalid figure is left empty, since a row has no room for the warning."""
    for key, estimate in estimates(model):
        yield key, estimate if model.is_valid(key) else Estimate()
    for section in ("privacy", "audit"):
        for key, value in getattr(model, section) or ():
            if isinstance(value, int | float):
                withdrawn = section == "privacy" and model.privacy and model.privacy.withdrawn
                yield f"{section}.{key}", Estimate(value=None if withdrawn else value)
    if model.unverified_epsilon:
        yield "unverified_epsilon", Estimate(value=model.unverified_epsilon)


def _templates(**options: Any) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("leakgauge.eval.report", "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )


def _escape_markdown(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(str(value).split()))


def _escape_latex(value: object) -> str:
    return " ".join(str(value).split()).translate(str.maketrans(_LATEX))
