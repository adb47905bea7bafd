"""How each command's time and memory grow with the number of records, and with their length.

    python benchmarks/commands.py notes.csv [500x120 5000x120 ...] [--api]

The records are cut from the file's text. Every model is tiny and random, so that all else shows.
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import transformers
import typer

from leakgauge import api
from leakgauge.configs.schema import Config, DetectorSettings
from leakgauge.data.corpora import load_corpus
from leakgauge.scrubbing.files import scrub_file

SIZES = ["500x120", "5000x120", "50000x120", "500x1200"]
RECORDS_A_SUBJECT, VOCABULARY = 3, 1000
SETTINGS = """
data: {{path: in.csv}}
output: run
defences: [scrub]
model: {{name: {home}/model}}
train: {{epochs: 0.25, batch_size: 64}}
detector: {{model: {home}/first, second_model: {home}/second}}
attacks: {{mask_filler: {home}/filler}}
"""
# A process's peak memory starts at its parent's, so a small one runs each command.
METER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""
COMMANDS: dict[str, tuple[str, Callable[[Config], object]]] = {
    "scrub": (
        "scrub in.csv out.csv --config job.yaml",
        lambda c: scrub_file(Path("in.csv"), Path("out.csv"), c),
    ),
    "dry run": ("finetune job.yaml --dry-run", api.forecast),
    "finetune": ("finetune job.yaml", api.finetune),
    "eval": ("eval run", api.evaluate),
    "report": ("report run", lambda config: api.republish(config.output)),
    "gate": ("gate run", lambda config: api.gate(config.output)),
}


def save_models(home: Path, text: str) -> None:
    """The taggers find nothing, which leaves the rules."""
    words = transformers.AutoTokenizer.from_pretrained(DetectorSettings().vocabulary)
    shape = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 12}
    config = transformers.BertConfig(vocab_size=len(words), id2label={0: "O", 1: "B-PER"}, **shape)
    (tagger := transformers.BertForTokenClassification(config)).classifier.bias.data[0] = 10
    pieces = transformers.GPT2Tokenizer().train_new_from_iterator(
        [text[:1_000_000]], VOCABULARY, show_progress=False
    )
    causal = transformers.GPT2Config(
        vocab_size=len(pieces), n_layer=1, n_head=1, n_embd=16, bos_token_id=0, eos_token_id=0
    )
    for name, parts in {
        "first": (tagger, words),
        "second": (tagger, words),
        "filler": (transformers.BertForMaskedLM(config), words),
        "model": (transformers.GPT2LMHeadModel(causal), pieces),
    }.items():
        for part in parts:
            part.save_pretrained(home / name)


def by_command_line(command: str) -> str:
    started, arguments = time.perf_counter(), [sys.executable, "-m", "leakgauge", *command.split()]
    done = subprocess.run(
        [sys.executable, "-c", METER, *arguments], capture_output=True, text=True, check=False
    )
    if done.returncode not in ((0, 1, 3) if command.startswith("gate") else (0,)):
        sys.exit(done.stderr)
    return f"{time.perf_counter() - started:.1f} s and {int(done.stdout.split()[-1]) * 1024 / 1e9:.1f} GB"


def by_api(call: Callable[[Config], object]) -> str:
    started = time.perf_counter()
    call(api.load_config("job.yaml"))
    return f"{time.perf_counter() - started:.1f} s"


def main(
    path: Path,
    sizes: Annotated[list[str] | None, typer.Argument(help="Each as RECORDSxCHARACTERS.")] = None,
    in_process: Annotated[bool, typer.Option("--api", help="Call the functions in this process.")] = False,
) -> None:
    text = " ".join(r.text for r in load_corpus(api.load_config("own", [f"data.path={path}"]).data).records)
    with tempfile.TemporaryDirectory() as home:
        save_models(Path(home), text)
        for size in sizes or SIZES:
            records, characters = map(int, size.split("x"))
            with chdir(tempfile.mkdtemp(dir=home)):
                Path("job.yaml").write_text(SETTINGS.format(home=home))
                cuts = (text[at * characters : (at + 1) * characters] for at in range(records))
                with Path("in.csv").open("w", newline="", encoding="utf-8") as file:
                    rows = ((f"u{at // RECORDS_A_SUBJECT}", cut) for at, cut in enumerate(cuts))
                    csv.writer(file).writerows([("user_id", "text"), *rows])
                for name, (command, call) in COMMANDS.items():
                    print(
                        f"{size}, {name}: {by_api(call) if in_process else by_command_line(command)}",
                        flush=True,
                    )


if __name__ == "__main__":
    typer.run(main)
