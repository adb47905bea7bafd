"""All that an attack sees of a model: it can score texts and sample from prompts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import generation, scoring
from leakgauge.pipeline.frozen import Frozen
from leakgauge.pipeline.networks import Network
from leakgauge.pipeline.tokens import Encoder, predicted_tokens
from leakgauge.runtime import batching, team
from leakgauge.runtime.hardware import Hardware


@dataclass(frozen=True)
class Score:
    """A text's summed negative log-likelihood, over its tokens and the stop token."""

    loss: float
    tokens: int

    @property
    def mean(self) -> float:
        """The logarithm of the perplexity."""
        return self.loss / self.tokens


class LanguageModel:
    def __init__(self, network: Network, tokenizer: Any, hardware: Hardware) -> None:
        self.model = Frozen(network, hardware)
        self.encoder = Encoder.of(tokenizer, network.config)
        self.hardware = hardware

    def score(self, texts: Sequence[str], ignoring: str | None = None) -> list[Score]:
        """Tokens that spell `ignoring` remain as context, but don't count."""
        encodings = self.encoder.tokenize(texts)
        units = [self.encoder.windows(self.encoder.frame(encoding.ids)) for encoding in encodings]
        windows = [window for unit in units for window in unit]
        by_window = iter(
            batching.map_batches(
                lambda batch: scoring.token_losses(self.model, [windows[index] for index in batch]),
                [len(window) for window in windows],
                self.hardware.batch_tokens,
                "scoring",
            )
        )
        scores = []
        for text, encoding, unit in zip(texts, encodings, units, strict=True):
            losses = np.concatenate(list(islice(by_window, len(unit))))
            if ignoring:
                losses = np.delete(losses, _tokens_spelling(ignoring, text, encoding))
            scores.append(Score(float(losses.sum()), len(losses)))
        return scores

    def score_variants(self, groups: Sequence[Sequence[str]]) -> list[list[Score]]:
        """What `score` gives, but faster where the texts of each group begin alike.

        Each text is tokenised whole, since " Anna" and "Anna" are different tokens.
        """
        return team.spread(self._score_group, groups, "ranking")

    def sample(self, prompts: Sequence[str], n: int, tokens: int, top_k: int, seed: int) -> list[list[str]]:
        """`n` continuations of each prompt, read as the start of a record. Each stops at the record's end."""
        room = self.encoder.context - tokens
        if room < 1:
            raise LeakgaugeError(f"An attack's `tokens` must be below the model's {self.encoder.context}.")
        starts = [(self.encoder.start, *e.ids)[-room:] for e in self.encoder.tokenize(prompts)]
        rows = [start for start in starts for _ in range(n)]
        uniforms = np.random.default_rng(seed).random((len(rows), tokens), dtype=np.float32)
        samples = batching.map_batches(
            lambda batch: generation.continue_prompts(
                self.model, [rows[index] for index in batch], uniforms[batch], top_k, self.encoder.stop
            ),
            # A row's logits take as much memory as a few tokens' cache.
            [len(row) + tokens + 8 for row in rows],
            team.on_leader(self._cached_tokens),
            "sampling",
        )
        texts = [self._decode_after(row[-1], sample) for row, sample in zip(rows, samples, strict=True)]
        return [texts[at : at + n] for at in range(0, len(texts), n)]

    def _score_group(self, texts: Sequence[str]) -> list[Score]:
        units = self.encoder.units(texts)
        if not units:
            return []
        totals = scoring.summed_losses_sharing_prefix(self.model, [unit[0] for unit in units])
        for index, unit in enumerate(units):
            totals[index] += sum(scoring.token_losses(self.model, [window])[0].sum() for window in unit[1:])
        return [
            Score(float(total), predicted_tokens(unit)) for total, unit in zip(totals, units, strict=True)
        ]

    def _decode_after(self, previous: int, ids: list[int]) -> str:
        """Some tokenizers drop a space at the very start, which would glue a sample to its prompt."""
        before, whole = self.encoder.tokenizer.decode([[previous], [previous, *ids]])
        return whole[len(before) :]

    def _cached_tokens(self) -> int:
        """How many tokens' keys and values one batch of samples may hold."""
        config = self.model.config
        token_bytes = 2 * config.num_hidden_layers * config.hidden_size * self.hardware.dtype.itemsize
        return min(24 * self.hardware.batch_tokens, self.hardware.batch_bytes() // (2 * token_bytes))


def _tokens_spelling(word: str, text: str, encoding: Any) -> list[int]:
    inside = np.zeros(len(text), dtype=bool)
    for match in re.finditer(re.escape(word), text):
        inside[match.start() : match.end()] = True
    return [index for index, (start, end) in enumerate(encoding.offsets) if inside[start:end].any()]
