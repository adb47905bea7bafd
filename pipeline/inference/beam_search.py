"""Beam search among the continuations that a small grammar allows."""

from collections.abc import Sequence

import numpy as np
import torch

from leakgauge.pipeline.inference.engine import Engine, Prompt
from leakgauge.pipeline.inference.grammar import Grammar
from leakgauge.pipeline.inference.sampling import largest


@torch.inference_mode()
def search(
    model: Engine, prompts: Sequence[Prompt], grammar: Grammar, width: int, length: int
) -> list[list[tuple[list[int], float]]]:
    """For each prompt, every beam of every length, with the log-probability that it comes and then ends.

    A continuation ends when a token follows that the grammar does not allow.
    """
    device = model.hardware.device
    allowed, states = (torch.from_numpy(x).to(device) for x in (grammar.allowed, grammar.states))
    decoder = model.decoder(prompts, length)
    chances = decoder.logits.float().softmax(-1) * allowed[0]
    beams = torch.zeros(len(prompts), 0, dtype=torch.long, device=device)
    scores = torch.zeros(len(prompts), 1, device=device)
    found: list[list[tuple[list[int], float]]] = [[] for _ in prompts]
    width = min(width, chances.shape[1])

    for _ in range(length):
        best, tokens = largest(chances, width)
        first_rows = torch.arange(len(prompts), device=device)[:, None] * scores.shape[1]
        scores, picked = (scores.view(-1, 1) + best.log()).view(len(prompts), -1).topk(width)
        parents = (first_rows + picked // width).flatten()
        tokens = tokens.reshape(len(prompts), -1).gather(1, picked).flatten()
        beams = torch.cat([beams[parents], tokens[:, None]], 1)
        decoder.keep(parents)
        decoder.feed(tokens)
        chances = decoder.logits.float().softmax(-1) * allowed[states[tokens]]
        ended = scores.flatten() + (1 - chances.sum(1)).clamp(min=1e-7).log()
        for row, (beam, score) in enumerate(zip(beams.tolist(), ended.tolist(), strict=True)):
            if score > -np.inf:
                found[row // width].append((beam, score))
    return found
