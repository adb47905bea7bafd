"""Top-k sampling that does no work for finished rows, and none twice for a shared prompt."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from leakgauge.pipeline.inference.engine import Engine, Prompt

# Dropping rows copies the cache, so wait until this share of them has finished.
FINISHED_SHARE = 1 / 8
TOP_K_BLOCK = 64
ENDED = -1


@torch.inference_mode()
def continue_prompts(
    model: Engine, prompts: Sequence[Prompt], uniforms: np.ndarray, top_k: int, *stops: int
) -> list[list[int]]:
    """A continuation of each prompt, cut before any of the `stops`.

    uniforms[row, t] decides the row's t-th token, so a sample doesn't depend on how rows are batched.
    """
    device, length = model.hardware.device, uniforms.shape[1]
    decoder = model.decoder(prompts, length)
    draws = torch.from_numpy(uniforms).to(device, torch.float32)
    output = torch.full((len(prompts), length + 1), ENDED, device=device)
    endings = torch.tensor(stops, device=device)
    rows = torch.arange(len(prompts), device=device)
    running = torch.ones_like(rows, dtype=torch.bool)

    for place in range(length):
        tokens = draw_from_top_k(decoder.logits, draws[rows, place], top_k)
        running &= ~torch.isin(tokens, endings)
        output[rows, place] = tokens.where(running, ENDED)
        if place == length - 1 or not running.any():
            break
        if (~running).sum() >= FINISHED_SHARE * len(rows):
            kept = running.nonzero()[:, 0]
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
    """`topk`, faster on a vocabulary: the k largest lie in the k blocks with the largest maxima."""
    rows, size = logits.shape
    whole = size - size % TOP_K_BLOCK
    if whole < k * TOP_K_BLOCK:
        return logits.topk(k)
    blocks = logits[:, :whole].unflatten(1, (-1, TOP_K_BLOCK)).amax(-1).topk(k).indices
    inside = blocks[:, :, None] * TOP_K_BLOCK + torch.arange(TOP_K_BLOCK, device=logits.device)
    places = torch.cat(
        [inside.flatten(1), torch.arange(whole, size, device=logits.device).expand(rows, -1)], 1
    )
    values, picked = logits.gather(1, places).topk(k)
    return values, places.gather(1, picked)
