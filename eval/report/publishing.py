"""Writing a run's report/ folder."""

from pathlib import Path

from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.report import exposed, formats
from leakgauge.eval.results import Results
from leakgauge.eval.summary import summarise
from leakgauge.eval.trials import Evaluation
from leakgauge.runtime import progress


def publish(folder: RunFolder, evaluation: Evaluation) -> Results:
    results = summarise(evaluation)
    files = {
        "results.json": results.model_dump_json(indent=2) + "\n",
        "results.csv": formats.spreadsheet(results),
        "report.md": formats.markdown(results),
        "report.html": formats.html(results),
    }
    folder.write(folder.evaluation, evaluation)
    paths = {folder.report / name: content for name, content in files.items()}
    for path, content in (paths | {folder.exposed: exposed.ranked_list(evaluation)}).items():
        with folder.writing(path) as draft:
            draft.write_text(content, encoding="utf-8")
    progress.say(f"The report is {folder.report / 'report.html'}")
    return results


def republish(root: Path) -> Results:
    """`leakgauge report`: the report again from the stored trials, with no model loaded."""
    folder = RunFolder(root)
    if not folder.evaluation.is_file():
        raise LeakgaugeError(f"{root} holds no finished attacks. Run `leakgauge eval` first.")
    with folder.locked():
        return publish(folder, folder.read(folder.evaluation, Evaluation))
