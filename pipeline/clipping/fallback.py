"""Clippers for any model: its ordinary forward pass on padded rows, in fp32."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from opacus.grad_sample import GradSampleHooks, register_grad_sampler
from opacus.grad_sample.embedding import compute_embedding_grad_sample
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.clipping.dropout import UnitDropout
from leakgauge.pipeline.clipping.interface import Clipper
from leakgauge.pipeline.models.networks import Network, attention, trainable
from leakgauge.pipeline.models.tokens import Unit, predicted_tokens
from leakgauge.runtime import batching


class Autograd(Clipper):
    """No clipping: one ordinary backward pass."""

    name = "autograd"

    def add(self, microbatch: Sequence[Unit]) -> float | None:
        loss = summed_loss(self.network, microbatch)
        if not loss.isfinite():
            return None
        loss.backward()
        return loss.item()

    def footprint(self, unit: Unit) -> int:
        return predicted_tokens(unit) * self.token_bytes(4)


class PerExample(Clipper):
    """Opacus's per-example gradients. A unit's windows are rows of their own, summed before clipping."""

    name = "Opacus"

    @contextmanager
    def batch(self) -> Iterator[None]:
        hooks = GradSampleHooks(self.network, loss_reduction="sum", strict=False)
        try:
            # A fused kernel would draw its own dropout masks.
            with (
                warnings.catch_warnings(),
                attention(self.network, "eager") if self.drops_out else nullcontext(),
            ):
                warnings.filterwarnings("ignore", "Full backward hook")  # token ids have no gradient
                yield
        finally:
            hooks.cleanup()

    def add(self, microbatch: Sequence[Unit]) -> float | None:
        parameters = trainable(self.network)
        loss = summed_loss(self.network, microbatch, self.dropout(microbatch))
        # Not backward(), which would add the unclipped gradient to `.grad`.
        torch.autograd.grad(loss, list(parameters.values()))
        owners = torch.tensor(
            [index for index, unit in enumerate(microbatch) for _ in unit], device=loss.device
        )
        gradients = [_take_by_unit(name, p, owners, len(microbatch)) for name, p in parameters.items()]
        squared_norms = torch.stack([g.square().sum(1) for g in gradients]).sum(0)
        if not (squared_norms.isfinite().all() and loss.isfinite()):
            return None
        factors = self.clip_factors(squared_norms)
        for parameter, gradient in zip(parameters.values(), gradients, strict=True):
            assert parameter.grad is not None
            parameter.grad.view(-1).addmv_(gradient.T, factors)
        return loss.item()

    def footprint(self, unit: Unit) -> int:
        weights = sum(parameter.nbytes for parameter in trainable(self.network).values())
        return predicted_tokens(unit) * self.token_bytes(4) + len(unit) * weights


def summed_loss(network: Network, microbatch: Sequence[Unit], dropout: UnitDropout | None = None) -> Tensor:
    """The sum over units of each one's mean token loss. The model's own `loss` would mix their lengths."""
    ids, real = batching.padded([window for unit in microbatch for window in unit], network.device)
    inputs = ids[:, :-1]
    # Opacus needs a row of positions for each row of tokens, not one row broadcast.
    positions = torch.arange(inputs.shape[1], device=ids.device).expand_as(inputs)
    if dropout:
        dropout.token_keys = torch.zeros_like(inputs, dtype=torch.int32).masked_scatter(
            real[:, 1:], dropout.token_keys
        )
    with dropout or nullcontext():
        logits = network(input_ids=inputs, position_ids=positions, use_cache=False).logits
    targets = ids[:, 1:].masked_fill(~real[:, 1:], -100)
    losses = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    lengths = torch.tensor([predicted_tokens(unit) for unit in microbatch for _ in unit], device=ids.device)
    return (losses.view_as(targets).sum(1) / lengths).sum()


def _take_by_unit(name: str, parameter: nn.Parameter, owners: Tensor, units: int) -> Tensor:
    by_row = getattr(parameter, "grad_sample", None)
    if by_row is None or len(by_row) != len(owners):
        raise LeakgaugeError(f"{name} has no per-example gradient, so this model can't be trained with DP.")
    parameter.grad_sample = None  # type: ignore[attr-defined]
    by_row = by_row.reshape(len(owners), -1)
    if len(owners) == units:
        return by_row
    return by_row.new_zeros(units, by_row.shape[1]).index_add_(0, owners, by_row)


@register_grad_sampler(Conv1D)
def _conv1d_gradients(layer: Conv1D, activations: list[Tensor], backprops: Tensor) -> dict[Tensor, Tensor]:
    """Opacus has no rule for GPT-2's linear layer, and its general method runs the layer a second time."""
    gradients = {layer.weight: activations[0].mT @ backprops, layer.bias: backprops.sum(1)}
    return {parameter: gradient for parameter, gradient in gradients.items() if parameter.requires_grad}


@register_grad_sampler(nn.Embedding)
def _embedding_gradients(
    layer: nn.Embedding, activations: list[Tensor], backprops: Tensor
) -> dict[Tensor, Tensor]:
    """Opacus's own rule would train the padding row, which autograd leaves alone."""
    gradients = compute_embedding_grad_sample(layer, activations, backprops)
    if layer.padding_idx is not None:
        gradients[layer.weight][:, layer.padding_idx] = 0
    return gradients
