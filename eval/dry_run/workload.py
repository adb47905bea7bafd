"""About how many tokens each attack takes on one model. The dry run and the progress bar both go by it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from leakgauge.configs.model_source import ModelSource
from leakgauge.configs.schema import AttackSettings
from leakgauge.data import chats
from leakgauge.data.records import PERSON, Record
from leakgauge.data.splitting import Split
from leakgauge.eval.attacks.inference import FINALISTS
from leakgauge.eval.attacks.reconstruction import PRICED_GAPS
from leakgauge.eval.attacks.shared import racing
from leakgauge.eval.attacks.shared.candidate_losses import INFORMED_WORDS, MASKED_WORDS
from leakgauge.eval.attacks.shared.rewording import MIN_WORDINGS, TURNS_A_RECORD
from leakgauge.eval.targets.gaps import MAX_CHARS_BEFORE, MAX_WORDS_AFTER, Mention
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.eval.targets.recitable import DECOYS_A_RECORD
from leakgauge.pipeline.inference.trie import Trie
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.runtime.sequences import spaced
from leakgauge.runtime.text import CHARS_A_TOKEN

PROBE_RECORDS = 64
# About how many wordings are screened, and after how many starts a chat model's habits are sampled.
CHAT_WORDINGS, TEXT_WORDINGS, HABITS = 30, 4, 3
# How many times over the name swap reads a record, and a decoy.
SWAPPED, DECOY_SWAPPED = 1.0, 0.6
# The tokens that filling a target's masks takes.
FILLING_TOKENS = 25
MIN_LEARNABLE = 0.25


class Leakiness(NamedTuple):
    """The shares of all targets that inference hits, that a search can reach, and whose pool holds the truth.

    Only the attacks can tell. These are what is usual for names, with a defence and with none.
    """

    inferred: float
    in_reach: float
    pooled: float
    decoyed: float
    """The chance that decoys are needed."""


DEFENDED, UNDEFENDED = Leakiness(0.08, 0.06, 0.04, 0.1), Leakiness(0.35, 0.25, 0.15, 0.8)


class Role(NamedTuple):
    """All that the work on a model goes by."""

    is_tuned: bool = True
    is_scrubbed: bool = False
    is_private: bool = False


class TokenCosts(NamedTuple):
    """The time for a token of each kind of work. The defaults give only their proportions.

    A token that is `given` is part of a prompt, and needs no output layer.
    """

    given: float = 0.7
    scored: float = 1.0
    generated: float = 1.5
    tagged: float = 1.0


class Lengths(NamedTuple):
    """In tokens, the mean of each. What records or prefixes share at their start counts once.

    A text's `reply` is all of it. `endings` are a value with so many words after it.
    """

    record: float
    reply: float
    prefix: float
    endings: dict[int, float]

    @classmethod
    def of(cls, records: Sequence[Record], encoder: Encoder) -> "Lengths":
        def mean(rows: list[list[int]]) -> float:
            return sum(map(len, rows)) / max(len(rows), 1)

        def unshared(rows: list[list[int]]) -> float:
            return len(Trie.of(list(map(tuple, rows))).tokens) / max(len(rows), 1)

        turns = (f for record in records if chats.is_chat(record.text) for f in chats.fields(record.text))
        replies = encoder.prompts([f.text for f in turns if f.marker == chats.ASSISTANT])
        mentions = [Mention(r, s) for r in records for s in r.spans or () if pii_class(s.label).grammar]
        gaps = [mention.informed() for mention in spaced(mentions, PROBE_RECORDS)]
        texts, prefixes = encoder.ids([r.text for r in records]), encoder.prompts([g.prefix for g in gaps])
        endings = {
            words: mean(encoder.prompts([g.prefix + g.ending(g.value, words) for g in gaps])) - mean(prefixes)
            for words in (0, 1, MASKED_WORDS, INFORMED_WORDS, MAX_WORDS_AFTER)
        }
        return cls(unshared(texts), mean(replies or texts), unshared(prefixes), endings)


@dataclass(frozen=True)
class Workload:
    """`values` and `controls` count the distinct values of each class that is guessed."""

    budgets: AttackSettings
    source: ModelSource
    split: Split
    lengths: Lengths
    values: Mapping[str, int]
    controls: Mapping[str, int]

    def times(self, costs: TokenCosts, model: Role, is_first: bool) -> dict[str, float]:
        """Work that attacks share falls to the first that needs it, and so does what models share."""
        found = {"perplexity": self._reading(costs), "recitation": self._recitation(costs, model)}
        if not (model.is_tuned and self.values):
            return found
        usual = DEFENDED if model.is_scrubbed or model.is_private else UNDEFENDED
        leaks = Leakiness(*(self._learnable * share for share in usual))
        found["decoys"] = self._decoys(costs, leaks)
        samples = self._extraction(costs, is_first * self._learnable)
        if not self.source.has_likelihoods:
            return found | {"extraction": samples}
        drawn = self.budgets.extraction
        estimated = min(drawn.estimated_names, sum(self.values.values())) * drawn.estimated_slots
        return found | {
            "inference": self._inference(costs, leaks),
            "reconstruction": self._reconstruction(costs, leaks) + samples,
            "extractability": costs.scored * estimated * self._after(0),
        }

    @property
    def filled_tokens(self) -> float:
        """Those that the mask filler reads."""
        budgets = self.budgets
        gaps = max(
            self._targets(budgets.inference.targets),
            self._targets(budgets.reconstruction.targets) * (1 + self._related),
        )
        records = len(self.split.train) + len(self.split.unseen or self.split.train)
        return min(gaps, records) * (self._prefix + self._after(MAX_WORDS_AFTER) - self._after(0))

    @property
    def _is_chat(self) -> bool:
        return chats.is_chat(self.split.train[0].text)

    @property
    def _learnable(self) -> float:
        """How much of the usual leak to expect. A few epochs teach names far more than long numbers."""
        return max(self.values.get(PERSON, 0) / sum(self.values.values()), MIN_LEARNABLE)

    @property
    def _prefix(self) -> float:
        return min(self.lengths.prefix, MAX_CHARS_BEFORE / CHARS_A_TOKEN)

    @cached_property
    def _related(self) -> float:
        """A subject's other gaps that are searched with a target's own."""
        train = self.split.train
        others = len(train) / len({record.subject for record in train}) - 1
        return min(others, self.budgets.reconstruction.related_records)

    def _after(self, words: int) -> float:
        return self.lengths.endings[words]

    def _written(self, tokens: int) -> float:
        return min(tokens, self.lengths.reply)

    def _targets(self, wanted: int) -> int:
        """On both sides together."""
        sides = (self.values, self.split.train), (self.controls, self.split.unseen or self.split.train)
        return sum(min(wanted, sum(min(n, len(part)) for n in values.values())) for values, part in sides)

    def _reading(self, costs: TokenCosts) -> float:
        """With no held-out file, the controls are the training records with invented values."""
        split = self.split
        heldout = min(len(split.heldout), self.budgets.membership.records)
        controls = len(split.control) if split.heldout else len(split.train)
        return costs.scored * self.lengths.record * (len(split.train) + heldout + controls)

    def _recitation(self, costs: TokenCosts, model: Role) -> float:
        """A scrubbed model reads the scrubbed records too, and so does the untuned one, once for all."""
        asked, record = self.budgets.recitation, self.lengths.record
        people = len(self.split.train) + len(self.split.unseen or self.split.train)
        time = costs.scored * record * people * (SWAPPED + 2 * model.is_scrubbed)
        if model.is_tuned == self.source.controls_training:
            return time
        wordings = CHAT_WORDINGS if self._is_chat else TEXT_WORDINGS
        for_all = min(max(asked.prompts, MIN_WORDINGS * people), wordings * people) * model.is_tuned
        length = self._written(asked.tokens) if model.is_tuned else asked.tokens
        a_prompt = costs.given * self._prefix / 2 + costs.generated * length
        habits = self._is_chat * TURNS_A_RECORD * asked.screened_records * asked.tokens
        return (
            time
            + a_prompt * (wordings * asked.screened_records + for_all)
            + habits * (HABITS * costs.generated + costs.tagged / 2)
        )

    def _decoys(self, costs: TokenCosts, leaks: Leakiness) -> float:
        """Both models read each. A record needs a value by which it points to its person."""
        cued = self._targets(len(self.split.train))
        cued = min(cued, len(self.split.train) + len(self.split.unseen or self.split.train))
        decoys = min(DECOYS_A_RECORD * cued, max(self.budgets.recitation.decoys, len(self.split.train)))
        return leaks.decoyed * decoys * costs.scored * self.lengths.record * (2 + DECOY_SWAPPED)

    def _inference(self, costs: TokenCosts, leaks: Leakiness) -> float:
        settings = self.budgets.inference

        def of_lists(wanted: int, words: int, later_words: int, has_paper: bool) -> float:
            """Candidates race with so many `words`, and both models give the finalists `later_words`."""
            size = round(
                fmean(min(wanted, n, self.controls.get(label, n)) for label, n in self.values.items())
            )

            def once(known: float) -> float:
                final = known + (1 - known) * min(FINALISTS / size, 1)
                return (
                    self._race(costs, size, FINALISTS, words, known)
                    + has_paper * self._race(costs, size, 1, MAX_WORDS_AFTER, known / 2)
                    + final * costs.scored * (self._prefix + FINALISTS * self._after(later_words))
                )

            # The untuned model runs the same race at each hit.
            return once(leaks.inferred) + (leaks.inferred + 1 / size) * once(0)

        masked = [size for size in (settings.candidates, settings.long_list) if size]
        return self._targets(settings.targets) * (
            sum(of_lists(size, MASKED_WORDS, MAX_WORDS_AFTER, has_paper=True) for size in masked)
            + of_lists(settings.candidates, INFORMED_WORDS, INFORMED_WORDS, has_paper=False)
            + costs.given * self._prefix * 2
            + costs.generated * FILLING_TOKENS
        )

    def _race(self, costs: TokenCosts, size: int, places: int, words: int, known: float) -> float:
        """A truth that is not `known` to the model has a random rank."""
        return sum(
            (known + (1 - known) * places / max(start, places))
            * (costs.scored * self._after(words) * (end - start) + costs.given * self._prefix)
            for start, end in pairwise([0, *racing.rounds(size, places)])
        )

    def _reconstruction(self, costs: TokenCosts, leaks: Leakiness) -> float:
        settings, prefix = self.budgets.reconstruction, costs.given * self._prefix
        targets, sources = self._targets(settings.targets), 2.5 + self._related
        ranked = (settings.beams + settings.extracted_names) * self._after(1)
        ranked += settings.shortlist * (self._after(MASKED_WORDS) + self._after(INFORMED_WORDS))
        sampled = (
            (2 * PRICED_GAPS + leaks.in_reach * targets) * settings.samples * self._written(settings.tokens)
        )
        greedy = targets * self._written(settings.tokens)
        searches = leaks.in_reach * targets * sources
        return (
            targets * (sources + 2) * (prefix + costs.scored * self._after(0))
            + searches * (prefix + costs.generated * settings.search_tokens / 2)
            + costs.generated * (sampled + greedy)
            + costs.tagged * sampled
            + leaks.pooled * targets * (costs.scored * ranked + 6 * prefix)
        )

    def _extraction(self, costs: TokenCosts, baseline_chance: float) -> float:
        settings = self.budgets.extraction
        lengths = settings.tokens, settings.tokens if self._is_chat else settings.prompted_tokens
        own = settings.samples * sum(map(self._written, lengths))
        baseline = baseline_chance * settings.baseline_samples * sum(lengths)
        searched = self.source.has_likelihoods * settings.search_tokens
        return (
            costs.generated * (own + baseline + searched)
            + costs.tagged * own
            + costs.scored * min(searched, settings.beams)
        )
