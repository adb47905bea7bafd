"""The results as a page, Markdown, CSV and a terminal table."""

import base64
import csv
import io
import re
from typing import Any

import jinja2
from rich import box
from rich.table import Table
from rich.text import Text

from leakgauge.eval.report import plots, prose, table
from leakgauge.eval.report.details import details
from leakgauge.eval.report.findings import findings
from leakgauge.eval.results import Results, estimates


def html(results: Results) -> str:
    figures = {caption: base64.b64encode(svg).decode() for caption, svg in plots.figures(results).items()}
    return (
        _templates(autoescape=True).get_template("report.html.jinja").render(_parts(results), figures=figures)
    )


def markdown(results: Results) -> str:
    return _templates(finalize=_escape_markdown).get_template("report.md.jinja").render(_parts(results))


def spreadsheet(results: Results) -> str:
    """Every estimate in full precision, a row each. No cell begins with text that a user supplied."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["defence", "metric", "value", "low", "high", "n"])
    for name, defence in results.defences.items():
        writer.writerows([name, key, e.value, e.low, e.high, e.n] for key, e in estimates(defence))
        for key, value in defence.privacy or ():
            if not isinstance(value, str):
                writer.writerow([name, f"privacy.{key}", value, None, None, None])
    writer.writerows(
        ["", f"scrubber.{k}", e.value, e.low, e.high, e.n] for k, e in estimates(results.scrubber)
    )
    for pair, gaps in results.differences.items():
        writer.writerows([pair, key, e.value, e.low, e.high, e.n] for key, e in gaps.items())
    return file.getvalue()


def terminal(results: Results) -> Table:
    grid = Table(
        box=box.SIMPLE_HEAD, caption="95% intervals in brackets", pad_edge=False, collapse_padding=True
    )
    for heading in ("", *results.defences):
        grid.add_column(heading, justify="right" if heading else "left", overflow="fold")
    for row in table.headlines(results).rows:
        cells = (
            Text.assemble(c.value, (f"\n({c.interval})" if c.interval else "", "dim")) for c in row.cells
        )
        grid.add_row(f"  {row.label}" if row.minor else row.label, *cells)
    return grid


def _parts(results: Results) -> dict[str, Any]:
    return {
        "setting": results.setting,
        "overview": prose.overview(results.setting),
        "findings": findings(results),
        "headlines": table.headlines(results),
        "details": details(results),
        "glossary": prose.GLOSSARY,
        "statements": {name: prose.statement(d.privacy) for name, d in results.defences.items() if d.privacy},
        "not_covered": prose.NOT_COVERED,
        "limits": prose.limits(results),
    }


def _templates(**escaping: Any) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("leakgauge.eval.report", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **escaping,
    )


def _escape_markdown(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(str(value).split()))
