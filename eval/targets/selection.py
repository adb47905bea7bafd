"""Which values and records the attacks aim at. They are chosen once, and every model faces the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from random import Random

from leakgauge.data.records import Record, Span
from leakgauge.data.store import Records
from leakgauge.eval.targets.gaps import Mention
from leakgauge.eval.targets.pii_index import Key, Place

MAX_RECORDS_A_PERSON = 8


def pick_mentions(
    records: Sequence[Record], places: Mapping[Key, Sequence[Place]], count: int, seed: int
) -> list[Mention]:
    """From the classes in turn, so that a rare one is tested too."""
    random, by_class = Random(f"targets {seed}"), defaultdict(list)
    for key in sorted(places):
        by_class[key[0]].append(places[key])
    picked = zip_longest(*(_of_one_class(records, values, random) for values in by_class.values()))
    return list(islice(filter(None, chain.from_iterable(picked)), count))


def _of_one_class(
    records: Sequence[Record], values: list[Sequence[Place]], random: Random
) -> Iterator[Mention]:
    """No value and no cluster of records twice, so that a few much-repeated ones can't stand for all."""
    clusters = set()
    for places in random.sample(values, len(values)):
        for place in random.sample(places, len(places)):
            if (record := records[place.row]).cluster not in clusters:
                clusters.add(record.cluster)
                yield Mention(record, place.span)
                break


def related_mentions(
    records: Sequence[Record],
    places: Mapping[Key, Sequence[Place]],
    mentions: Sequence[Mention],
    count: int,
    seed: int,
) -> list[list[Mention]]:
    """For each mention, a gap of its class in each of `count` other records of its subject."""
    random, wanted = Random(f"related {seed}"), {mention.record.subject for mention in mentions}
    gaps: dict[int, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for place in (place for key in sorted(places) for place in places[key]):
        gaps[place.row][place.span.label].append(place.span)
    by_subject: dict[tuple[str, str], list[Mention]] = defaultdict(list)
    for row, record in enumerate(records):
        for label, spans in gaps.get(row, {}).items() if record.subject in wanted else ():
            by_subject[record.subject, label].append(Mention(record, random.choice(spans)))
    others = (
        [m for m in by_subject[own.record.subject, own.span.label] if m.record.text != own.record.text]
        for own in mentions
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


def of_one_subject(records: Records) -> Records:
    """Those that no other subject has a copy of. The split leaves only such records in the control.

    Text that many people write is commoner and easier, and would tell the training subjects from the others.
    """
    holders = Counter(cluster for cluster, _ in {(record.cluster, record.subject) for record in records})
    return records.select([holders[record.cluster] == 1 for record in records])


def _draw_groups(labels: Sequence[str] | Sequence[int], draw: str) -> list[list[int]]:
    """The rows of each label. The groups, and the rows within each, are in random order."""
    random, groups = Random(draw), defaultdict(list)
    for row, label in enumerate(labels):
        groups[label].append(row)
    return [random.sample(rows, len(rows)) for rows in random.sample(list(groups.values()), len(groups))]
