"""`make bench`: leakgauge against its peers. The last line is one JSON object of ratios and counts.

Each contender has a process of its own, so that its peak memory is its own. The two of a pair take turns
on the same batches, so that a machine whose speed drifts slows both alike. A peer gets leakgauge's allocator
settings, and the best of its own, tried on a part of a round.
"""

import argparse
import gc
import json
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context
from typing import Any

import contenders
import torch

from leakgauge.runtime.hardware import Hardware, keep_freed_memory

Builder = Callable[..., contenders.Round]
Settings = dict[str, Any]

TRIAL_SHARE = 0.25
GPU_STEP = "gpu_step"


@dataclass(frozen=True)
class Lap:
    tokens: int
    seconds: float
    peak_gb: float


@dataclass(frozen=True)
class Race:
    """`choices` holds the values to try for each of the peer's settings."""

    ours: tuple[Builder, Settings]
    peer: Builder
    choices: dict[str, list[Any]]


def races(on_gpu: bool) -> dict[str, Race]:
    dp = contenders.own_training, {"private": True}
    hf = {
        "microbatch_tokens": [8192, 4096, 65_536] if on_gpu else [1024, 512, 2048],
        "attention": ["sdpa", "eager"],
    }
    return {
        "dp_vs_opacus": Race(
            dp,
            contenders.opacus_training,
            {
                "mode": ["hooks", "functorch", "ew", "ghost"],
                "microbatch_rows": [32, 16, 64] if on_gpu else [4, 2, 8],
                "attention": ["eager", "sdpa"],
            },
        ),
        "dp_vs_hf_plain": Race(dp, contenders.transformers_training, hf),
        "dp_vs_own_plain": Race(dp, contenders.own_training, {"private": [False]}),
        "dp_vs_matrix_products": Race(dp, contenders.matrix_products, {}),
        "rank_vs_loop": Race((contenders.own_ranking, {}), contenders.loop_ranking, {}),
        "sample_vs_generate": Race(
            (contenders.own_sampling, {}),
            contenders.generate_sampling,
            {"rows": [128, 64], "cache": ["dynamic", "static"]},
        ),
    }


_built: dict[str, contenders.Round] = {}


def _lap(hardware: Hardware, builder: Builder, settings: Settings, seed: int, share: float) -> Lap:
    """Runs in a worker, which keeps its contender from one lap to the next."""
    warnings.simplefilter("ignore")
    key = repr((builder, settings))
    if key not in _built:
        _built.clear()
        gc.collect()
        _built[key] = builder(hardware, **settings)
    started = time.perf_counter()
    tokens = _built[key](seed, share)
    if hardware.on_gpu:
        torch.cuda.synchronize()
        peak = torch.cuda.max_memory_allocated()
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Lap(tokens, time.perf_counter() - started, peak / 1e9)


@contextmanager
def worker() -> Iterator[Callable[[Builder, Settings, int, float], Lap]]:
    with ProcessPoolExecutor(1, get_context("spawn"), keep_freed_memory) as pool:
        yield lambda *arguments: pool.submit(_lap, Hardware.detect(), *arguments).result()


def tune(race: Race) -> Settings:
    """Vary one setting at a time, and keep whatever is faster."""
    best = {name: values[0] for name, values in race.choices.items()}
    others = [{name: value} for name, values in race.choices.items() for value in values[1:]]
    if not others:
        return best
    with worker() as lap:
        lap(race.peer, best, 0, TRIAL_SHARE)  # a process's first lap pays for its memory
        fastest = float("inf")
        for change in ({}, *others):
            try:
                seconds = lap(race.peer, best | change, 0, TRIAL_SHARE).seconds
            except Exception as error:
                print(f"  {best | change}: refused ({str(error).splitlines()[0][:90]})", flush=True)
                continue
            print(f"  {best | change}: {seconds:.1f} s", flush=True)
            if seconds < fastest:
                best, fastest = best | change, seconds
    return best


def measure(race: Race, rounds: int) -> tuple[Lap, Lap]:
    settings = tune(race)
    with worker() as our_lap, worker() as peer_lap:
        laps = [
            (our_lap(*race.ours, seed, share), peer_lap(race.peer, settings, seed, share))
            for seed, share in enumerate([TRIAL_SHARE] + rounds * [1.0])
        ]
    ours, peer = (
        Lap(sum(lap.tokens for lap in side), sum(lap.seconds for lap in side), side[-1].peak_gb)
        for side in zip(*laps[1:], strict=True)
    )
    for name, total in (("leakgauge", ours), (f"{race.peer.__name__} {settings}", peer)):
        print(f"  {total.tokens / total.seconds:8,.0f} tokens/s {total.peak_gb:5.1f} GB  {name}", flush=True)
    return ours, peer


def count_gpu_step(hardware: Hardware) -> dict[str, int]:
    """The higher of the counts for records and for subjects."""
    in_bf16, counts = replace(hardware, dtype=torch.bfloat16), []
    for unit in ("records", "subjects"):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            counts.append(pool.submit(contenders.gpu_step, in_bf16, unit == "subjects").result())
        print("  {:,} kernels and {:,} waits for {}".format(*counts[-1], unit), flush=True)
    kernels, waits = map(max, zip(*counts, strict=True))
    return {"gpu_kernels_per_step": kernels, "gpu_waits_per_step": waits}


def main() -> None:
    hardware = Hardware.detect()
    available = races(hardware.on_gpu)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="timed rounds, after a short one to warm up")
    parser.add_argument("--only", nargs="+", choices=[*available, GPU_STEP], default=[*available, GPU_STEP])
    options = parser.parse_args()

    print(f"GPT-2 small on {hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    ratios: dict[str, float] = {}
    for name in options.only:
        print(name, flush=True)
        if name == GPU_STEP:
            ratios |= count_gpu_step(hardware)
            continue
        ours, peer = measure(available[name], options.rounds)
        ratios[name] = (ours.tokens / ours.seconds) / (peer.tokens / peer.seconds)
        if name == "dp_vs_opacus":
            ratios["memory_vs_opacus"] = ours.peak_gb / peer.peak_gb
    print(json.dumps({name: round(ratio, 3) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
