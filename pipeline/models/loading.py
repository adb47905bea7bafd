"""Loading and saving causal language models."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel
from transformers.activations import NewGELUActivation

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.models import probes
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.runtime import hardware, pretrained

ADAPTER_FOLDER, ADAPTER_WEIGHTS = "adapter", "adapter_model.safetensors"


@dataclass(frozen=True)
class Adapter:
    """A copy of a peft model's adapters, which outlives their merging."""

    config: Any
    weights: dict[str, Tensor]

    @classmethod
    def of(cls, adapted: Any) -> "Adapter":
        from peft import get_peft_model_state_dict

        weights = get_peft_model_state_dict(adapted, save_embedding_layers=False)
        config = copy.copy(adapted.active_peft_config)
        config.task_type, config.inference_mode = "CAUSAL_LM", True
        if Path(config.base_model_name_or_path or ".").exists():  # a local path may say too much
            config.base_model_name_or_path = None
        return cls(config, {name: weight.detach().cpu().clone() for name, weight in weights.items()})

    def save(self, folder: Path) -> None:
        self.config.save_pretrained(folder)
        save_file(self.weights, folder / ADAPTER_WEIGHTS, {"format": "pt"})


def load_network(name: str) -> Network:
    network = pretrained.load_model(AutoModelForCausalLM, name)
    if getattr(network.config, "rescale_every", 0):
        network.config.rescale_every = 0  # for fp16's sake, RWKV would rewrite its weights as it runs
    if not probes.is_causal(network):
        raise LeakgaugeError(f"The model {name} looks ahead in its text. Name a causal language model.")
    return fuse_activations(network)


def random_gpt2(tokenizer: Any, layers: int, heads: int, head_width: int, seed: int) -> Network:
    config = GPT2Config(
        vocab_size=len(tokenizer),
        n_layer=layers,
        n_head=heads,
        n_embd=heads * head_width,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(seed)
    return fuse_activations(GPT2LMHeadModel(config).eval())


class TanhGelu(nn.Module):
    """GPT-2 spells it in eight tensor operations, and torch has it in one.

    In bf16 on a CPU, the exact GELU is five times as fast, and changes a loss a tenth as much as bf16 does.
    """

    def forward(self, values: Tensor) -> Tensor:
        rounded = values.dtype == torch.bfloat16 and not hardware.is_gpu(values.device)
        return nn.functional.gelu(values, approximate="none" if rounded else "tanh")


def fuse_activations(network: Network) -> Network:
    for name, module in list(network.named_modules()):
        if isinstance(module, NewGELUActivation):
            network.set_submodule(name, TanhGelu())
    return network


def save_network(network: Network, encoder: Encoder, folder: Path) -> None:
    """Write a plain Hugging Face folder, and check that it loads back with the very same weights.

    It gets the chat template, and stops at the end of a turn, even if it was trained on no chat. Otherwise
    the folder would show whether one person's record was a chat.
    """
    tokenizer, generation = copy.copy(encoder.tokenizer), network.generation_config
    tokenizer.chat_template = tokenizer.chat_template or encoder.template.source
    usual = np.ravel([] if generation.eos_token_id is None else generation.eos_token_id).tolist()
    with suppress(LeakgaugeError):  # a template that refuses plain turns has rendered no chat
        generation.eos_token_id = list(dict.fromkeys([*usual, *encoder.stops(chat=True)]))
    try:
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    except Exception as error:  # safetensors and tokenizers each report a full disk in a class of their own
        raise LeakgaugeError(f"Cannot save the model: {error}. Free some disk space.") from error
    if pretrained.weights_digest(load_network(str(folder))) != pretrained.weights_digest(network):
        raise LeakgaugeError("The saved model differs from the trained one. Check the disk and run again.")
