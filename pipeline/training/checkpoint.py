"""Weights, optimiser and progress in one safetensors file, so that they can't fall out of step."""

import json
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.training.history import History
from leakgauge.runtime import files


@dataclass(frozen=True)
class Checkpoint:
    """It holds no generator's state: a resumed run draws fresh batches and fresh noise.

    `identity` stands for the plan, the starting weights and the data, which a resumed run must share.
    """

    path: Path
    identity: str
    every_seconds: float
    scratch: Path | None = None
    before_write: Callable[[], None] = lambda: None

    def save(
        self,
        parameters: dict[str, nn.Parameter],
        optimiser: torch.optim.Optimizer,
        history: History,
    ) -> None:
        tensors = {}
        for name, parameter in parameters.items():
            for part, tensor in {"weights": parameter, **optimiser.state[parameter]}.items():
                tensors[f"{name}/{part}"] = tensor.detach().contiguous()
        self.before_write()
        try:
            with files.replacing(self.path, self.scratch) as draft:
                save_file(tensors, draft, {"identity": self.identity, "history": json.dumps(asdict(history))})
        except SafetensorError as error:
            raise LeakgaugeError(f"Cannot write {self.path}: {error}. Free some disk space.") from error

    def attempt(self) -> str:
        """A name for this training. Resuming keeps it; starting again or in a copied folder does not."""
        marker = self.path.with_suffix(".attempt")
        marker.parent.mkdir(parents=True, exist_ok=True)
        if not (self.path.exists() and marker.exists() and marker.stat().st_size):
            marker.write_text(uuid.uuid4().hex)
        return uuid.uuid5(uuid.NAMESPACE_URL, f"{marker.resolve()} {marker.read_text()}").hex

    def end_attempt(self) -> None:
        self.path.with_suffix(".attempt").unlink(missing_ok=True)

    def discard(self) -> None:
        for file in self.path.parent.glob(f"{self.path.stem}.*"):
            file.unlink()

    @torch.no_grad()
    def restore(self, parameters: dict[str, nn.Parameter], optimiser: torch.optim.Optimizer) -> History:
        """Load what was saved, if anything was. Steps under another plan or on other data are refused."""
        if not self.path.exists():
            return History()
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata()
                if metadata["identity"] != self.identity:
                    raise LeakgaugeError(
                        f"{self.path} is from other data or settings, so its steps can't be accounted for. "
                        "Restore them, or delete the file to start again."
                    )
                for key in file.keys():  # noqa: SIM118
                    name, part = key.split("/")
                    parameter = parameters[name]
                    if part == "weights":
                        parameter.copy_(file.get_tensor(key))
                    else:
                        optimiser.state[parameter][part] = file.get_tensor(key).to(
                            parameter.device, copy=True
                        )
        except SafetensorError as error:
            raise LeakgaugeError(f"{self.path} is damaged. Delete it to start this model again.") from error
        return History(**json.loads(metadata["history"]))
