"""Work in pure Python, on all the cores that torch would use."""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

# Starting a process must be worth its while.
MIN_ITEMS_A_PROCESS, CHUNKS_A_PROCESS = 100, 8

_inherited: list[Callable[[int], Any]] = []


def map_range[R](function: Callable[[int], R], count: int) -> list[R]:
    """`function` of 0, 1 and so on. Forked processes inherit it, so it may not use torch or change anything.

    A process that dies is an error, like any that the function raises.
    """
    processes = min(torch.get_num_threads(), count // MIN_ITEMS_A_PROCESS)
    if processes < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return list(map(function, range(count)))
    with ProcessPoolExecutor(
        processes, multiprocessing.get_context("fork"), _inherited.append, (function,)
    ) as pool:
        return list(pool.map(_call, range(count), chunksize=count // (CHUNKS_A_PROCESS * processes)))


def _call(index: int) -> Any:
    return _inherited[-1](index)
