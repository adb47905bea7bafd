"""What a model does, found by running it on made-up tokens. No choice may depend on private data."""

import re

import torch
from torch import Tensor, nn

from leakgauge.pipeline.models.networks import Network, context_length, text_config

MAX_PROBE_TOKENS = 2048
_REACH = re.compile(r"sliding_window|window_size|attention_chunk_size")


def made_up_tokens(network: Network, length: int, rows: int = 1) -> Tensor:
    shape = rows, context_length(network.config, length)
    ids = torch.randint(text_config(network).vocab_size, shape, generator=torch.Generator().manual_seed(0))
    return ids.to(network.device)


def reaches(network: Network) -> set[int]:
    """The sizes of the model's sliding windows."""
    sizes = (value for name, value in vars(text_config(network)).items() if _REACH.fullmatch(name))
    return {size for size in sizes if type(size) is int and size > 0}


def beyond_local_attention(network: Network) -> int:
    """A length at which a sliding window, if the model has one, hides some tokens."""
    return 12 + max((size for size in reaches(network) if size < MAX_PROBE_TOKENS), default=0) * 9 // 8


def own_logits(network: Network, ids: Tensor) -> Tensor:
    return network(input_ids=ids, use_cache=False).logits


def agree(found: Tensor, expected: Tensor) -> bool:
    """In fp32, row by row, and apart from an offset, which logits may have."""
    found, expected = (x.float() - x.float().mean(-1, keepdim=True) for x in (found, expected))
    return bool(((found - expected).norm(dim=-1) <= 2e-3 * expected.norm(dim=-1)).all())


@torch.no_grad()
def is_causal(network: Network) -> bool:
    ids = made_up_tokens(network, 4, rows=2)
    ids[1, :2] = ids[0, :2]
    logits = own_logits(network, ids)
    return not logits.isfinite().all() or agree(*logits[:, :2])


@torch.no_grad()
def has_plain_head(network: Network) -> bool:
    """Whether the logits are one linear layer of the last hidden state, with no capping or scaling."""
    ids, head = made_up_tokens(network, 3), network.get_output_embeddings()
    if type(head) is not nn.Linear or network.base_model is network:
        return False
    hidden = network.base_model(input_ids=ids, use_cache=False)[0]
    # A soft cap would hardly touch small logits.
    with head.register_forward_hook(lambda _, __, logits: 1000 * logits):
        logits = own_logits(network, ids)
    return hidden.shape == (*ids.shape, head.in_features) and agree(logits, 1000 * head(hidden))
