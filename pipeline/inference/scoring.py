"""Token losses of windows, and of texts that begin alike."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.inference.engine import Engine
from leakgauge.pipeline.inference.fast_engine import FastEngine
from leakgauge.pipeline.models.windows import Window
from leakgauge.runtime import batching


def token_losses(model: Engine, windows: Sequence[Window], **caching: Any) -> list[np.ndarray]:
    return _by_token(_losses, model, windows, **caching)


def token_statistics(model: Engine, windows: Sequence[Window]) -> list[np.ndarray]:
    return _by_token(_statistics, model, windows)


@torch.inference_mode()
def summed_losses(model: Engine, windows: Sequence[Window]) -> np.ndarray:
    """Each window's total loss. On the fast engine, what all of them begin with goes through it once."""
    totals = np.zeros(len(windows))
    if not isinstance(model, FastEngine):
        for batch in batching.by_length(list(map(len, windows)), model.hardware.batch_tokens):
            totals[batch] = [losses.sum() for losses in token_losses(model, [windows[i] for i in batch])]
        return totals
    columns = zip(*(window[:-1] for window in windows), strict=False)
    shared = max(sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns)), 1)
    # The last shared token predicts the first that differs, so it belongs to the tails.
    head, tails = windows[0][:shared], [window[shared - 1 :] for window in windows]

    prefix = model.new_cache(shared)
    totals += token_losses(model, [head], cache=prefix)[0].sum() if shared > 1 else 0.0
    # A copy of the prefix's cache costs memory too, though far less than a new token does.
    for batch in batching.by_length([len(tail) + shared // 8 for tail in tails], model.hardware.batch_tokens):
        cache = model.new_cache(shared + len(tails[batch[0]]))
        for copy, layer in zip(cache.layers, prefix.layers, strict=True):
            if layer.is_initialized:
                copy.update(*(x.expand(len(batch), -1, -1, -1) for x in (layer.keys, layer.values)))
        totals[batch] += [x.sum() for x in token_losses(model, [tails[i] for i in batch], cache=cache)]
    return totals


@torch.inference_mode()
def _by_token(
    measure: Callable[[Tensor, Tensor], Tensor], model: Engine, windows: Sequence[Window], **caching: Any
) -> list[np.ndarray]:
    """A figure for each predicted token, in one forward pass. A causal model never sees the padding."""
    ids, real = batching.padded(windows, model.hardware.device)
    predicted = real[:, 1:]
    targets = ids[:, 1:][predicted].split(model.hardware.softmax_rows)
    figures = torch.cat(list(map(measure, model.logits(ids[:, :-1], predicted, **caching), targets)))
    if not figures.isfinite().all():
        raise LeakgaugeError("The model's scores are not finite. Train it again with a lower learning rate.")
    return np.split(figures.double().cpu().numpy(), np.cumsum([len(window) - 1 for window in windows[:-1]]))


def _losses(logits: Tensor, targets: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="none")


def _statistics(logits: Tensor, targets: Tensor) -> Tensor:
    """[tokens, 3]: the loss; the log-probability, standardised by its mean and deviation under the model's
    own distribution (Zhang et al. 2024); and 1 if no token is likelier."""
    logs = logits.float().log_softmax(-1)
    own, weighted = logs.gather(1, targets[:, None])[:, 0], logs.exp().mul_(logs)
    mean = weighted.sum(1)
    variance = (weighted.mul_(logs).sum(1) - mean.square()).clamp(min=1e-8)
    return torch.stack([-own, (own - mean) / variance.sqrt(), own >= logs.amax(1)], 1)
