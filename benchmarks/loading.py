"""The time and peak memory of loading and splitting a CSV file, at two sizes ten times apart."""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from leakgauge.configs import schema
from leakgauge.data.corpora import load_corpus
from leakgauge.data.splitting import split

WORDS_A_RECORD, RECORDS_A_SUBJECT = 60, 10


def write(path: Path, count: int) -> None:
    """Words with Zipf's frequencies. Every tenth record quotes the one before it."""
    random, text = np.random.default_rng(0), ""
    with path.open("w") as file:
        file.write("subject,text\n")
        for row in range(count):
            own = " ".join(map("w{}".format, random.zipf(1.1, WORDS_A_RECORD) % 50_000))
            text = f"{own} {text}" if row % 10 == 9 else own
            file.write(f"{row // RECORDS_A_SUBJECT},{text}\n")


def load_and_split(path: Path) -> tuple[float, float]:
    started = time.perf_counter()
    split(load_corpus(schema.DataSettings(path=path), beside=path.parent).records, schema.SplitSettings(), 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000, help="the larger size")
    largest = parser.parse_args().records
    for count in (largest // 10, largest):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
            write(path := Path(folder, "corpus.csv"), count)
            seconds, peak = pool.submit(load_and_split, path).result()
            print(f"{count:,} records, {path.stat().st_size / 1e6:,.0f} MB: {seconds:.1f} s, {peak:.2f} GB")


if __name__ == "__main__":
    main()
