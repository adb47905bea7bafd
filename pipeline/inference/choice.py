"""Which engine a model gets: the fastest that gives what the model's own forward pass gives."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from leakgauge.pipeline.inference import scoring
from leakgauge.pipeline.inference.engine import Engine
from leakgauge.pipeline.inference.fast_engine import FastEngine
from leakgauge.pipeline.models import precision, probes
from leakgauge.pipeline.models.networks import Network
from leakgauge.runtime.hardware import Hardware, is_out_of_memory
from leakgauge.runtime.linear import fix_linear_layers

DECODED = 2


def choose_engine(network: Network, hardware: Hardware) -> Engine:
    """It takes the network over: linear layers are cast for good, while norms and residuals stay in fp32."""
    network.to(hardware.device).eval().requires_grad_(False)
    exact = replace(hardware, dtype=torch.float32)
    ids = probes.made_up_tokens(network, probes.beyond_local_attention(network), rows=2)
    with torch.no_grad():
        expected = probes.own_logits(network, ids)[:, -DECODED - 3 :].clone()

    def is_right(model: Engine) -> bool:
        return all(probes.agree(way(model, ids), _ends(model, expected)) for way in (_decoded, _grown))

    if probes.has_plain_head(network):
        fast = FastEngine(network, exact)
        if _holds(lambda: is_right(fast) and _shares_prefixes(fast, ids)):
            fast = fast if hardware == exact else FastEngine(network, hardware)
            with fix_linear_layers(network.base_model, hardware.dtype) as undo:
                if _holds(lambda: _decoded(fast, ids[:, -8:]).isfinite().all()):
                    undo.pop_all()
                    return fast
    caching = _holds(lambda: is_right(Engine(network, exact)))
    model = Engine(network, precision.for_own_forward(hardware, network), caching)
    if not _holds(lambda: _decoded(model, ids[:, -8:]).isfinite().all()):
        model = Engine(network, exact, caching)
    precision.cast_frozen(network, model.hardware.dtype)
    return model


def _decoded(model: Engine, ids: Tensor) -> Tensor:
    """The last logits of two rows, a token at a time, while the rows are copied and swapped."""
    first, _ = rows = _rows(model, ids)
    decoder = model.decoder([tuple(row[:-DECODED]) for row in (*rows, first)], DECODED)
    decoder.keep(torch.tensor([1, 2], device=ids.device))
    for place in range(-DECODED, 0):
        decoder.feed(torch.tensor([row[place] for row in reversed(rows)], device=ids.device))
    return decoder.logits


def _grown(model: Engine, ids: Tensor) -> Tensor:
    """The same, as branches of a tree."""
    rows = _rows(model, ids)
    tree = model.tree([tuple(row[:-DECODED]) for row in rows], 2 * DECODED)
    tree.grow([0, 1], [row[-2] for row in rows])
    return tree.grow([3, 2], [row[-1] for row in reversed(rows)])


def _rows(model: Engine, ids: Tensor) -> list[list[int]]:
    first, second = ids.tolist()
    return [first, second[:-2] if model.pads_prompts else second]


def _ends(model: Engine, logits: Tensor) -> Tensor:
    return torch.stack([logits[1, -3 if model.pads_prompts else -1], logits[0, -1]])


def _shares_prefixes(model: FastEngine, ids: Tensor) -> bool:
    first, second = ids[:, :12].tolist()
    windows = [first, first[:4] + second[4:-1]]
    apart = [losses.sum() for losses in scoring.token_losses(model, windows)]
    return bool((abs(scoring.summed_losses(model, windows) - apart) < 1e-2).all())


@torch.inference_mode()
def _holds(check: Callable[[], object]) -> bool:
    try:
        return bool(check())
    except Exception as error:  # a model that is driven in a way it doesn't expect may raise anything
        if isinstance(error, RuntimeError) and is_out_of_memory(error):
            raise
        return False
