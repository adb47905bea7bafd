"""Writing a file or a folder so that a kill or a power cut leaves the old one or the new one, whole."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import and_
from pathlib import Path


@dataclass(frozen=True)
class Access:
    """Who may read a file, or every file of a folder."""

    mode: int
    groups: frozenset[int]

    @classmethod
    def of(cls, path: Path) -> "Access":
        found = [each.stat() for each in (path, *path.rglob("*")) if each.exists()]
        return cls(
            reduce(and_, (each.st_mode for each in found), 0o666), frozenset(each.st_gid for each in found)
        )

    def limit(self, path: Path) -> None:
        """Let nobody else read `path`. Its owner always may."""
        status = path.stat()
        allowed = 0o700 | self.mode & (0o077 if self.groups == {status.st_gid} or self.mode & 0o004 else 0)
        path.chmod(stat.S_IMODE(status.st_mode) & (allowed | (allowed & 0o044) >> 2))


@contextmanager
def replacing(destination: Path, scratch: Path | None = None, access: Access | None = None) -> Iterator[Path]:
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
            if access:
                access.limit(path)
            _sync(path)
        if draft.is_dir() and destination.is_dir():
            destination.rename(Path(folder, "replaced"))
        draft.replace(destination)
        _sync(destination.parent)


def nearest_folder(path: Path) -> Path:
    """The path itself if it is a folder, or else the closest one above it. It is on the same volume."""
    return next(folder for folder in (path, *path.absolute().parents) if folder.is_dir())


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
