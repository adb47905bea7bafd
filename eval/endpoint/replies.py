"""An endpoint's replies, each kept as it arrives, so that none is paid for twice."""

import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from leakgauge.errors import LeakgaugeError


@dataclass(frozen=True, repr=False)
class Reply:
    """`is_cut` if it ended at a limit on tokens. `logprobs` are its own tokens', if any are given."""

    text: str
    is_cut: bool
    logprobs: list[float]
    at: datetime


_REPLY = TypeAdapter(Reply)


class Replies:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._execute("CREATE TABLE IF NOT EXISTS replies (request TEXT PRIMARY KEY, reply BLOB)")

    def get(self, key: str) -> Reply | None:
        found = self._execute("SELECT reply FROM replies WHERE request = ?", key)
        return _REPLY.validate_json(found[0][0]) if found else None

    def put(self, key: str, reply: Reply) -> None:
        self._execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, _REPLY.dump_json(reply))

    def clear(self) -> None:
        self._execute("DELETE FROM replies")

    def _execute(self, statement: str, *values: str | bytes) -> list[tuple[bytes]]:
        try:
            with self._lock, closing(sqlite3.connect(self._path)) as database, database:
                return database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise LeakgaugeError(
                f"Cannot use {self._path}: {error}. Free some disk space, or delete it."
            ) from error
