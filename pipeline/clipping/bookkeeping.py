"""Ghost clipping: one backward pass that keeps each layer's input A and output gradient G."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from leakgauge.pipeline.clipping import layers
from leakgauge.pipeline.clipping.ghost_norms import Explicit, Outer, OuterProducts
from leakgauge.pipeline.clipping.groups import Groups
from leakgauge.pipeline.clipping.interface import Clipper
from leakgauge.pipeline.clipping.packing import PACKED_ATTENTION, Packed
from leakgauge.pipeline.models.head import Head
from leakgauge.pipeline.models.networks import Network, attention
from leakgauge.pipeline.models.tokens import Unit, predicted_tokens
from leakgauge.runtime.hardware import Hardware


class UnsupportedModelError(Exception):
    """The model has a layer that this clipper can't account for."""


@dataclass(frozen=True)
class Call:
    """One use of a layer, a row for each token."""

    layer: nn.Module
    inputs: Tensor
    output_gradients: Tensor


class BookKeeping(Clipper):
    """Only terms that went into a unit's norm are ever added to `.grad`, so nothing can escape clipping."""

    name = "book-keeping"

    def __init__(
        self, network: Network, clip_norm: float | None, hardware: Hardware, isolated: bool = False
    ) -> None:
        super().__init__(network, clip_norm, hardware, isolated)
        self.output_layer = network.get_output_embeddings()
        self.rules: dict[nn.Module, layers.Rule] = {}
        for layer in network.modules():
            if any(parameter.requires_grad for parameter in layer.parameters(recurse=False)):
                if (rule := layers.rule_for(layer)) is None:
                    raise UnsupportedModelError(f"it trains a {type(layer).__name__}")
                self.rules[layer] = rule

    @contextmanager
    def batch(self) -> Iterator[None]:
        self.head = Head(self.output_layer, self.hardware)
        try:
            # One region for all microbatches, so that each weight is cast once.
            with self.hardware.autocast(), attention(self.network, PACKED_ATTENTION) as is_packed:
                if not is_packed:
                    raise UnsupportedModelError("its attention can't be replaced")
                yield
        finally:
            del self.head

    def add(self, microbatch: Sequence[Unit]) -> float | None:
        microbatch = sorted(microbatch, key=predicted_tokens, reverse=True)
        packed = Packed.of(microbatch, self.hardware.device, self.dropout(microbatch))
        token_losses, calls = self._forward_and_backward(packed)
        with torch.no_grad(), torch.autocast(self.hardware.device.type, enabled=False):
            gradients = self._unit_gradients(calls, packed.units)
            # So far each gradient is that of a unit's summed loss. The weights make it the mean.
            weights = 1 / packed.units.lengths
            loss = token_losses @ weights[packed.units.owner]
            if not loss.isfinite():
                return None
            if self.clip_norm is not None:
                squared_norms = torch.stack([g.squared_norms() for g in gradients.values()]).sum(0)
                if not squared_norms.isfinite().all():
                    return None
                weights *= self.clip_factors(squared_norms * weights.square())
            for parameter, gradient in gradients.items():
                assert parameter.grad is not None
                gradient.add_to(parameter.grad, weights, exact=self.clip_norm is not None)
        return loss.item()

    def footprint(self, unit: Unit) -> int:
        return predicted_tokens(unit) * self.token_bytes(self.hardware.dtype.itemsize)

    def _forward_and_backward(self, packed: Packed) -> tuple[Tensor, list[Call]]:
        with self._recording(len(packed.inputs)) as uses:
            hidden = packed.hidden_states(self.network)
        with torch.no_grad():
            head_inputs = hidden.to(self.hardware.dtype)
            losses, errors = self.head.errors(head_inputs, packed.targets)
            hidden_gradients = (errors @ self.head.weight).to(hidden.dtype)
        calls = [Call(self.output_layer, head_inputs, errors)] if self.output_layer in self.rules else []
        if uses:
            # Asking for the outputs' gradients alone spares autograd every weight's.
            with torch.autocast(self.hardware.device.type, enabled=False):
                found = torch.autograd.grad(hidden, [edge for _, _, edge in uses], hidden_gradients)
            calls += [Call(layer, a, g[0]) for (layer, a, _), g in zip(uses, found, strict=True)]
        return losses, calls

    @contextmanager
    def _recording(self, tokens: int) -> Iterator[list[tuple[nn.Module, Tensor, GradientEdge]]]:
        uses = []

        def cast(layer: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
            """Cast ahead of autocast, so that autograd and this clipper keep one copy between them."""
            dtype = layers.input_dtype(layer, self.hardware.dtype)
            return (args[0].to(dtype),) if dtype else args

        def record(layer: nn.Module, args: tuple[Any, ...], output: Tensor) -> None:
            if output.shape[:-1] != (1, tokens):
                raise UnsupportedModelError(f"a {type(layer).__name__} in it does not work token by token")
            uses.append((layer, args[0].detach()[0], get_gradient_edge(output)))

        with ExitStack() as hooks:
            for layer in self.rules:
                hooks.enter_context(layer.register_forward_pre_hook(cast))
                hooks.enter_context(layer.register_forward_hook(record))
            yield uses

    def _unit_gradients(self, calls: list[Call], units: Groups) -> dict[Tensor, OuterProducts | Explicit]:
        matrices: dict[Tensor, list[Outer]] = defaultdict(list)
        vectors: dict[Tensor, Tensor] = {}
        while calls:
            call = calls.pop()  # and let go of what is no longer needed
            for name, term in self.rules[call.layer](call.layer, call.inputs, call.output_gradients).items():
                parameter = getattr(call.layer, name)
                if parameter is None or not parameter.requires_grad:
                    continue
                if isinstance(term, Outer):
                    matrices[parameter].append(Outer(term.left, term.right.to(self.hardware.dtype)))
                else:
                    vectors[parameter] = units.sum(term) + vectors.get(parameter, 0)
        gradients = {parameter: OuterProducts(terms, units) for parameter, terms in matrices.items()}
        return gradients | {parameter: Explicit(by_unit) for parameter, by_unit in vectors.items()}
