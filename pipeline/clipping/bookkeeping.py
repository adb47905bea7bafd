"""Ghost clipping: one backward pass that keeps each layer's input A and output gradient G."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from leakgauge.pipeline.clipping import layers
from leakgauge.pipeline.clipping.dropout import UnitDropout
from leakgauge.pipeline.clipping.ghost_norms import Explicit, Outer, OuterProducts, is_long
from leakgauge.pipeline.clipping.groups import Groups
from leakgauge.pipeline.clipping.interface import Clipper, Footprint, finite_loss
from leakgauge.pipeline.clipping.packing import PACKED_ATTENTION, Packed
from leakgauge.pipeline.models import probes
from leakgauge.pipeline.models.head import Head
from leakgauge.pipeline.models.networks import (
    Network,
    evaluating,
    has_dropout,
    set_attention,
    text_config,
    trainable,
)
from leakgauge.pipeline.models.windows import Unit, predicted_tokens, trained_tokens
from leakgauge.runtime.hardware import Hardware, to_device

# For each pair of tokens: in a unit's Gram matrices and their products, and in one head's attention.
GRAM_BYTES, ATTENTION_BYTES = 16, 8


class UnsupportedModelError(Exception):
    """The model has a layer that this clipper can't account for."""


@dataclass(frozen=True)
class Call:
    """One use of a layer, with the tokens on the first axis."""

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
        self.drops_out = network.training and has_dropout(network)
        if self.output_layer not in self.rules:
            self.head = Head.of_frozen(network, hardware)
        self.token_axes = _token_axes(network, self.rules)
        self._matrices = Counter(x.numel() for x in trainable(network).values() if x.ndim == 2)
        self._looks_up = network.get_input_embeddings() in self.rules
        config = text_config(network)
        heads = config.num_hidden_layers * getattr(config, "num_attention_heads", 0)
        self._attention_bytes = self.drops_out * heads * ATTENTION_BYTES

    @contextmanager
    def batch(self) -> Iterator[None]:
        if self.output_layer in self.rules:
            self.head = Head(self.output_layer, self.hardware)
        # One region for all microbatches, so that each weight is cast once.
        with self.hardware.autocast(), ExitStack() as undo:
            if not set_attention(self.network, PACKED_ATTENTION, undo):
                raise UnsupportedModelError("its attention can't be replaced")
            yield

    def add(self, microbatch: Sequence[Unit]) -> float | None:
        microbatch = sorted(microbatch, key=predicted_tokens, reverse=True)
        device, keyed = self.hardware.device, self.drops_out and not self.isolated
        dropout = UnitDropout(self.secret, microbatch, device) if self.secret and keyed else None
        packed = Packed.of(microbatch, self.hardware, dropout)
        token_losses, calls = self._forward_and_backward(packed)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            gradients = self._unit_gradients(calls, packed.units)
            # So far each gradient is that of a unit's summed loss. The weights make it the mean.
            weights = 1 / to_device(list(map(trained_tokens, microbatch)), device)
            summed = token_losses @ weights[packed.units.owner[packed.trained]]
            squared_norms = torch.zeros_like(weights)
            if self.clip_norm is not None:
                by_parameter = torch.stack([gradient.squared_norms() for gradient in gradients.values()])
                squared_norms = by_parameter.sum(0).float() * weights.square()
            if (loss := finite_loss(summed, squared_norms)) is None:
                return None
            if self.clip_norm is not None:
                weights *= self.clip_factors(squared_norms)
            weights = _rounded_down(weights, self.hardware.dtype)
            for parameter, gradient in gradients.items():
                assert parameter.grad is not None
                gradient.add_to(parameter.grad, weights, exact=self.clip_norm is not None)
        return loss

    def token_losses(self, microbatch: Sequence[Unit]) -> Tensor:
        packed = Packed.of(microbatch, self.hardware, None)
        return self.head.errors(packed.hidden_states(self.network)[packed.trained], packed.targets)[0]

    def footprint(self, unit: Unit) -> Footprint:
        """Also the unit's own gradients or Gram matrices, and with dropout its attention's weights."""
        tokens, widest = predicted_tokens(unit), max(map(len, unit))
        packed, attention = super().footprint(unit).packed, self._attention_bytes * len(unit) * widest**2
        if self.clip_norm is None:
            return Footprint(packed, attention)
        explicit = sum(size * count for size, count in self._matrices.items() if is_long(tokens, size))
        has_grams = self._looks_up or not is_long(tokens, max(self._matrices, default=0))
        return Footprint(packed + 4 * explicit + has_grams * GRAM_BYTES * tokens**2, attention)

    def _forward_and_backward(self, packed: Packed) -> tuple[Tensor, list[Call]]:
        with self._recording(len(packed.inputs)) as uses:
            hidden = packed.hidden_states(self.network)
        with torch.no_grad():
            head_inputs = hidden.to(self.hardware.dtype)
            losses, errors = self.head.errors(head_inputs[packed.trained], packed.targets)
            hidden_gradients = packed.spread((errors @ self.head.weight).to(hidden.dtype))
        calls = []
        if self.output_layer in self.rules:
            calls.append(Call(self.output_layer, head_inputs, packed.spread(errors)))
        if uses:
            # Asking for the outputs' gradients alone spares autograd every weight's.
            with torch.autocast(self.hardware.device.type, enabled=False):
                found = torch.autograd.grad(hidden, [edge for _, _, edge in uses], hidden_gradients)
            pairs = zip(uses, found, strict=True)
            calls += [Call(layer, a, self._by_token(layer, g)) for (layer, a, _), g in pairs]
        return losses, calls

    @contextmanager
    def _recording(self, tokens: int) -> Iterator[list[tuple[nn.Module, Tensor, GradientEdge]]]:
        uses = []

        def cast(layer: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
            """Cast ahead of autocast, so that autograd and this clipper keep one copy between them."""
            dtype = layers.input_dtype(layer, self.hardware.dtype)
            return (args[0].to(dtype),) if dtype else args

        def record(layer: nn.Module, args: tuple[Any, ...], output: Tensor) -> None:
            if layer not in self.token_axes or output.shape[self.token_axes[layer]] != tokens:
                raise UnsupportedModelError(f"a {type(layer).__name__} in it does not work token by token")
            uses.append((layer, self._by_token(layer, args[0].detach()), get_gradient_edge(output)))

        with ExitStack() as hooks:
            for layer in self.rules:
                hooks.enter_context(layer.register_forward_pre_hook(cast))
                hooks.enter_context(layer.register_forward_hook(record))
            yield uses

    def _by_token(self, layer: nn.Module, values: Tensor) -> Tensor:
        """Without the axis of the one packed row."""
        axis = self.token_axes[layer]
        return values[0].movedim(axis - 1, 0) if axis else values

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
                    if term.right.ndim != 2:
                        raise UnsupportedModelError(f"a {type(call.layer).__name__} in it works head by head")
                    matrices[parameter].append(Outer(term.left, term.right.to(self.hardware.dtype)))
                else:
                    by_unit = units.sum(term if term.ndim == 2 else term.float().sum(1))
                    vectors[parameter] = vectors[parameter] + by_unit if parameter in vectors else by_unit
        gradients = {parameter: OuterProducts(terms, units) for parameter, terms in matrices.items()}
        return gradients | {parameter: Explicit(by_unit) for parameter, by_unit in vectors.items()}


def _rounded_down(weights: Tensor, dtype: torch.dtype) -> Tensor:
    """So that scaling a unit's terms takes no wider precision, and never clips it too little."""
    return (weights * (1 - torch.finfo(dtype).eps / 2)).to(dtype).float()


@torch.no_grad()
def _token_axes(network: Network, watched: Iterable[nn.Module]) -> dict[nn.Module, int]:
    """The one axis of each layer's output that grows with the text. A norm of each head may have it third."""
    shapes = defaultdict(list)
    with ExitStack() as hooks, evaluating(network):
        for layer in watched:
            hooks.enter_context(layer.register_forward_hook(lambda own, _, x: shapes[own].append(x.shape)))
        for length in (2, 3):
            network.base_model(input_ids=probes.made_up_tokens(network, length), use_cache=False)
    grown = {
        layer: [axis for axis, sizes in enumerate(zip(seen[0], seen[-1], strict=False)) if sizes == (2, 3)]
        for layer, seen in shapes.items()
    }
    return {layer: axes[0] for layer, axes in grown.items() if len(axes) == 1}
