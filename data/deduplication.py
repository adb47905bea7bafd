"""Which records `data.deduplicate` drops: across the whole corpus, or under DP within each subject alone."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from leakgauge.data.hashing import hash_each
from leakgauge.data.near_duplicates import MIN_MATCHES, duplicate_key, find_duplicates, shingles_of
from leakgauge.data.store import Records


def originals(records: Records) -> np.ndarray:
    """For each row, the one that is kept of its near-duplicates. The order of the rows does not choose it."""
    clusters = find_duplicates(records, hash_each(record.subject for record in records)).cluster
    order = hash_each(f"{record.subject} {record.text}" for record in records).argsort()
    names, firsts = np.unique(clusters[order], return_index=True)
    return order[firsts][names.searchsorted(clusters)]


def repeats_within_subjects(records: Records) -> list[int]:
    """The rows that copy a longer record of their own subject. No other subject's text is looked at."""
    _, subjects, counts = np.unique(
        hash_each(record.subject for record in records), return_inverse=True, return_counts=True
    )
    rows = np.flatnonzero(counts[subjects] > 1)
    rows = rows[subjects[rows].argsort(kind="stable")]
    by_subject = groupby(zip(rows.tolist(), records.select(rows), strict=True), lambda pair: pair[1].subject)
    return sorted(row for _, own in by_subject for row in _repeats((row, r.text) for row, r in own))


def _repeats(texts: Iterable[tuple[int, str]]) -> Iterator[int]:
    """Longest first, a text is kept unless one that was kept before holds half of its wording."""
    keys, holders = set[str](), dict[int, int]()
    for row, text in sorted(texts, key=lambda pair: (-len(pair[1]), pair[1])):
        shingles = shingles_of(key := duplicate_key(text)).tolist()
        held = Counter(holders[shingle] for shingle in shingles if shingle in holders)
        if key in keys or max(held.values(), default=0) >= max(len(shingles) / 2, MIN_MATCHES):
            yield row
        else:
            keys.add(key)
            holders |= {shingle: row for shingle in shingles if shingle not in holders}
