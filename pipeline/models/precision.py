"""Whether a model can bear bf16. Some can't: Pythia's attention inputs are too large for its eight bits."""

from dataclasses import replace

import torch

from leakgauge.pipeline.models.head import Head
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.runtime.hardware import Hardware

# No corpus text: the precision must not depend on private data.
PROBE = (
    "On a wet morning in March the committee met again to hear the tenant's complaint. She explained that "
    "the roof had leaked for two winters, that nobody had answered her letters, and that she wanted 300 "
    "pounds back. The chairman thanked her and promised a decision within a month."
)
# In nats a token, root mean square. GPT-2 and SmolLM2 lie well below it, and pythia-70m far above.
MAX_ERROR = 0.1


@torch.no_grad()
def bearable(hardware: Hardware, network: Network, encoder: Encoder) -> Hardware:
    """`hardware`, or the same in fp32 if its precision distorts this model's losses."""
    exact = replace(hardware, dtype=torch.float32)
    network.to(hardware.device)
    ids = torch.tensor(encoder.units([PROBE])[0][0], device=hardware.device)

    def losses(on: Hardware) -> torch.Tensor:
        with on.autocast():
            hidden = network.base_model(ids[None, :-1])[0][0]
        return Head(network.get_output_embeddings(), on).losses(hidden, ids[1:])

    return hardware if (losses(hardware) - losses(exact)).square().mean().sqrt() <= MAX_ERROR else exact
