"""The model that fine-tuning starts from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from leakgauge.configs import schema
from leakgauge.data.run_folder import fingerprint
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.models import adapters, frozen, loading, memory, precision, sharding
from leakgauge.pipeline.models.networks import Network, resize_vocabulary
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.runtime import distributed, pretrained
from leakgauge.runtime.hardware import Hardware

# Frozen weights that would take more of a GPU than this are sharded, if there are several processes.
MAX_SHARE_OF_A_GPU = 0.7
HOST = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class BaseLM:
    """Only its skeleton is kept. Each way of loading it gives a copy that the caller may change."""

    settings: schema.ModelSettings
    seed: int
    machine: Hardware
    compute: schema.ComputeSettings
    other_tokens: tuple[Any, int] | None = None
    """The tokenizer and the number of embeddings of a model that someone else tuned from it."""
    _probed: list[Network] = field(default_factory=list, init=False, repr=False)
    """The frozen copy that chose the precision, until someone wants one."""

    def load(self) -> Network:
        """In fp32 on the host, to train all its weights."""
        self._probed.clear()
        if shape := self.settings.random:
            return loading.random_gpt2(self.tokenizer, **shape.model_dump(), seed=self.seed)
        network = loading.load_network(self.settings.name)
        if self.other_tokens:
            resize_vocabulary(network, self.other_tokens[1])
        return network

    def load_frozen(self, device: torch.device | None = None) -> Network:
        """As `model.frozen_weights` says, straight onto the machine's device."""
        if self._probed:
            return self._probed.pop()
        if self.settings.random or self.other_tokens:
            return self.load()
        return loading.load_frozen(
            self.settings.name, self.settings.frozen_weights, device or self.machine.device
        )

    def load_as_stored(self) -> Network:
        """On the host, to be changed and saved. A small model is in fp32."""
        if self.settings.random:
            return self.load()
        setting: frozen.Setting = "fp32" if self.settings.frozen_weights == "fp32" else "auto"
        return loading.load_network(self.settings.name, frozen.held_dtype(setting, self.skeleton))

    def for_training(self, lora: tuple[Any, ...] | None, seed: int) -> tuple[Network, Any]:
        """The network, and under LoRA also peft's model that wraps it."""
        _ = self.hardware  # first, so that the copy that it probes is the one that is trained
        if not lora:
            if self.compute.shard and distributed.size() > 1:
                raise LeakgaugeError("compute.shard is for frozen weights. Set train.lora.rank too.")
            return self.load(), None
        network = self.load_frozen(HOST if self.is_sharded else None)
        adapted = adapters.attach(network, *lora, seed=seed)
        return sharding.shard(network, self.machine.device) if self.is_sharded else network, adapted

    def reading(self, tokenizer: Any, size: int) -> "BaseLM":
        return replace(self, other_tokens=(tokenizer, size))

    @cached_property
    def tokenizer(self) -> Any:
        return self.other_tokens[0] if self.other_tokens else pretrained.load_tokenizer(self.settings.name)

    @cached_property
    def skeleton(self) -> Network:
        """Its layers and their shapes. No weights are downloaded for it."""
        if not self.settings.random:
            return loading.load_skeleton(self.settings.name)
        with torch.device("meta"):
            return self.load()

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.of(self.tokenizer, self.skeleton.config)

    @cached_property
    def weights_on_disk(self) -> str:
        """Their digest, however they are held."""
        if self.settings.random or self.other_tokens:
            return pretrained.weights_digest(self.load())
        return loading.weights_on_disk(self.settings.name)

    @property
    def weights(self) -> str:
        """In 4 bits it is another model. In bf16 it is the same, as a GPU's products would round it."""
        if self.settings.frozen_weights != "4bit":
            return self.weights_on_disk
        return pretrained.bytes_digest(f"{self.weights_on_disk} in NF4".encode())

    @cached_property
    def identity(self) -> str:
        """A fingerprint of its weights and its vocabulary."""
        return fingerprint(self.weights, sorted(self.tokenizer.get_vocab().items()))

    @property
    def is_from_the_hub(self) -> bool:
        """A local folder may hold a model that has learnt private text."""
        return not self.settings.random and bool(pretrained.cached_commit(self.settings.name))

    @property
    def body(self) -> int:
        """Its layers times its width, which is about what an adapter's size goes by."""
        config = self.skeleton.config.get_text_config()
        return getattr(config, "num_hidden_layers", 1) * getattr(config, "hidden_size", 1)

    @cached_property
    def is_sharded(self) -> bool:
        """Whether the processes each hold a part of its frozen weights in training."""
        if distributed.size() == 1 or self.settings.frozen_weights == "4bit":
            return False
        held = sum(memory.Weights.held(self.skeleton, self.settings.frozen_weights))
        is_too_large = self.machine.on_gpu and held > MAX_SHARE_OF_A_GPU * self.machine.total_bytes()
        return any(distributed.gather(is_too_large)) if self.compute.shard is None else self.compute.shard

    @cached_property
    def hardware(self) -> Hardware:
        """The machine as this model uses it: in fp32 if bf16 would distort it."""
        if self.compute.precision != "auto" or self.machine.dtype == torch.float32:
            return self.machine
        if self.is_sharded:
            network = sharding.shard(self.load_frozen(HOST).requires_grad_(False), self.machine.device)
        else:
            self._probed.append(network := self.load_frozen())
        safe = precision.safe_precision(self.machine, network, self.encoder)
        return replace(self.machine, dtype=distributed.gather(safe.dtype)[0])

    def require_loadable(self) -> None:
        _ = self.weights, self.encoder

    def __str__(self) -> str:
        return schema.RANDOM_GPT2 if self.settings.random else self.settings.name
