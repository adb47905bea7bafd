"""GPT-2 small with random weights, and random tokens in records of ECHR's lengths. Nothing is downloaded."""

from typing import Any

import numpy as np
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from leakgauge.pipeline.models.loading import fuse_activations
from leakgauge.pipeline.models.windows import Window

BATCH = 64
MEAN_TOKENS = 88
VOCABULARY = 50_257
CACHED_TOKENS = 2**16
STOP = VOCABULARY - 1


def gpt2(attention: str = "sdpa") -> Any:
    """Every contender gets the same model: no dropout, and leakgauge's fused GELU."""
    torch.manual_seed(0)
    config = GPT2Config(
        attn_implementation=attention,
        attn_pdrop=0.0,
        embd_pdrop=0.0,
        resid_pdrop=0.0,
    )
    return fuse_activations(GPT2LMHeadModel(config))


def records(count: int, seed: int) -> list[Window]:
    random, spread = np.random.default_rng(seed), 0.75
    lengths = random.lognormal(np.log(MEAN_TOKENS) - spread**2 / 2, spread, count).clip(4, 1000)
    return [random.integers(STOP, size=round(length) + 1).tolist() for length in lengths]


def variants(candidates: int, place: float, seed: int) -> list[Window]:
    """A record of the mean length, with a different three-token name at `place` (0 to 1) in each copy."""
    random = np.random.default_rng(seed)
    record, at = random.integers(STOP, size=MEAN_TOKENS - 2).tolist(), round(place * (MEAN_TOKENS - 2))
    return [
        [*record[:at], *name, *record[at:]] for name in random.integers(STOP, size=(candidates, 3)).tolist()
    ]
