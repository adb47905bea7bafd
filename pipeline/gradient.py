"""The gradient of one logical batch: in pieces that fit in memory, across processes, noised once."""

from collections.abc import Sequence

import torch

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.mechanism import Mechanism
from leakgauge.pipeline.networks import trainable
from leakgauge.pipeline.steps.dropout import unit_bytes
from leakgauge.pipeline.steps.interface import Step
from leakgauge.pipeline.tokens import Unit, predicted_tokens
from leakgauge.runtime import batching, team
from leakgauge.runtime.hardware import is_out_of_memory


class BatchGradient:
    """Every trainable parameter's `.grad` is a view of `flat`."""

    def __init__(self, step: Step, piece_bytes: int | None = None) -> None:
        self.step = step
        parameters = list(trainable(step.network).values())
        sizes = [parameter.numel() for parameter in parameters]
        self.flat = torch.zeros(sum(sizes), device=step.hardware.device)
        for parameter, part in zip(parameters, self.flat.split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        self.piece_bytes = piece_bytes or step.hardware.piece_bytes()

    def compute(self, batch: Sequence[Unit], divisor: int, mechanism: Mechanism | None = None) -> float:
        """Set `.grad` to (Σ clipped gradients + noise) / divisor, and return the summed loss.

        Under DP the divisor is the expected batch size, since the drawn size is itself private.
        An empty batch gives a step of noise alone.
        """
        if mechanism:
            self.step.clip_norm = mechanism.clip_norm
            self.step.automatic = mechanism.plan.clipping == "automatic"
            self.step.secret = mechanism.draw_secret()
        loss = self.add_up(team.my_share(sorted(batch, key=predicted_tokens)))
        if mechanism and team.leads():
            mechanism.add_noise(self.flat)
        team.add_up(self.flat)
        self.flat /= divisor
        if mechanism and mechanism.plan.clipping == "adaptive":
            balance = sum(team.gather(self.step.balance))
            mechanism.clip_norm = team.on_leader(mechanism.next_clip_norm, balance)
        return sum(team.gather(loss))

    def add_up(self, units: Sequence[Unit]) -> float:
        """Set `.grad` to the sum of these units' clipped gradients, in this process alone.

        Out of memory, it starts the same batch again in smaller pieces. Nothing has been drawn or released.
        """
        footprints = [self.step.footprint(unit) for unit in units]
        while True:
            pieces = batching.by_length(footprints, 0 if self.step.isolated else self.piece_bytes)
            self.flat.zero_()
            self.step.balance = 0.0
            try:
                with self.step.batch():
                    return sum(self._add([units[index] for index in piece]) for piece in pieces)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            if len(pieces) == len(units):
                raise LeakgaugeError("One record alone does not fit in memory. Use a smaller model or LoRA.")
            self.piece_bytes = (
                max(len(piece) * footprints[piece[0]] for piece in pieces if len(piece) > 1) // 2
            )

    def _add(self, piece: Sequence[Unit]) -> float:
        if self.step.isolated and self.step.secret:
            torch.manual_seed(int.from_bytes(unit_bytes(self.step.secret, piece[0], 8)))
        loss = self.step.add(piece)
        if loss is not None:
            return loss
        if self.step.clip_norm is None:
            raise LeakgaugeError("The training loss is no longer finite. Lower train.learning_rate.")
        # A unit that is not finite counts as zero, and must not take its neighbours with it.
        return sum(self._add([unit]) for unit in piece) if len(piece) > 1 else 0.0
