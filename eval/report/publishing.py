"""Writing a run's report/ folder, and a comparison of several runs."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval import stored
from leakgauge.eval.metrics.results import Results
from leakgauge.eval.metrics.trials import Evaluation
from leakgauge.eval.release.ledger import todays_totals
from leakgauge.eval.report import exposed, formats
from leakgauge.eval.report.page import Page
from leakgauge.eval.summary import summarise
from leakgauge.pipeline import migration
from leakgauge.runtime import progress


def publish(folder: RunFolder, evaluation: Evaluation) -> Results:
    """The folder is replaced whole, so its files never describe different runs."""
    results = migration.keep_stored_figures(summarise(evaluation), partial(stored.read_results, folder))
    results.setting.ledger = todays_totals(folder, results, results.setting.own_policy)
    with folder.writing(folder.exposed) as draft:
        draft.write_text(exposed.ranked_list(evaluation), encoding="utf-8")
    with folder.writing(folder.report) as draft:
        _write(Page.of(results), draft)
        folder.keep_additions(draft)
    return results


def announce(folder: RunFolder) -> None:
    progress.say(f"The report is {folder.report / 'report.html'}")


def republish(root: str | Path) -> Results:
    """`leakgauge report`: the report again from the stored trials, with no model loaded."""
    folder = RunFolder(Path(root))
    if not folder.exists():
        raise LeakgaugeError(f"{root} is no run folder. Give one that `leakgauge eval` has written.")
    with folder.locked():
        results = publish(folder, stored.read_evaluation(folder))
    announce(folder)
    return results


def read_results(root: str | Path) -> Results:
    return stored.read_results(RunFolder(Path(root)))


def compare(roots: Sequence[str | Path], output: str | Path) -> Page:
    """One report on several runs, from their results.json alone. Each goes by its folder's name."""
    runs = {Path(root).resolve().name.lstrip("_"): read_results(root) for root in roots}
    if len(runs) < max(len(roots), 2):
        raise LeakgaugeError("A comparison needs two or more runs, in folders of different names.")
    page, output = Page(runs), Path(output)
    if output.exists() and any(output.iterdir()) and not _holds_a_comparison(output):
        raise LeakgaugeError(f"{output} holds other files. Give a new or empty folder as --output.")
    _write(page, output)
    progress.say(f"The report is {output / 'report.html'}")
    return page


def _holds_a_comparison(folder: Path) -> bool:
    try:
        return {"format", "runs", "defences"} == set(json.loads((folder / "results.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return False


def _write(page: Page, folder: Path) -> None:
    for name, content in formats.files(page).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
