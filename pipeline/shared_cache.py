"""The cache that all of a user's runs share. It is for what depends on public models and settings alone."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter
from pydantic_core import to_json

from leakgauge.runtime import distributed, files


def folder() -> Path:
    return Path(os.environ.get("LEAKGAUGE_CACHE") or platformdirs.user_cache_path("leakgauge"))


def cached[T](name: Path, kind: type[T], compute: Callable[[], T]) -> T:
    """A file that is damaged, or can't be written, only costs the time."""

    def read() -> T | None:
        with suppress(OSError, ValueError):
            return TypeAdapter(kind).validate_json((folder() / name).read_bytes())
        return None

    def write(result: T) -> None:
        with suppress(OSError):
            folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            with files.replacing(folder() / name) as draft:
                draft.write_bytes(to_json(result))

    if (result := distributed.on_leader(read)) is None:
        distributed.on_leader(write, result := compute())
    return result
