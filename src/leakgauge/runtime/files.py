"""Writing a file or a folder so that a kill or a power cut leaves the old one or the new one, whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(destination: Path, scratch: Path | None = None) -> Iterator[Path]:
    """A path to write at. If the block finishes, it replaces `destination`, or the file that it links to.

    The draft lies in `scratch`, which must be on the same volume, or else beside the destination.
    """
    destination = destination if destination.is_dir() else destination.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".leakgauge-", dir=scratch or destination.parent) as folder:
        draft = Path(folder, "draft")
        yield draft
        if draft.is_file() and destination.is_file():
            shutil.copymode(destination, draft)
        for path in (*draft.rglob("*"), draft):
            _sync(path)
        if draft.is_dir() and destination.is_dir():
            destination.rename(Path(folder, "replaced"))
        draft.replace(destination)
        _sync(destination.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
