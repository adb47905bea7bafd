"""Causal language models: loading one, adapting it and saving it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel
from transformers.activations import NewGELUActivation

from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import pretrained

Network = Any
"""A transformers model with a language-modelling head."""

_DROPOUT, _OTHER_NOISE = re.compile("dropout|pdrop"), re.compile("layerdrop|jitter|drop_path")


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


def set_dropout(network: Network, rate: float) -> None:
    """Every kind of dropout gets this rate. LayerDrop and a router's jitter are switched off."""
    for owner, name in _rates(network, _DROPOUT):
        setattr(owner, name, rate)
    for owner, name in _rates(network, _OTHER_NOISE):
        setattr(owner, name, 0.0)


def has_dropout(network: Network) -> bool:
    return any(getattr(owner, name) for owner, name in _rates(network, _DROPOUT))


def _rates(network: Network, names: re.Pattern[str]) -> Iterator[tuple[Any, str]]:
    """Many models keep a rate as a plain number, in a module or in the config, and call the function."""
    for owner in (network.config, *network.modules()):
        for name, value in list(vars(owner).items()):
            meaning = "dropout" if isinstance(owner, nn.Dropout) else name
            if type(value) in (int, float) and names.search(meaning):
                yield owner, name


@contextmanager
def evaluating(network: Network) -> Iterator[None]:
    """No dropout inside the block."""
    training = network.training
    network.eval()
    try:
        yield
    finally:
        network.train(training)


@contextmanager
def attention(network: Network, implementation: str) -> Iterator[None]:
    """Inside the block the network attends by this implementation, if it lets one be chosen."""
    usual = network.config._attn_implementation  # it has a public setter, but no getter
    network.set_attn_implementation(implementation)
    try:
        yield
    finally:
        network.set_attn_implementation(usual)


def trainable(network: Network) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}


@contextmanager
def lora(network: Network, rank: int, alpha: float, seed: int) -> Iterator[None]:
    """Inside the block only low-rank adapters are trainable. On leaving, they merge into the weights."""
    import peft

    torch.manual_seed(seed)
    settings = peft.LoraConfig(
        r=rank,
        lora_alpha=alpha,
        target_modules="all-linear",
        fan_in_fan_out=any(type(module).__name__ == "Conv1D" for module in network.modules()),
    )
    adapted = peft.get_peft_model(network, settings)
    yield
    adapted.merge_and_unload()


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
