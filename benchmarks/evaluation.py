"""The processor time and peak memory of `eval`, with default settings, against another checkout's.

    git worktree add ../released 386e11e
    python benchmarks/evaluation.py ../released

The model is a two-layer chat model with SmolLM2's vocabulary, which plain transformers tunes on 60 chats.
The last line is one JSON object of ratios.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Annotated, NamedTuple

import torch
import transformers
import typer

from leakgauge.configs.schema import CHAT_MODEL
from leakgauge.data import chats, demo_chats
from leakgauge.data.records import Record

CHATS, PUBLIC_CHATS, BATCH = 60, 240, 8
ROLES = {chats.SYSTEM: "system", chats.USER: "user", chats.ASSISTANT: "assistant"}
SETTINGS = (
    "own data.path=train.jsonl external.heldout=heldout.jsonl model.name=base external.checkpoint=tuned"
)


class Cost(NamedTuple):
    processor_seconds: float
    peak_gb: float


def messages(record: Record) -> list[dict[str, str]]:
    return [{"role": ROLES[field.marker], "content": field.text} for field in chats.fields(record.text)]


def prepare(home: Path, seed: int) -> None:
    """Write the two files, with no spans, and the two models."""
    records = demo_chats.generate(2 * CHATS + PUBLIC_CHATS, seed)
    train, heldout, public = records[:CHATS], records[-CHATS:], records[CHATS + 3 : -CHATS - 3]
    for name, part in (("train", train), ("heldout", heldout)):
        rows = (json.dumps({"user_id": record.subject, "messages": messages(record)}) for record in part)
        (home / f"{name}.jsonl").write_text("\n".join(rows), "utf-8")
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_MODEL)
    torch.manual_seed(seed)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), tie_word_embeddings=True, **shape)
    optimiser = torch.optim.AdamW((model := transformers.LlamaForCausalLM(config)).parameters(), 1e-2)
    for name, part in (("base", 2 * public), ("tuned", 8 * train)):
        shuffled = Random(seed).sample(list(map(messages, part)), len(part))
        for at in range(0, len(part), BATCH):
            batch = tokenizer.apply_chat_template(
                shuffled[at : at + BATCH], padding=True, return_tensors="pt"
            )
            labels = batch["input_ids"].where(batch["attention_mask"].bool(), -100)
            model(**batch, labels=labels).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        for each in (model, tokenizer):
            each.save_pretrained(home / name)


def cost_of(checkout: Path, home: Path) -> Cost:
    """From a cold start: no run folder, and no cache of earlier runs."""
    with tempfile.TemporaryDirectory() as fresh:
        places = {
            "PYTHONPATH": str(checkout.resolve() / "src"),
            "XDG_STATE_HOME": fresh,
            "LEAKGAUGE_CACHE": f"{fresh}/cache",
        }
        command = [sys.executable, "-m", "leakgauge", "eval", *SETTINGS.split(), f"output={fresh}/run"]
        process = subprocess.Popen(command, cwd=home, env=os.environ | places, stdout=sys.stderr)
        _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"eval failed in {checkout}")
    return Cost(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)


def main(other: Annotated[Path, typer.Argument(help="The checkout to race.")], seed: int = 0) -> None:
    with tempfile.TemporaryDirectory() as home:
        prepare(Path(home), seed)
        ours, theirs = (cost_of(checkout, Path(home)) for checkout in (Path(__file__).parents[1], other))
    for name, cost in (("this checkout", ours), (str(other), theirs)):
        print(f"{name}: {cost.processor_seconds:,.0f} s of processor time, {cost.peak_gb:.1f} GB")
    print(json.dumps({name: round(a / b, 3) for name, a, b in zip(Cost._fields, ours, theirs, strict=True)}))


if __name__ == "__main__":
    typer.run(main)
