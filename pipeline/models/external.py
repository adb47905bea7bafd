"""A model that was trained elsewhere: a whole checkpoint, or an adapter for its base model."""

from pathlib import Path

from safetensors import safe_open

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.models.loading import load_network
from leakgauge.pipeline.models.networks import Network
from leakgauge.runtime import pretrained

ADAPTER = "adapter_model.safetensors"


def load_tuned(folder: Path, base: str) -> Network:
    if not folder.is_dir():
        raise LeakgaugeError(f"{folder} is no folder. Give the one that holds the model's safetensors.")
    if not (folder / "adapter_config.json").is_file():
        return load_network(str(folder))
    if not (folder / ADAPTER).is_file():
        raise LeakgaugeError(f"{folder} has no {ADAPTER}. Save the adapter as safetensors.")
    import peft

    with pretrained.loading(str(folder)):
        adapted = peft.PeftModel.from_pretrained(load_network(base), folder, torch_device="cpu")
        # peft leaves out what does not fit, and the rest of an adapter would seem to leak less.
        loaded = set(peft.get_peft_model_state_dict(adapted, save_embedding_layers=False))
        stored = set(safe_open(folder / ADAPTER, "pt").keys())
        if adapted.active_peft_config.is_prompt_learning or not _same_weights(stored, loaded, adapted):
            raise ValueError(f"the adapter does not merge whole into {base}")
        return adapted.merge_and_unload()


def checked_weights(folder: Path, base_lm: BaseLM) -> str:
    """The digest of the tuned model. The wrong tokenizer or the untuned weights would show no leak at all."""
    network = load_tuned(folder, base_lm.settings.name)
    vocabulary = base_lm.tokenizer.get_vocab()
    has_tokenizer = (folder / "tokenizer_config.json").is_file()
    own = pretrained.load_tokenizer(str(folder)).get_vocab() if has_tokenizer else vocabulary
    base = base_lm.load().config
    alike = (base.model_type, base.hidden_size) == (network.config.model_type, network.config.hidden_size)
    if not (alike and network.config.vocab_size >= len(vocabulary) and vocabulary.items() <= own.items()):
        raise LeakgaugeError(
            f"{folder} does not have the shape and vocabulary of {base_lm}. Set model.name to its base model."
        )
    if (weights := pretrained.weights_digest(network)) == base_lm.weights:
        raise LeakgaugeError(f"{folder} has the very weights of {base_lm}. Give the fine-tuned model.")
    return weights


def _same_weights(stored: set[str], loaded: set[str], adapted: Network) -> bool:
    """An adapter may also carry whole layers of the model, such as its embeddings."""
    return loaded <= stored and stored - loaded <= set(adapted.state_dict())
