"""Figures for the predicted tokens of windows."""

from collections.abc import Callable, Iterator, Sequence
from itertools import starmap

import numpy as np
import torch
from torch import Tensor

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.inference.engine import Engine
from leakgauge.pipeline.inference.fast_engine import FastEngine
from leakgauge.pipeline.models.windows import Window
from leakgauge.runtime.hardware import to_device

Measure = Callable[[Engine, Tensor, np.ndarray, np.ndarray], Tensor]
"""From some states, and the row and the token of each prediction, in the order of the rows."""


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
    order = rows.argsort(kind="stable")
    measured = measure(model, states[to_device(wanted, states.device)], rows[order], tokens[order])
    figures = measured.cpu().double().numpy()[order.argsort()]
    if not np.isfinite(figures).all():
        raise LeakgaugeError("The model's scores are not finite. Train it again with a lower learning rate.")
    return np.split(figures, np.cumsum(list(map(len, places[:-1]))))


def _losses(model: Engine, states: Tensor, rows: np.ndarray, tokens: np.ndarray) -> Tensor:
    if isinstance(model, FastEngine) and model.head.streams:
        return model.head.losses(states, torch.as_tensor(rows), torch.as_tensor(tokens))
    return torch.cat([-logs[own, wanted] for logs, own, wanted in _blocks(model, states, rows, tokens)])


def _statistics(model: Engine, states: Tensor, rows: np.ndarray, tokens: np.ndarray) -> Tensor:
    return torch.cat(list(starmap(_of_block, _blocks(model, states, rows, tokens))))


def _blocks(
    model: Engine, states: Tensor, rows: np.ndarray, tokens: np.ndarray
) -> Iterator[tuple[Tensor, ...]]:
    """Blocks of log-probabilities, each with the row and the token of the predictions in it."""
    size = model.hardware.softmax_rows
    counts = np.bincount(rows // size).tolist()
    places = (to_device(x, states.device).split(counts) for x in (rows % size, tokens))
    return zip((logits.float().log_softmax(-1) for logits in model.logits(states)), *places, strict=True)


def _of_block(logs: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
    """[tokens, 3]: the loss; the log-probability, standardised by its mean and deviation under the model's
    own distribution (Zhang et al. 2024); and 1 if no token is likelier."""
    own, weighted = logs[rows, tokens], logs.exp().mul_(logs)
    mean = weighted.sum(1)
    deviation = (weighted.mul_(logs).sum(1) - mean.square()).clamp(min=1e-8).sqrt()
    return torch.stack([-own, (own - mean[rows]) / deviation[rows], own >= logs.amax(1)[rows]], 1)
