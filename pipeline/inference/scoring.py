"""Token losses of windows, and of texts that begin alike."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.inference.engine import Engine
from leakgauge.pipeline.models.tokens import Window
from leakgauge.runtime import batching


def token_losses(model: Engine, windows: Sequence[Window], cache: Any = None) -> list[np.ndarray]:
    return _by_token(model.head.losses, model, windows, cache)


def token_statistics(model: Engine, windows: Sequence[Window]) -> list[np.ndarray]:
    return _by_token(model.head.statistics, model, windows, None)


@torch.inference_mode()
def _by_token(
    measure: Callable[..., Any], model: Engine, windows: Sequence[Window], cache: Any
) -> list[np.ndarray]:
    """A figure for each predicted token, in one forward pass. Causal attention never sees the padding."""
    ids, real = batching.padded(windows, model.hardware.device)
    predicted = real[:, 1:]
    figures = measure(model.hidden(ids[:, :-1], cache)[predicted], ids[:, 1:][predicted])
    if not figures.isfinite().all():
        raise LeakgaugeError("The model's scores are not finite. Train it again with a lower learning rate.")
    return np.split(figures.double().cpu().numpy(), np.cumsum([len(window) - 1 for window in windows[:-1]]))


@torch.inference_mode()
def summed_losses_sharing_prefix(model: Engine, windows: Sequence[Window]) -> np.ndarray:
    """Each window's total loss. The tokens that all of them begin with go through the model once."""
    columns = zip(*(window[:-1] for window in windows), strict=False)
    shared = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))
    # The last shared token predicts the first that differs, so it belongs to the tails.
    head, tails = windows[0][:shared], [window[shared - 1 :] for window in windows]

    prefix = model.new_cache(shared)
    totals = np.full(len(windows), token_losses(model, [head], prefix)[0].sum() if shared > 1 else 0.0)
    # A copy of the prefix's cache costs memory too, though far less than a new token does.
    for batch in batching.by_length([len(tail) + shared // 8 for tail in tails], model.hardware.batch_tokens):
        cache = model.new_cache(shared + len(tails[batch[0]]))
        for copy, layer in zip(cache.layers, prefix.layers, strict=True):
            if layer.is_initialized:
                copy.update(*(x.expand(len(batch), -1, -1, -1) for x in (layer.keys, layer.values)))
        totals[batch] += [losses.sum() for losses in token_losses(model, [tails[i] for i in batch], cache)]
    return totals
