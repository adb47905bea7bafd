"""Roughly how long each attack takes on one model. The dry run and the progress bar both go by it."""

from collections import Counter
from typing import NamedTuple

from leakgauge.configs.model_source import ModelSource
from leakgauge.configs.schema import AttackSettings
from leakgauge.data.chats import is_chat
from leakgauge.data.splitting import Split
from leakgauge.eval.attacks.reconstruction import PRICED_LISTS
from leakgauge.eval.attacks.shared.ranking import INFORMED_WORDS, MASKED_WORDS
from leakgauge.eval.attacks.shared.rewording import MIN_WORDINGS
from leakgauge.eval.targets.gaps import MAX_WORDS_AFTER
from leakgauge.runtime.sequences import spaced
from leakgauge.runtime.text import CHARS_A_TOKEN

# The shares of gaps at which a search is run, and whose pool holds the truth.
IN_REACH, HOPEFUL = 0.15, 0.06
# The tokens of a candidate value, and those that filling one record's masks is worth.
VALUE_TOKENS, FILLING_TOKENS = 4, 150
# About how many wordings are screened, and how often the untuned model reads a record under other names.
CHAT_WORDINGS, TEXT_WORDINGS, SWAPPED = 50, 4, 2


class TokenCosts(NamedTuple):
    """The time for a token that is scored, generated or tagged. The defaults give only their proportions."""

    scored: float = 1.0
    generated: float = 1.8
    tagged: float = 1.4


class Workload(NamedTuple):
    a: tuple

    @classmethod
    def of(cls, *a):
        return cls(a)

    def times(self, costs, **k):
        return attack_times(self.a[0], self.a[1], costs, source=self.a[3], **k)


def attack_times(
    attacks: AttackSettings,
    split: Split,
    costs: TokenCosts,
    *,
    is_base: bool,
    scrubbed: bool,
    source: ModelSource,
) -> Counter[str]:
    """Work that attacks share falls to the first that needs it."""
    inferred, rebuilt, drawn = attacks.inference, attacks.reconstruction, attacks.extraction
    probe = spaced(split.train, 256)
    record = sum(len(each.text) for each in probe) / len(probe) / CHARS_A_TOKEN
    lists, gaps = (
        sum(min(len(p), a.targets) for p in (split.train, split.unseen)) for a in (inferred, rebuilt)
    )

    rest, masked, informed = (
        VALUE_TOKENS + min(1.2 * words, record / 2)
        for words in (MAX_WORDS_AFTER, MASKED_WORDS, INFORMED_WORDS)
    )
    ranked = inferred.candidates * (rest + masked + informed) + (inferred.long_list or 0) * (rest + masked)
    weighed = (rebuilt.beams + rebuilt.extracted_names) * VALUE_TOKENS + rebuilt.shortlist * (
        masked + informed
    )
    pools = 4 * PRICED_LISTS + 2 * HOPEFUL * gaps
    searched = IN_REACH * gaps * (3 + rebuilt.related_records) * rebuilt.search_tokens
    samples = (drawn.samples + is_base * drawn.baseline_samples) * (drawn.tokens + drawn.prompted_tokens)
    continued = rebuilt.samples * rebuilt.tokens
    asked, people = attacks.recitation, len(split.train) + len(split.unseen)
    wordings = CHAT_WORDINGS if is_chat(probe[0].text) else TEXT_WORDINGS
    for_all = min(max(asked.prompts, MIN_WORDINGS * people), wordings * people)
    reworded = (is_base == source.controls_training) * (
        wordings * asked.screened_records + (not is_base) * for_all
    )
    times = {
        "perplexity": costs.scored * record * (len(split.train) + len(split.heldout) + len(split.control)),
        # Once on this model, and once for all the scrubbed ones on the untuned.
        "recitation": costs.scored * record * scrubbed * 1.5 * (len(split.train) + len(split.heldout))
        + costs.scored * record * (is_base * SWAPPED * people + reworded / 2)
        + costs.generated * reworded * asked.tokens,
        "inference": costs.scored * lists * (ranked + 3 * record + FILLING_TOKENS),
        "reconstruction": costs.scored * (pools * weighed + 3 * gaps * record)
        + costs.generated * (gaps * continued + searched + samples + (not is_base) * drawn.search_tokens)
        + costs.tagged * (samples + pools * continued),
        "extractability": costs.scored * drawn.estimated_names * drawn.estimated_slots * VALUE_TOKENS,
    }
    return Counter(times)
