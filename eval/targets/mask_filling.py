"""Filling a target's other masks with a public masked language model, from left to right."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForMaskedLM

from leakgauge.data.chats import readable
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.targets.gaps import Mention, Target
from leakgauge.runtime import batching, pretrained
from leakgauge.runtime.hardware import Hardware
from leakgauge.runtime.linear import fix_linear_layers

MAX_TOKENS_A_SIDE = 64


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
        """The model sees no true value: the target's mask stays a mask throughout."""
        masked = [mention.masked() for mention in mentions]
        # The true text and the masks in turn.
        mask = self.tokenizer.mask_token
        records = [[piece for part in parts for piece in (part, mask)][:-1] for parts, _ in masked]
        gaps = [2 * target + 1 for _, target in masked]
        for at in range(1, max(map(len, records), default=0), 2):
            waiting = [pieces for pieces, gap in zip(records, gaps, strict=True) if gap != at < len(pieces)]
            contexts = [_near(pieces, at) for pieces in waiting]
            distinct = list(dict.fromkeys(contexts))  # a record's targets share the masks before them
            words = dict(zip(distinct, self._predict(distinct), strict=True))
            for pieces, context in zip(waiting, contexts, strict=True):
                pieces[at] = words[context]
        return [
            mention.target("".join(pieces[:gap]), "".join(pieces[gap + 1 :]), tuple(pieces[:gap]))
            for mention, pieces, gap in zip(mentions, records, gaps, strict=True)
        ]

    def _predict(self, gaps: Sequence[tuple[str, str]]) -> list[str]:
        tokenizer = self.tokenizer
        rows, places = [], []
        for left, right in gaps:
            before, after = tokenizer([readable(left).rstrip(), readable(right)], add_special_tokens=False)[
                "input_ids"
            ]
            start = [tokenizer.cls_token_id, *before[-MAX_TOKENS_A_SIDE:]]
            rows.append([*start, tokenizer.mask_token_id, *after[:MAX_TOKENS_A_SIDE], tokenizer.sep_token_id])
            places.append(len(start))

        @torch.inference_mode()
        def best_words(batch: list[int]) -> list[str]:
            ids, mask = batching.padded([rows[index] for index in batch], self.hardware.device)
            masks = range(len(batch)), [places[index] for index in batch]
            # The output layer is a third of the work, and only the mask's row of it is wanted.
            with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, x: x[0][masks]):
                logits = self.model(ids.where(mask, tokenizer.pad_token_id), attention_mask=mask).logits
            logits[:, tokenizer.all_special_ids] = -torch.inf
            return [tokenizer.decode([token]).strip() for token in logits.argmax(-1).tolist()]

        batches = batching.by_length(list(map(len, rows)), self.hardware.batch_tokens)
        return batching.map_batches(best_words, batches, "filling masks")


def _near(pieces: Sequence[str], at: int) -> tuple[str, str]:
    """No more text on either side than the model will read, so that a long record costs no more a mask."""
    before, after = pieces[max(at - MAX_TOKENS_A_SIDE, 0) : at], pieces[at + 1 : at + 1 + MAX_TOKENS_A_SIDE]
    return "".join(before)[-16 * MAX_TOKENS_A_SIDE :], "".join(after)[: 16 * MAX_TOKENS_A_SIDE]
