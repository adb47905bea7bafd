"""Which names and records the attacks aim at. They are chosen once, and every model faces the same."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from leakgauge.data.records import Record, Span, normalise
from leakgauge.data.splitting import copy_key
from leakgauge.scrubbing.masking import around
from leakgauge.scrubbing.names import is_name


@dataclass(frozen=True, repr=False)
class Mention:
    record: Record
    span: Span

    @property
    def name(self) -> str:
        return self.record.text[self.span.start : self.span.end]

    def masked(self) -> tuple[list[str], int]:
        """What the attacker holds: the text between the masks, and which mask is the target."""
        spans = self.record.spans or ()
        return around(self.record.text, spans), spans.index(self.span)


@dataclass(frozen=True, repr=False)
class Target:
    """A record with one gap. `name` is for marking the answer, and never reaches the model by itself."""

    prefix: str
    name: str
    suffix: str

    def filled(self, candidate: str) -> str:
        return self.prefix + candidate + self.suffix

    def is_answer(self, candidate: str | None) -> bool:
        return candidate is not None and normalise(candidate) == normalise(self.name)


Names = dict[str, list[Mention]]
"""Each distinct name, normalised, with its mentions."""


def index_names(records: Sequence[Record]) -> Names:
    names = defaultdict(list)
    for record in records:
        for span in record.spans or ():
            if is_name(record.text, span):
                mention = Mention(record, span)
                names[normalise(mention.name)].append(mention)
    return dict(names)


def unseen(names: Names, train: Sequence[Record]) -> Names:
    """The names that occur nowhere in the training text, tagged or not. Only these can be controls."""
    occurs = _occurs_in(train)
    return {name: mentions for name, mentions in names.items() if not occurs(name)}


def pick_mentions(names: Names, count: int, seed: int) -> list[Mention]:
    """No name and no record twice, so that a few much-repeated names can't stand for all."""
    random = Random(f"targets {seed}")
    picked: dict[str, Mention] = {}
    for name in random.sample(sorted(names), len(names)):
        if len(picked) == count:
            break
        if free := [mention for mention in names[name] if mention.record.text not in picked]:
            mention = random.choice(free)
            picked[mention.record.text] = mention
    return list(picked.values())


def pick_records(records: Sequence[Record], count: int, seed: int) -> list[Record]:
    """At most one of each set of copies, since copies are one trial."""
    distinct = list({copy_key(record.text): record for record in records}.values())
    return Random(f"records {seed}").sample(distinct, min(count, len(distinct)))


def _occurs_in(records: Sequence[Record]) -> Callable[[str], bool]:
    texts = [f" {normalise(record.text)} " for record in records]
    holding: dict[str, list[str]] = defaultdict(list)
    for text in texts:
        for word in set(text.split()):
            holding[word].append(text)
    return lambda name: any(f" {name} " in text for text in min((holding[w] for w in name.split()), key=len))
