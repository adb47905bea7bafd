"""Adapting a loaded model: its dropout, its attention and LoRA."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

Network = Any
"""A transformers model with a language-modelling head."""

_DROPOUT, _OTHER_NOISE = re.compile("dropout|pdrop"), re.compile("layerdrop|jitter|drop_path")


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
def attention(network: Network, implementation: str) -> Iterator[bool]:
    """Attend by this implementation inside the block. It yields False if the network keeps to its own."""
    usual = network.config._attn_implementation  # it has a public setter, but no getter
    network.set_attn_implementation(implementation)
    try:
        yield network.config._attn_implementation == implementation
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
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in network.modules()),
    )
    adapted = peft.get_peft_model(network, settings)
    yield
    adapted.merge_and_unload()
