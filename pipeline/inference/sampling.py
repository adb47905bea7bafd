"""Top-k sampling that does no work for finished rows, and none twice for a shared prompt."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from leakgauge.pipeline.inference.engine import Engine
from leakgauge.pipeline.inference.trie import Row
from leakgauge.runtime.hardware import to_device

# Dropping rows copies the cache, so wait until this share of them has finished.
FINISHED_SHARE = 1 / 8
# Looking for finished rows means waiting for the device.
GPU_TOKENS_A_WAIT = 16
ENDED = -1


@torch.inference_mode()
def continue_prompts(
    model: Engine, prompts: Sequence[Row], uniforms: np.ndarray, top_k: int, *stops: int
) -> list[list[int]]:
    """A continuation of each prompt, cut before any of the `stops`.

    uniforms[row, t] decides the row's t-th token, so a sample doesn't depend on how rows are batched.
    """
    device, block, length = model.hardware.device, model.hardware.head_rows, uniforms.shape[1]
    decoder = model.decoder(prompts, length)
    draws = to_device(uniforms.astype(np.float32), device)
    output = torch.full((len(prompts), length + 1), ENDED, device=device)
    endings = to_device(stops, device)
    rows = torch.arange(len(prompts), device=device)
    running = torch.ones_like(rows, dtype=torch.bool)

    for place in range(length):
        blocks = model.logits(decoder.states, block), draws[rows, place].split(block)
        tokens = torch.cat([draw_from_top_k(*each, top_k) for each in zip(*blocks, strict=True)])
        running &= (tokens[:, None] != endings).all(1)
        output[rows, place] = tokens.where(running, ENDED)
        if place == length - 1:
            break
        if not model.hardware.on_gpu or (place + 1) % GPU_TOKENS_A_WAIT == 0:
            if not len(kept := running.nonzero()[:, 0]):
                break
            if len(kept) <= (1 - FINISHED_SHARE) * len(rows):
                decoder.keep(kept)
                rows, tokens, running = rows[kept], tokens[kept], running[kept]
        decoder.feed(tokens)
    return [row[: row.index(ENDED)] for row in output.tolist()]


def draw_from_top_k(logits: Tensor, uniforms: Tensor, k: int) -> Tensor:
    """Invert the distribution function of the softmax over each row's k largest logits."""
    values, tokens = largest(logits, min(k, logits.shape[1]))
    passed = (values.float().softmax(-1).cumsum(-1)[:, :-1] <= uniforms[:, None]).sum(-1, keepdim=True)
    return tokens.gather(1, passed)[:, 0]


def largest(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, faster on a vocabulary: folded into a grid, the k largest lie in the k columns with the largest
    maxima. The two choices are then each among about √(k × size)."""
    rows, size = logits.shape
    if (height := math.isqrt(size // k)) < 2:
        return logits.topk(k)
    width, places = size // height, torch.arange(size, device=logits.device)
    grid = logits[:, : height * width].unflatten(1, (height, width))
    columns = grid.amax(1).topk(k, sorted=False).indices
    inside = columns[:, None] + places[: height * width : width, None]
    places = torch.cat([inside.flatten(1), places[height * width :].expand(rows, -1)], 1)
    values, picked = logits.gather(1, places).topk(k)
    return values, places.gather(1, picked)
