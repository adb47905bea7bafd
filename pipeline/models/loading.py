"""Loading and saving causal language models."""

from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel
from transformers.activations import NewGELUActivation

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.models.networks import Network
from leakgauge.runtime import pretrained


def load_network(name: str) -> Network:
    network = pretrained.load_model(AutoModelForCausalLM, name)
    _require_plain_head(network, name)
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


def fuse_activations(network: Network) -> Network:
    """GPT-2 spells its GELU in eight tensor operations. Torch has the same function in one."""
    for name, module in list(network.named_modules()):
        if isinstance(module, NewGELUActivation):
            network.set_submodule(name, nn.GELU(approximate="tanh"))
    return network


def save_network(network: Network, tokenizer: Any, folder: Path) -> None:
    """Write a plain Hugging Face folder, and check that it loads back with the very same weights."""
    try:
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    except Exception as error:  # safetensors and tokenizers each report a full disk in a class of their own
        raise LeakgaugeError(f"Cannot save the model: {error}. Free some disk space.") from error
    if pretrained.weights_digest(load_network(str(folder))) != pretrained.weights_digest(network):
        raise LeakgaugeError("The saved model differs from the trained one. Check the disk and run again.")


@torch.no_grad()
def _require_plain_head(network: Network, name: str) -> None:
    """Training and scoring apply the output layer themselves, so it must be all that follows the body."""
    ids, head = torch.tensor([[1, 2, 3]]), network.get_output_embeddings()
    hidden, logits = network.base_model(ids)[0], network(ids).logits
    linear = type(head) is nn.Linear and head.in_features == hidden.shape[-1]
    if not (linear and torch.allclose(head(hidden), logits, rtol=1e-5, atol=1e-5)):
        raise LeakgaugeError(
            f"model.name: {name} is not a causal model whose logits are one linear layer of its last "
            "hidden state. Choose a GPT-2, Llama or GPT-NeoX type of model."
        )
