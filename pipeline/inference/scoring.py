"""Figures for the predicted tokens of windows."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.inference.engine import Engine
from leakgauge.pipeline.models.windows import Window
from leakgauge.runtime.hardware import to_device

Measure = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From a block of log-probabilities, and the row and the token of each prediction in it."""


def batches(model: Engine, windows: Sequence[Window], cached_tokens: int) -> list[list[int]]:
    return model.batches([tuple(window[:-1]) for window in windows], cached_tokens)


def summed_losses(
    model: Engine, windows: Sequence[Window], cached_tokens: int, given: Sequence[int] = ()
) -> np.ndarray:
    """Each window's total loss, leaving out so many predictions at its start as are `given`."""
    totals = np.zeros(len(windows))
    for batch in batches(model, windows, cached_tokens):
        skipped = [given[at] if given else 0 for at in batch]
        totals[batch] = [x.sum() for x in _by_token(_losses, model, [windows[at] for at in batch], skipped)]
    return totals


def token_statistics(model: Engine, windows: Sequence[Window]) -> list[np.ndarray]:
    """Of one of the `batches`."""
    return _by_token(_statistics, model, windows, len(windows) * [0])


@torch.inference_mode()
def _by_token(
    measure: Measure, model: Engine, windows: Sequence[Window], given: Sequence[int]
) -> list[np.ndarray]:
    """Windows that share a state share its softmax."""
    states, places = model.read([tuple(window[:-1]) for window in windows])
    places = [own[start:] for own, start in zip(places, given, strict=True)]
    tokens = np.concatenate([window[start + 1 :] for window, start in zip(windows, given, strict=True)])
    wanted, rows = np.unique(np.concatenate(places), return_inverse=True)
    order, block = rows.argsort(kind="stable"), model.hardware.softmax_rows
    counts = np.bincount(rows // block).tolist()
    blocks = zip(
        model.logits(states[to_device(wanted, states.device)]),
        *(to_device(x[order], states.device).split(counts) for x in (rows % block, tokens)),
        strict=True,
    )
    measured = torch.cat([measure(logits.float().log_softmax(-1), *where) for logits, *where in blocks])
    figures = measured.cpu().double().numpy()[order.argsort()]
    if not np.isfinite(figures).all():
        raise LeakgaugeError("The model's scores are not finite. Train it again with a lower learning rate.")
    return np.split(figures, np.cumsum(list(map(len, places[:-1]))))


def _losses(logs: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
    return -logs[rows, tokens]


def _statistics(logs: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
    """[tokens, 3]: the loss; the log-probability, standardised by its mean and deviation under the model's
    own distribution (Zhang et al. 2024); and 1 if no token is likelier."""
    own, weighted = logs[rows, tokens], logs.exp().mul_(logs)
    mean = weighted.sum(1)
    deviation = (weighted.mul_(logs).sum(1) - mean.square()).clamp(min=1e-8).sqrt()
    return torch.stack([-own, (own - mean[rows]) / deviation[rows], own >= logs.amax(1)[rows]], 1)
