"""Adapting a loaded model: its dropout, its attention and LoRA."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

Network = Any
"""A transformers model with a language-modelling head."""

_DROPOUT, _OTHER_NOISE = re.compile("dropout|pdrop"), re.compile("layerdrop|jitter|drop_path")


def text_config(network: Network) -> Any:
    """A model that also takes images keeps the sizes of its language model apart."""
    return network.config.get_text_config()


def context_length(config: Any, limit: int) -> int:
    """A recurrent model has no limit of its own."""
    positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 0
    return min(positions, limit) if positions > 0 else limit


def freeze_other_modalities(network: Network) -> None:
    """No text reaches a vision tower, so DP's noise would only damage it."""
    if text_config(network) is not network.config:
        used = {*network.get_decoder().parameters(), *network.get_output_embeddings().parameters()}
        for parameter in set(network.parameters()) - used:
            parameter.requires_grad_(False)


@torch.no_grad()
def resize_vocabulary(network: Network, size: int) -> None:
    """Each new token starts as the mean token, so that nothing about it is random."""
    if size != (known := len(network.get_input_embeddings().weight)):
        network.resize_token_embeddings(size, mean_resizing=False)
        for layer in (network.get_input_embeddings(), network.get_output_embeddings()):
            layer.weight[known:] = layer.weight[:known].mean(0)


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
    for owner in (network.config, text_config(network), *network.modules()):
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


def set_attention(network: Network, implementation: str, undo: ExitStack) -> bool:
    """Attend by this implementation until `undo` closes. False if the network keeps to its own."""
    # It has a public setter, but no getter.
    undo.callback(network.set_attn_implementation, network.config._attn_implementation)
    network.set_attn_implementation(implementation)
    return network.config._attn_implementation == implementation


def trainable(network: Network) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}


@contextmanager
def lora(
    network: Network, rank: int, alpha: float, seed: int, reload: Callable[[], Network] | None = None
) -> Iterator[Any]:
    """Inside the block, which gets peft's model, only low-rank adapters are trainable.

    On leaving, they merge into the weights. Training may have rounded those to bf16, so they are first taken
    afresh from `reload`.
    """
    import peft
    from peft.helpers import disable_input_dtype_casting

    frozen = dict(network.named_parameters())
    torch.manual_seed(seed)
    settings = peft.LoraConfig(
        r=rank,
        lora_alpha=alpha,
        target_modules="all-linear",
        exclude_modules=_unfit_for_adapters(network) or None,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in network.modules()),
    )
    adapted = peft.get_peft_model(network, settings)
    with disable_input_dtype_casting(adapted):  # to fp32, from which autocast would bring them back
        yield adapted
    network.cpu()
    for name, exact in reload().named_parameters() if reload else ():
        frozen[name].data = exact.data
    adapted.merge_and_unload()


def _unfit_for_adapters(network: Network) -> list[str]:
    """Mamba's kernel would pass over an adapter on `out_proj`, and a router may pose as a linear layer."""
    layers = dict(network.base_model.named_modules())
    has_plain_ones = any(type(layer) is nn.Linear for layer in layers.values())
    posing = (name for name, x in layers.items() if isinstance(x, nn.Linear) and type(x) is not nn.Linear)
    fused = (f"{name}.out_proj" for name, layer in layers.items() if hasattr(layer, "conv1d"))
    return [*fused, *(posing if has_plain_ones else ())]
