"""How long each command takes, on a small file and on two that are ten times as large.

    python benchmarks/commands.py notes.csv [key=value ...]

The records are cut from the file's text. The model is the smoke preset's, so that the rest shows.
"""

import csv
import subprocess
import sys
import tempfile
import textwrap
import time
from itertools import islice
from pathlib import Path

from leakgauge.configs.loading import load_config
from leakgauge.data.corpora import load_corpus

RECORDS, CHARS = 100, 120
SETTINGS = "smoke data.path=in.csv output=run defences=[dp+scrub] train.epochs=1 ledger.path=ledger.json"
COMMANDS = (
    "inspect in.csv",
    "scrub in.csv out.csv",
    f"finetune {SETTINGS}",
    f"eval {SETTINGS}",
    "report run",
    "gate run",
)


def seconds(command: str, folder: str) -> float:
    started = time.perf_counter()
    arguments = [sys.executable, "-m", "leakgauge", *command.split()]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    if done.returncode and not (command.startswith("gate") and done.returncode in (1, 3)):
        sys.exit(done.stderr)
    return time.perf_counter() - started


def main(path: str, *overrides: str) -> None:
    corpus = load_corpus(load_config("own", [f"data.path={path}", *overrides]).data)
    text = " ".join(record.text for record in corpus.records)[: 20 * RECORDS * CHARS]
    for records, chars in ((RECORDS, CHARS), (10 * RECORDS, CHARS), (RECORDS, 10 * CHARS)):
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "in.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(zip(["text", *islice(textwrap.wrap(text, chars), records)]))
            times = (f"{command.split()[0]} {seconds(command, folder):.1f} s" for command in COMMANDS)
            print(f"{records:,} records of {chars:,} characters: {', '.join(times)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
