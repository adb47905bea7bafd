"""The canaries of the one-run audit (Steinke et al. 2023). A fair coin decides whether each is trained on."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from leakgauge.pipeline.models.networks import Network, evaluating, resize_vocabulary
from leakgauge.pipeline.models.windows import Unit
from leakgauge.pipeline.training.history import AuditCanaries

ORDINARY_TOKENS = 6
ROWS_A_PASS = 64


@contextmanager
def planted(network: Network, count: int, seed: int) -> Iterator[tuple[list[Unit], AuditCanaries]]:
    """A record for each canary, empty if its coin left it out. On leaving, the coins have their gains.

    Where embeddings are trained, a canary is a prefix and then a secret, both tokens new to the vocabulary
    (Panda et al. 2025): its gradient then lies in a row that nothing else needs. The new rows go again before
    the model is saved. Otherwise it is a run of random ordinary tokens.
    """
    random, known = np.random.default_rng([seed, count]), network.get_input_embeddings().num_embeddings
    coins = AuditCanaries((random.random(count) < 0.5).tolist())
    new_tokens = network.get_input_embeddings().weight.requires_grad
    if new_tokens:
        resize_vocabulary(network, known + 1 + count)
        windows = [[known, known + 1 + canary] for canary in range(count)]
    else:
        windows = random.integers(known, size=(count, ORDINARY_TOKENS)).tolist()
    before = window_losses(network, windows)
    yield [[window] if inside else [] for window, inside in zip(windows, coins.included, strict=True)], coins
    coins.gains.extend((before - window_losses(network, windows)).tolist())
    if new_tokens:
        resize_vocabulary(network, known)


@torch.no_grad()
def window_losses(network: Network, windows: list[list[int]]) -> np.ndarray:
    """The summed loss of each of some windows of one length, by the model's own forward pass."""

    def summed(ids: torch.Tensor) -> torch.Tensor:
        logits = network(input_ids=ids[:, :-1], use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits.mT, ids[:, 1:], reduction="none").sum(1).cpu()

    batches = torch.tensor(windows, device=network.device).split(ROWS_A_PASS)
    with evaluating(network):
        return torch.cat(list(map(summed, batches))).numpy()
