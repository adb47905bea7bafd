"""Where a run keeps its files: who may read them, who may write them, and how none is left half-written."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from leakgauge.errors import LeakgaugeError

T = TypeVar("T")

FORMAT = 1
MARKER = "run.json"
LOCK = ".lock"


class DamagedError(LeakgaugeError):
    """A stored file is cut short, or is not what it should be."""


def fingerprint(*inputs: Any) -> str:
    """A key for a stage, from the content of its inputs and settings."""
    return hashlib.sha256(to_json(inputs)).hexdigest()[:32]


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def report(self) -> Path:
        return self.root / "report"

    @property
    def results(self) -> Path:
        return self.report / "results.json"

    @property
    def evaluation(self) -> Path:
        """The per-trial outcomes behind the current report."""
        return self.private / "evaluation.json"

    @property
    def exposed(self) -> Path:
        """The values that the models give away most readily, for the data's owner."""
        return self.private / "exposed.csv"

    def exists(self) -> bool:
        return (self.root / MARKER).is_file()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder if need be, and keep other processes out. The lock dies with its process."""
        if self.root.exists() and not self.exists() and not self._is_vacant():
            raise LeakgaugeError(f"{self.root} holds other files and is no run folder. Set another output.")
        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / LOCK, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise LeakgaugeError(
                f"Another leakgauge process is using {self.root}. Wait for it, or set another output."
            ) from None
        try:
            self._lay_out()
            yield
        finally:
            lock.release()

    @contextmanager
    def writing(self, destination: Path) -> Iterator[Path]:
        """A path to write a file or a folder at. It replaces `destination` only if the block finishes."""
        with tempfile.TemporaryDirectory(dir=self.private / "scratch") as scratch:
            draft = Path(scratch, "draft")
            try:
                yield draft
            except OSError as error:
                raise LeakgaugeError(
                    f"Cannot write {destination}: {error.strerror}. Mend that, and run the command again."
                ) from error
            destination.parent.mkdir(parents=True, exist_ok=True)
            if destination.is_dir():
                destination.rename(Path(scratch, "replaced"))
            draft.replace(destination)

    def write(self, path: Path, value: Any) -> None:
        with self.writing(path) as draft:
            draft.write_bytes(to_json(value))

    def link(self, path: Path, target: Path) -> None:
        path.unlink(missing_ok=True)
        path.symlink_to(target.resolve(), target_is_directory=True)

    def read(self, path: Path, kind: type[T]) -> T:
        try:
            return TypeAdapter(kind).validate_json(path.read_bytes())
        except ValidationError:  # its message would quote the file
            raise DamagedError(f"{path} is damaged. Delete it and run the command again.") from None

    def keep_additions(self, draft: Path) -> None:
        """Copy into a new report whatever else the user has put beside the old one, such as a printed PDF."""
        for path in self.report.rglob("*"):
            if path.is_file() and not (copy := draft / path.relative_to(self.report)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, copy)

    def retire_report(self) -> None:
        """Move the report out of sight, so that it is never read as describing a newer model."""
        outdated = [path for path in (self.report, self.evaluation, self.exposed) if path.exists()]
        if outdated:
            shelf = tempfile.mkdtemp(prefix="outdated-", dir=self.private)
            for path in outdated:
                shutil.move(path, shelf)

    def _is_vacant(self) -> bool:
        return self.root.is_dir() and all(path.name == LOCK for path in self.root.iterdir())

    def _lay_out(self) -> None:
        marker = self.root / MARKER
        if not (self.exists() and marker.stat().st_size):  # a full disk leaves it empty
            marker.write_text(json.dumps({"format": FORMAT}))
        if self.read(marker, dict) != {"format": FORMAT}:
            raise LeakgaugeError(f"{self.root} is in a format that this release does not know. Upgrade.")
        for folder in (self.private, self.models):
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n")
        shutil.rmtree(self.private / "scratch", ignore_errors=True)
        (self.private / "scratch").mkdir()
