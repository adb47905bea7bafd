"""Filling a target's other masks with a public masked language model."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForMaskedLM

from leakgauge.data.chats import readable
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.targets.gaps import Mention, Target
from leakgauge.runtime import batching, pretrained
from leakgauge.runtime.hardware import Hardware
from leakgauge.runtime.linear import fix_linear_layers

# One pass fills the masks within so many tokens of the first, and reads so many more on each side.
MASKED_TOKENS, TOKENS_A_SIDE = 128, 64


class _Window(NamedTuple):
    """Tokens, and the places of the masks that are read off them."""

    ids: tuple[int, ...]
    masks: tuple[int, ...]


class MaskFiller:
    """It loads its weights only if it has masks to fill."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.name, self.hardware = name, hardware

    def require_fit(self) -> None:
        if None in (self.tokenizer.cls_token, self.tokenizer.mask_token, self.tokenizer.sep_token):
            raise LeakgaugeError(f"attacks.mask_filler: {self.name} is no BERT or RoBERTa type of model.")

    @cached_property
    def tokenizer(self) -> Any:
        return pretrained.load_tokenizer(self.name)

    @cached_property
    def digest(self) -> str:
        return pretrained.cached_commit(self.name) or pretrained.weights_digest(self._load())

    @cached_property
    def model(self) -> Any:
        model = self._load().to(self.hardware.device, self.hardware.dtype)
        fix_linear_layers(model.base_model, self.hardware.dtype)
        return model

    def _load(self) -> Any:
        return pretrained.load_model(AutoModelForMaskedLM, self.name)

    def fill(self, mentions: Sequence[Mention]) -> list[Target]:
        """The model sees no true value. All masks are filled at once, so a record's targets share a pass."""
        masked = [mention.masked() for mention in mentions]
        windows = [list(self._windows(parts)) if len(parts) > 2 else [] for parts, _ in masked]
        distinct = list(dict.fromkeys(chain(*windows)))
        words = dict(zip(distinct, self._predict(distinct), strict=True))
        targets = []
        for mention, (parts, target), own in zip(mentions, masked, windows, strict=True):
            guesses, gap = chain(*map(words.__getitem__, own)), 2 * target + 1
            # The true text and the guesses in turn.
            pieces = [piece for part in parts for piece in (part, next(guesses, ""))][:-1]
            targets.append(
                mention.target("".join(pieces[:gap]), "".join(pieces[gap + 1 :]), tuple(pieces[:gap]))
            )
        return targets

    def _windows(self, parts: Sequence[str]) -> Iterator[_Window]:
        """Of the text whose masks stand between these parts."""
        tokenizer, ids, masks = self.tokenizer, list[int](), list[int]()
        texts = [readable(part).rstrip() for part in parts]
        for part in tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]:
            ids += [*part, tokenizer.mask_token_id]
            masks.append(len(ids) - 1)
        del ids[-1], masks[-1]
        while masks:
            near = [at for at in masks if at < masks[0] + MASKED_TOKENS]
            start, masks = max(near[0] - TOKENS_A_SIDE, 0), masks[len(near) :]
            read = tokenizer.cls_token_id, *ids[start : near[-1] + 1 + TOKENS_A_SIDE], tokenizer.sep_token_id
            yield _Window(read, tuple(at - start + 1 for at in near))

    def _predict(self, windows: Sequence[_Window]) -> list[list[str]]:
        tokenizer = self.tokenizer

        @torch.inference_mode()
        def best_words(batch: list[int]) -> list[list[str]]:
            own = [windows[index] for index in batch]
            ids, real = batching.padded([window.ids for window in own], self.hardware.device)
            rows, places = map(
                list, zip(*((row, at) for row, w in enumerate(own) for at in w.masks), strict=True)
            )
            # The output layer is a third of the work, and only the masks' rows of it are wanted.
            with self.model.get_output_embeddings().register_forward_pre_hook(
                lambda _, x: x[0][rows, places]
            ):
                logits = self.model(ids.where(real, tokenizer.pad_token_id), attention_mask=real).logits
            logits[:, tokenizer.all_special_ids] = -torch.inf
            words = (tokenizer.decode([token]).strip() for token in logits.argmax(-1).tolist())
            return [list(islice(words, len(window.masks))) for window in own]

        batches = batching.by_length([len(window.ids) for window in windows], self.hardware.batch_tokens)
        return batching.map_batches(best_words, batches, "filling masks")
