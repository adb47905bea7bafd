"""A network made ready for inference."""

import inspect
from typing import Any

from torch import Tensor

from leakgauge.pipeline.inference.kv_cache import make_cache
from leakgauge.pipeline.models.head import Head
from leakgauge.pipeline.models.networks import Network
from leakgauge.runtime.hardware import Hardware
from leakgauge.runtime.linear import fix_linear_layers


class Engine:
    """It takes the network over: linear layers are cast for good, while norms and residuals stay in fp32."""

    def __init__(self, network: Network, hardware: Hardware) -> None:
        network.to(hardware.device).eval().requires_grad_(False)
        self.hardware, self.config = hardware, network.config
        self.head = Head(network.get_output_embeddings(), hardware)
        self.body = network.base_model
        fix_linear_layers(self.body, hardware.dtype)
        # transformers renamed this argument within the range of versions that leakgauge accepts.
        renamed = "cache" in inspect.signature(self.body.forward).parameters
        self._cache_argument = "cache" if renamed else "past_key_values"

    def new_cache(self, capacity: int) -> Any:
        return make_cache(self.config.num_hidden_layers, capacity)

    def hidden(self, ids: Tensor, cache: Any = None, **arguments: Tensor) -> Tensor:
        with self.hardware.autocast():
            caching = {self._cache_argument: cache, "use_cache": cache is not None}
            return self.body(input_ids=ids, **caching, **arguments)[0]
