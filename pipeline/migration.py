"""What release 0.1.0 trained on. A better scrubber is no reason to train again, and to spend ε again."""

from collections.abc import Sequence
from importlib.metadata import version

from leakgauge.data.records import Span
from leakgauge.data.run_folder import fingerprint
from leakgauge.pipeline.run import Run
from leakgauge.runtime import distributed

# The release of Presidio was part of the key, and may have been upgraded since.
_PRESIDIO_RELEASES = [f"2.2.{patch}" for patch in range(366, 400)]


def as_first_tagged(run: Run, texts: Sequence[str]) -> dict[str, list[Span]] | None:
    """The spans that 0.1.0 stored for these texts under these settings, if it did."""
    if run.folder.marker.balanced_split:  # a later release made the folder
        return None
    settings = run.config.detector.model_dump(include={"vocabulary", "patterns", "allow"})
    for presidio in (version("presidio-analyzer"), *_PRESIDIO_RELEASES):
        identity = [run.detector.ner.digest, presidio, run.detector.listed, settings]
        path = run.folder.private / "tags" / f"{fingerprint('0.1.0', (identity, texts))}.json"
        if distributed.on_leader(path.exists):
            return dict(
                zip(texts, distributed.on_leader(run.folder.read, path, list[list[Span]]), strict=True)
            )
    return None
