"""Progress with time left, on standard error: a bar in a terminal, a line now and then in a log."""

import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

SECONDS_BETWEEN_LOG_LINES = 30

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def track(items: Sequence[T], label: str) -> Iterator[T]:
    return _with_bar(items, label) if console.is_terminal else _with_log_lines(items, label)


def _with_bar(items: Sequence[T], label: str) -> Iterator[T]:
    columns = TextColumn(f"  {label}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    # One step can outlast rich's default window of 30 seconds, which would leave the time blank.
    with Progress(*columns, console=console, transient=True, speed_estimate_period=3600) as bar:
        yield from bar.track(items)


def _with_log_lines(items: Sequence[T], label: str) -> Iterator[T]:
    started = logged = time.monotonic()
    for done, item in enumerate(items):
        now = time.monotonic()
        if done and now - logged >= SECONDS_BETWEEN_LOG_LINES:
            left = timedelta(seconds=round((now - started) / done * (len(items) - done)))
            say(f"  {label}: {done}/{len(items)}, {left} left")
            logged = now
        yield item
