"""What the training loop needs from a way of clipping."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from leakgauge.pipeline.models.networks import Network, text_config
from leakgauge.pipeline.models.windows import Unit, predicted_tokens
from leakgauge.runtime.hardware import Hardware

# Keeps automatic clipping from blowing up a vanishing gradient.
STABILITY = 0.01


class Footprint(NamedTuple):
    """Roughly the bytes of a unit in a microbatch. Padding raises the second part to the largest unit's."""

    packed: int
    padded: int


def finite_loss(loss: Tensor, norms: Tensor) -> float | None:
    """None unless the loss and all the norms are finite. It is a microbatch's one wait for the device."""
    figures = torch.stack([loss.detach(), norms.abs().max()]).tolist()
    return figures[0] if all(map(math.isfinite, figures)) else None


class Clipper(ABC):
    """A unit's loss is the mean loss of its own tokens, so nothing about one unit scales another's.

    `balance` counts ½ for each unit added that was within the clip norm, and −½ for each beyond it.
    Under DP, `secret` keys the dropout masks of the batch. An `isolated` clipper must get one unit at a time.
    """

    name: str

    def __init__(
        self, network: Network, clip_norm: float | None, hardware: Hardware, isolated: bool = False
    ) -> None:
        self.network, self.clip_norm, self.hardware, self.isolated = network, clip_norm, hardware, isolated
        self.automatic = False
        self.balance: Tensor | float = 0.0
        self.secret: bytes | None = None
        config = text_config(network)
        numbers = 48 * config.num_hidden_layers * config.hidden_size + 3 * config.vocab_size
        self.token_bytes = numbers * hardware.dtype.itemsize

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Surrounds the microbatches of one batch. The weights don't change inside it."""
        yield

    @abstractmethod
    def add(self, microbatch: Sequence[Unit]) -> float | None:
        """Add each unit's gradient, clipped if there is a clip norm, to `.grad`, and return the summed loss.

        If any unit's loss or norm is not finite, add nothing and return None.
        """

    @abstractmethod
    def token_losses(self, microbatch: Sequence[Unit]) -> Tensor:
        """Of the trained tokens, perhaps with zeros between. It adds nothing."""

    def footprint(self, unit: Unit) -> Footprint:
        """Its activations, its logits and their gradients."""
        return Footprint(predicted_tokens(unit) * self.token_bytes, 0)

    def clip_factors(self, squared_norms: Tensor) -> Tensor:
        """min(1, C / ‖g‖) (Abadi et al. 2016), or if automatic about C / ‖g‖ (Bu et al. 2023)."""
        assert self.clip_norm is not None
        norms = squared_norms.clamp(min=0).sqrt()
        self.balance += (norms <= self.clip_norm).sum() - len(norms) / 2
        return self.clip_norm / (norms + STABILITY if self.automatic else norms.clamp(min=self.clip_norm))
