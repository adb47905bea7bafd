"""Loading models from the hub or a folder: safetensors only, and no remote code."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from leakgauge.errors import LeakgaugeError

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_model(auto_class: Any, name: str) -> Any:
    """The model in fp32, ready for inference. Weights that the files lack are an error, never random."""

    def load(name: str, **options: bool) -> Any:
        return auto_class.from_pretrained(
            name,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            adapter_kwargs={"local_files_only": options["local_files_only"]},  # its search has its own switch
            **options,
        )

    model, info = _from_disk_first(name, load)
    if missing := sorted(info["missing_keys"]):
        raise LeakgaugeError(
            f"The model {name} is not a complete {type(model).__name__}: it lacks {missing[0]}. "
            "Name a model that was trained for this job."
        )
    return model.eval()


def load_tokenizer(name: str) -> Any:
    def load(name: str, **options: bool) -> Any:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        # Without its files, transformers builds a tokenizer that knows the special tokens and nothing else.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise LeakgaugeError(f"The model {name} has no tokenizer. Save the tokenizer's files beside it.")
        return tokenizer

    return _from_disk_first(name, load)


def _from_disk_first(name: str, load: Callable[..., Any]) -> Any:
    """Once a model is downloaded, no connection is opened for it, not even to ask for a newer one."""
    with suppress(LeakgaugeError), loading(name):
        return load(name, trust_remote_code=False, local_files_only=True)
    with loading(name):
        return load(name, trust_remote_code=False, local_files_only=False)


def weights_digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, parameter in model.named_parameters():
        digest.update(name.encode())
        digest.update(parameter.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise LeakgaugeError(
            f"Cannot load the model {name}. Give a hub id or a folder with safetensors weights. ({cause})"
        ) from error
