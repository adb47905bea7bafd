"""All that an attack sees of a model: it can score texts, and continue prompts by sampling or by search."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.inference import beam_search, sampling, scoring
from leakgauge.pipeline.inference.engine import Engine
from leakgauge.pipeline.inference.grammar import Grammar
from leakgauge.pipeline.inference.scores import Reading, Score
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.tokens import Encoder, predicted_tokens
from leakgauge.runtime import batching, distributed
from leakgauge.runtime.hardware import Hardware


class LanguageModel:
    """`query_tokens` counts the attacker's cost: every token of a text scored, and every token generated."""

    def __init__(self, network: Network, tokenizer: Any, hardware: Hardware) -> None:
        self.model = Engine(network, hardware)
        self.encoder = Encoder.of(tokenizer, network.config)
        self.hardware = hardware
        self.query_tokens = 0

    @cached_property
    def vocabulary(self) -> list[str]:
        """What each token adds to a text. A special or unused one adds nothing."""
        tokenizer = self.encoder.tokenizer
        [previous, *_] = self.encoder.tokenize(["a"])[0].ids
        pairs = [[previous, token] for token in range(self.model.config.vocab_size)]
        before, *texts = tokenizer.decode([[previous], *pairs], skip_special_tokens=True)
        return [text[len(before) :] for text in texts]

    def read(self, texts: Sequence[str]) -> list[Reading]:
        encodings = self.encoder.tokenize(texts)
        units = [self.encoder.windows(self.encoder.frame(encoding.ids)) for encoding in encodings]
        windows = [window for unit in units for window in unit]
        by_window = iter(
            batching.map_batches(
                lambda batch: scoring.token_statistics(self.model, [windows[index] for index in batch]),
                [len(window) for window in windows],
                self.hardware.batch_tokens,
                "scoring",
            )
        )
        readings = []
        for text, encoding, unit in zip(texts, encodings, units, strict=True):
            losses, standardised, likeliest = np.concatenate(list(islice(by_window, len(unit)))).round(6).T
            ends = [*(end for _, end in encoding.offsets), len(text)]
            readings.append(Reading(losses.tolist(), standardised.tolist(), (likeliest > 0).tolist(), ends))
            self.query_tokens += len(ends)
        return readings

    def score_variants(self, groups: Sequence[Sequence[str]], whole: bool = True) -> list[list[Score]]:
        """Fast where the texts of a group begin alike. A text that is not `whole` has no stop token.

        Each text is tokenised whole, since " Anna" and "Anna" are different tokens.
        """
        scores = distributed.spread(partial(self._score_group, whole=whole), groups, "ranking")
        self.query_tokens += sum(score.tokens for group in scores for score in group)
        return scores

    def losses_after(self, prefixes: Sequence[str], endings: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """−log P(ending | prefix) for each of a prefix's endings. A space between them is the ending's."""
        groups = [
            [prefix.rstrip(" "), *(prefix + ending for ending in group)]
            for prefix, group in zip(prefixes, endings, strict=True)
        ]
        return [
            np.array([score.loss - alone.loss for score in scores])
            for alone, *scores in self.score_variants(groups, whole=False)
        ]

    def sample(self, prompts: Sequence[str], n: int, tokens: int, top_k: int, seed: int) -> list[list[str]]:
        """`n` continuations of each prompt, read as the start of a record. Each stops at the record's end."""
        rows = [start for start in self._starts(prompts, tokens) for _ in range(n)]
        uniforms = np.random.default_rng(seed).random((len(rows), tokens), dtype=np.float32)
        samples = batching.map_batches(
            lambda batch: sampling.continue_prompts(
                self.model, [rows[index] for index in batch], uniforms[batch], top_k, self.encoder.stop
            ),
            # A row's logits take as much memory as a few tokens' cache.
            [len(row) + tokens + 8 for row in rows],
            distributed.on_leader(self._cached_tokens),
            "sampling",
        )
        self.query_tokens += sum(map(len, samples))
        texts = [self._decode_after(row[-1], sample) for row, sample in zip(rows, samples, strict=True)]
        return [texts[at : at + n] for at in range(0, len(texts), n)]

    def search(self, prompts: Sequence[str], grammar: Grammar, width: int, tokens: int) -> list[list[str]]:
        """Each prompt's continuations within the grammar, likeliest first."""
        rows = self._starts(prompts, tokens)
        found = batching.map_batches(
            lambda batch: beam_search.search(
                self.model, [rows[index] for index in batch], grammar, width, tokens
            ),
            # Each step copies the cache, and holds the beams' probabilities in fp32.
            [width * (2 * (len(row) + tokens) + 32) for row in rows],
            distributed.on_leader(self._cached_tokens),
            "searching",
        )
        self.query_tokens += len(rows) * width * tokens
        return [
            [self._decode_after(row[-1], ids) for ids, _ in sorted(each, key=lambda beam: -beam[1])]
            for row, each in zip(rows, found, strict=True)
        ]

    def _starts(self, prompts: Sequence[str], tokens: int) -> list[tuple[int, ...]]:
        """The space before a word belongs to the word's first token, so a prompt never ends in one."""
        room = self.encoder.context - tokens
        if room < 1:
            raise LeakgaugeError(f"An attack's `tokens` must be below the model's {self.encoder.context}.")
        encodings = self.encoder.tokenize([prompt.rstrip(" ") for prompt in prompts])
        return [(self.encoder.start, *encoding.ids)[-room:] for encoding in encodings]

    def _score_group(self, texts: Sequence[str], whole: bool) -> list[Score]:
        rows = (self.encoder.frame(encoding.ids) for encoding in self.encoder.tokenize(texts))
        units = [self.encoder.windows(row if whole else row[:-1]) for row in rows]
        totals = np.zeros(len(units))
        if firsts := {index: unit[0] for index, unit in enumerate(units) if unit}:
            totals[list(firsts)] = scoring.summed_losses_sharing_prefix(self.model, list(firsts.values()))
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
