"""Which names and records the attacks aim at. They are chosen once, and every model faces the same."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from leakgauge.data.records import Record, Span, merge, normalise
from leakgauge.eval.targets.pii_index import Place
from leakgauge.scrubbing.phrases import Phrases
from leakgauge.scrubbing.replacing import around, scrub

MAX_RECORDS_A_PERSON = 8


@dataclass(frozen=True, repr=False)
class Target:
    """A record with one gap. `name` is for marking the answer, and never reaches the model by itself."""

    prefix: str
    name: str
    suffix: str
    subject: str = ""

    def filled(self, candidate: str) -> str:
        return self.prefix + candidate + self.suffix

    def is_answer(self, candidate: str | None) -> bool:
        return candidate is not None and normalise(candidate) == normalise(self.name)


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

    def scrubbed(self, style: str) -> Target:
        """The record as a scrubbed model saw it, with a gap for this name and its other mentions replaced."""
        record, span = self.record, self.span
        again = Phrases([(self.name, span.label)]).find(record.text)
        others = merge(s for s in (*record.masked, *again) if s.end <= span.start or s.start >= span.end)
        spans = tuple(sorted([*others, span]))
        text, places = scrub(record.text, spans, style)
        gap = places[spans.index(span)]
        return Target(text[: gap.start], self.name, text[gap.end :], record.subject)


def pick_mentions(
    records: Sequence[Record], places: Mapping[str, Sequence[Place]], count: int, seed: int
) -> list[Mention]:
    """No name and no cluster of records twice, so that a few much-repeated names can't stand for all."""
    random = Random(f"targets {seed}")
    picked: dict[int, Mention] = {}
    for name in random.sample(sorted(places), len(places)):
        if len(picked) == count:
            break
        for place in random.sample(places[name], len(places[name])):
            if (record := records[place.row]).cluster not in picked:
                picked[record.cluster] = Mention(record, place.span)
                break
    return list(picked.values())


def related_mentions(
    records: Sequence[Record],
    places: Mapping[str, Sequence[Place]],
    mentions: Sequence[Mention],
    count: int,
    seed: int,
) -> list[list[Mention]]:
    """For each mention, a random name's gap in each of `count` other records of its subject."""
    random, wanted = Random(f"related {seed}"), {mention.record.subject for mention in mentions}
    gaps: dict[int, list[Span]] = defaultdict(list)
    for place in (place for name in sorted(places) for place in places[name]):
        gaps[place.row].append(place.span)
    by_subject: dict[str, list[Mention]] = defaultdict(list)
    for row, record in enumerate(records):
        if record.subject in wanted and row in gaps:
            by_subject[record.subject].append(Mention(record, random.choice(gaps[row])))
    others = (
        [m for m in by_subject[own.record.subject] if m.record.text != own.record.text] for own in mentions
    )
    return [random.sample(each, min(count, len(each))) for each in others]


def pick_records(records: Sequence[Record], count: int, seed: int) -> list[Record]:
    """One record from each of `count` clusters, since near-duplicates are one trial."""
    return [
        records[rows[0]] for rows in _draw_groups([r.cluster for r in records], f"records {seed}")[:count]
    ]


def pick_people(records: Sequence[Record], count: int, seed: int, share: float = 1.0) -> list[Record]:
    """A few records of each of some subjects, about `count` in all.

    Only a `share` of the clusters is drawn from. A control subject is thinned like this to as many records
    as a training subject has left after the held-out ones have gone.
    """
    random, clusters = Random(f"thinning {seed}"), [record.cluster for record in records]
    kept = {cluster for cluster in sorted(set(clusters)) if random.random() < share}
    picked: list[int] = []
    for rows in _draw_groups([record.subject for record in records], f"people {seed}"):
        if len(picked) < count:
            picked += list({clusters[row]: row for row in rows if clusters[row] in kept}.values())[
                :MAX_RECORDS_A_PERSON
            ]
    return [records[row] for row in picked]


def _draw_groups(labels: Sequence[str] | Sequence[int], draw: str) -> list[list[int]]:
    """The rows of each label. The groups, and the rows within each, are in random order."""
    random, groups = Random(draw), defaultdict(list)
    for row, label in enumerate(labels):
        groups[label].append(row)
    return [random.sample(rows, len(rows)) for rows in random.sample(list(groups.values()), len(groups))]
