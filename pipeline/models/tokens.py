"""Texts as token ids, the same way for training and for attacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from leakgauge.errors import LeakgaugeError

Window = list[int]
"""Tokens that attend to one another. All but the last are inputs; all but the first are predicted."""

Unit = list[Window]
"""Everything that is clipped together."""


def predicted_tokens(unit: Unit) -> int:
    return sum(len(window) - 1 for window in unit)


@dataclass(frozen=True)
class Encoder:
    tokenizer: Any
    context: int

    @classmethod
    def of(cls, tokenizer: Any, config: Any) -> "Encoder":
        if tokenizer.eos_token_id is None:
            raise LeakgaugeError("model.name: the tokenizer has no end-of-text token. Choose a causal model.")
        # Within its sliding window, a model's attention is plain causal attention.
        limits = (getattr(config, name, None) for name in ("max_position_embeddings", "sliding_window"))
        return cls(tokenizer, min([2048, *filter(None, limits)]))

    @property
    def start(self) -> int:
        return self.stop if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id

    @property
    def stop(self) -> int:
        return self.tokenizer.eos_token_id

    def tokenize(self, texts: Sequence[str]) -> list[Any]:
        """One `tokenizers.Encoding` a text. A special token's name in a text stays text."""
        if not texts:
            return []
        return self.tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True).encodings

    def frame(self, ids: list[int]) -> list[int]:
        """A whole record, between the start and stop tokens."""
        return [self.start, *ids, self.stop]

    def windows(self, framed: list[int]) -> Unit:
        """Cut to the model's context so that every token is predicted exactly once."""
        return [framed[at : at + self.context + 1] for at in range(0, len(framed) - 1, self.context)]

    def unit(self, text: str) -> Unit:
        return self.units([text])[0]

    def units(self, texts: Sequence[str]) -> list[Unit]:
        return [self.windows(self.frame(encoding.ids)) for encoding in self.tokenize(texts)]
