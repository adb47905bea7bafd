"""All that an attack sees of a model: it can score texts, and continue prompts by sampling or by search."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import count, islice

import numpy as np
import regex
import torch

from leakgauge.data import chats
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.inference import sampling, scoring, search
from leakgauge.pipeline.inference.choice import choose_engine
from leakgauge.pipeline.inference.grammar import Grammar
from leakgauge.pipeline.inference.scores import Reading, Score
from leakgauge.pipeline.inference.search import SearchRules
from leakgauge.pipeline.inference.trie import shared_start
from leakgauge.pipeline.models.adapters import Adapter
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.models.windows import cut
from leakgauge.runtime import batching, distributed
from leakgauge.runtime.hardware import Hardware

# A search takes a token that it was told is unlikely to have this share of its chance.
UNLIKELY = 0.1
# So much text is tokenised at a time for ranking. Most of it is shared starts.
CHARS_A_BATCH_TOKEN = 256


class LanguageModel:
    """`query_tokens` counts the attacker's cost: every token of a text scored, and every token generated."""

    def __init__(self, network: Network, encoder: Encoder, hardware: Hardware) -> None:
        self.model, self.encoder, self.hardware = choose_engine(network, hardware), encoder, hardware
        self.query_tokens = 0
        self._alphabets: dict[str, torch.Tensor] = {}

    def reading_with(self, encoder: Encoder) -> "LanguageModel":
        """The same network, with another framing of the same tokenizer."""
        other = copy.copy(self)
        other.encoder = encoder
        return other

    def adapted(self, adapter: Adapter) -> "LanguageModel":
        """The model that the adapter makes of this one, with no second copy of the weights."""
        other = copy.copy(self)
        other.model = self.model.adapted(adapter)
        return other

    @cached_property
    def vocabulary(self) -> list[str]:
        """What each token adds to a text. A special or unused one adds nothing."""
        tokenizer = self.encoder.tokenizer
        [previous, *_] = tokenizer.encode("a", add_special_tokens=False)
        pairs = [[previous, token] for token in range(min(self.model.config.vocab_size, len(tokenizer)))]
        before, *texts = tokenizer.decode([[previous], *pairs], skip_special_tokens=True)
        return [text[len(before) :] for text in texts] + (self.model.config.vocab_size - len(texts)) * [""]

    def read(self, texts: Sequence[str]) -> list[Reading]:
        records = self.encoder.encode(texts)
        units = [list(cut(tokens.ids, self.encoder.context)) for tokens in records]
        windows = [window for unit in units for window in unit]
        by_window = iter(
            batching.map_batches(
                lambda batch: scoring.token_statistics(self.model, [windows[index] for index in batch]),
                scoring.batches(self.model, windows, distributed.on_leader(self._cached_tokens)),
                "scoring",
            )
        )
        readings = []
        for tokens, unit in zip(records, units, strict=True):
            figures = np.concatenate([np.empty((0, 3)), *islice(by_window, len(unit))])
            losses, standardised, likeliest = figures.round(6).T
            places = tokens.replies[1:], tokens.starts[1:], tokens.ends[1:]
            readings.append(
                Reading(losses.tolist(), standardised.tolist(), (likeliest > 0).tolist(), *places)
            )
            self.query_tokens += len(losses)
        return readings

    def score_variants(self, groups: Sequence[Sequence[str]]) -> list[list[Score]]:
        """Each text is tokenised whole, since " Anna" and "Anna" are different tokens."""
        return self._scored(groups, whole=True)

    def losses_after(self, prefixes: Sequence[str], endings: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """−log P(ending | prefix) for each of a prefix's endings. A space between them is the ending's."""
        groups = [
            [prefix, *(prefix + ending for ending in group)] if group else []
            for prefix, group in zip(prefixes, endings, strict=True)
        ]
        return [
            np.array([score.loss - scores[0].loss for score in scores[1:]])
            for scores in self._scored(groups, whole=False)
        ]

    def sample(self, prompts: Sequence[str], n: int, tokens: int, top_k: int, seed: int) -> list[list[str]]:
        """`n` continuations of each prompt, read as the start of a record, to the end of it or its turn."""
        stops = self.encoder.stops(any(map(chats.is_chat, prompts)))
        rows = [start for start in self._starts(prompts, tokens) for _ in range(n)]
        uniforms = np.random.default_rng(seed).random((len(rows), tokens), dtype=np.float32)
        samples = batching.map_batches(
            lambda batch: sampling.continue_prompts(
                self.model, [rows[index] for index in batch], uniforms[batch], top_k, *stops
            ),
            self._batches([len(row) + tokens for row in rows], self.model.mixes_lengths),
            "sampling",
        )
        self.query_tokens += sum(map(len, samples))
        return [self._decode_after(rows[at][-1], samples[at : at + n]) for at in range(0, len(rows), n)]

    def search(
        self,
        prompts: Sequence[str],
        grammar: Grammar,
        budget: int,
        suffixes: Sequence[str] = (),
        unlikely: Sequence[int] = (),
        floors: Sequence[float] = (),
    ) -> list[dict[str, float]]:
        """What `budget` tokens find after each prompt, likeliest first, with each one's log-probability.

        `suffixes` are what is known to follow. The `unlikely` tokens are tried late. A prompt's search
        ends early once all that is left is less likely than its floor, which is a log-probability.
        """
        rows, rules = self._starts(prompts, grammar.max_tokens), self._rules(grammar, unlikely)
        follows = list(map(self._first_token, suffixes)) or len(rows) * [None]
        width = search.nodes_a_round(budget, grammar.max_tokens)
        found = batching.map_batches(
            lambda batch: search.search(
                self.model,
                [rows[index] for index in batch],
                [follows[index] for index in batch],
                rules,
                budget,
                [floors[index] if floors else -np.inf for index in batch],
            ),
            # Apart from its nodes, a round gathers one layer's keys and values for those that it adds.
            self._batches([budget + len(row) + width * (len(row) // 16 + 4) for row in rows]),
            "searching",
        )
        self.query_tokens += len(rows) * budget
        return [self._spelt(row[-1], each) for row, each in zip(rows, found, strict=True)]

    def _rules(self, grammar: Grammar, unlikely: Sequence[int]) -> SearchRules:
        if grammar.alphabet not in self._alphabets:
            fits = regex.compile(grammar.alphabet).fullmatch
            self._alphabets[grammar.alphabet] = torch.tensor(
                [(bool(token and fits(token)), token[-1:].isalnum()) for token in self.vocabulary]
            )
        allowed, ends_in_word = self._alphabets[grammar.alphabet].T
        inside, shape = allowed & ends_in_word, regex.compile(f" ?(?:{grammar.shape})")
        weights, device = allowed.float(), self.hardware.device
        weights[list(unlikely)] *= UNLIKELY
        match = partial(shape.fullmatch, partial=True)
        return SearchRules(
            self.vocabulary, weights.to(device), inside.float().to(device), match, grammar.max_tokens
        )

    def _first_token(self, suffix: str) -> int | None:
        """As it is tokenised after a word. What follows a chat's field is the template's business."""
        start = chats.readable(suffix[:24]).partition("\n")[0]
        word, joined = self.encoder.tokenizer(["a", f"a{start}"], add_special_tokens=False)["input_ids"]
        return joined[len(word)] if joined[: len(word)] == word and len(joined) > len(word) else None

    def _spelt(self, previous: int, found: Sequence[tuple[Sequence[int], float]]) -> dict[str, float]:
        found, texts = sorted(found, key=lambda each: -each[1]), dict[str, float]()
        for text, (_, score) in zip(
            self._decode_after(previous, [ids for ids, _ in found]), found, strict=True
        ):
            texts.setdefault(text.strip(), score)
        return {text: score for text, score in texts.items() if "\ufffd" not in text}

    def _starts(self, prompts: Sequence[str], tokens: int) -> list[tuple[int, ...]]:
        room = self.encoder.context - tokens
        if room < 1:
            raise LeakgaugeError(f"An attack's `tokens` must be below the model's {self.encoder.context}.")
        return [tuple(ids[-room:]) for ids in self.encoder.prompts(prompts)]

    def _scored(self, groups: Sequence[Sequence[str]], whole: bool) -> list[list[Score]]:
        sizes = [sum(map(len, group)) for group in groups]
        scores = batching.map_batches(
            lambda batch: self._score_groups([groups[index] for index in batch], whole),
            batching.by_total(sizes, CHARS_A_BATCH_TOKEN * self.hardware.batch_tokens),
            "ranking",
        )
        self.query_tokens += sum(score.tokens for group in scores for score in group)
        return scores

    def _score_groups(self, groups: Sequence[Sequence[str]], whole: bool) -> list[list[Score]]:
        """Texts that are not `whole` are prompts, and the start that a group's prompts share has no loss."""
        encode, context = self.encoder.ids if whole else self.encoder.prompts, self.encoder.context
        rows, owners, windows, given = list[list[int]](), [], [], []
        for group in map(encode, filter(None, groups)):
            shared = 0 if whole else max(shared_start(min(group), max(group)) - 1, 0)
            for owner, row in enumerate(group, len(rows)):
                for start, window in zip(count(0, context), cut(row, context)):
                    if shared - start < len(window) - 1:
                        owners.append(owner)
                        windows.append(window)
                        given.append(max(shared - start, 0))
            rows += group
        losses = scoring.summed_losses(self.model, windows, self._cached_tokens(), given)
        totals = np.bincount(np.array(owners, int), losses, len(rows)).tolist()
        scores = map(Score, totals, (len(row) - 1 for row in rows))
        return [list(islice(scores, len(group))) for group in groups]

    def _batches(self, cached: Sequence[int], pad: bool = True) -> list[list[int]]:
        return batching.by_length(cached, distributed.on_leader(self._cached_tokens), pad)

    def _decode_after(self, previous: int, rows: Sequence[Sequence[int]]) -> list[str]:
        """Some tokenizers drop a space at the very start, which would glue a sample to its prompt."""
        before, *texts = self.encoder.tokenizer.decode([[previous], *([previous, *ids] for ids in rows)])
        return [text[len(before) :] for text in texts]

    def _cached_tokens(self) -> int:
        """How many tokens' keys and values one batch may hold."""
        fitting = self.hardware.batch_bytes() // (2 * self.model.cached_token_bytes)
        return min(24 * self.hardware.batch_tokens, fitting)
