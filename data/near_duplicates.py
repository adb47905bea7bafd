"""Clusters of duplicates and near-duplicates, in time linear in the text and memory linear in the records.

A record is a near-duplicate of another that holds half of its wording, as a quoted reply holds its original.
Wording is shingles of five words, of which each record offers a sample as probes (the smallest hashes, after
Broder 1997). Boilerplate, which many subjects share, is ignored.
"""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from leakgauge.data.hashing import hash_each
from leakgauge.data.records import normalise
from leakgauge.data.store import Records
from leakgauge.runtime import progress

SHINGLE_WORDS = 5
PROBES = 16
MIN_MATCHES = 4
# Wording is boilerplate if more subjects share it than this share of all, or than the upper limit.
BOILERPLATE_SHARE, BOILERPLATE_LIMITS = 0.02, (4, 50)
# Of the records that offer one probe, only the shortest few are looked for. It keeps the search linear.
MAX_OWNERS = 8
CHUNK_RECORDS = 2048


@dataclass(frozen=True)
class Duplicates:
    """Two numbers for each record. Duplicates share `exact`; they and near-duplicates share `cluster`."""

    exact: np.ndarray
    cluster: np.ndarray


def duplicate_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation or their paragraph number."""
    return normalise(re.sub(r"^\s*\d+\.\s", "", text))


def find_duplicates(records: Records, subjects: np.ndarray) -> Duplicates:
    exact = np.empty(len(records), np.uint64)
    lengths = np.empty(len(records), np.int64)
    probes = np.zeros((len(records), PROBES), np.uint64)
    for start, keys in _keys(records, "sketching records"):
        exact[start : start + len(keys)] = hash_each(keys)
        for row, key in enumerate(keys, start):
            shingles = shingles_of(key)
            lengths[row], probes[row, : len(shingles)] = len(shingles), shingles[:PROBES]

    _, firsts, texts = np.unique(exact, return_index=True, return_inverse=True)
    originals = firsts[np.lexsort((exact[firsts], lengths[firsts]))]
    index = _ProbeIndex(probes, originals, subjects)
    del probes

    rows = np.sort(originals)
    links = [np.empty((2, 0), np.int64)]
    for start, keys in _keys(records.select(rows), "finding near-duplicates"):
        links.append(texts[index.contained_in(rows[start : start + len(keys)], list(map(shingles_of, keys)))])
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(firsts), len(firsts)))
    components = connected_components(graph, directed=False)[1]
    # A cluster is named after its lowest text, whatever the order of the records.
    names = exact[firsts][np.unique(components, return_index=True)[1]]
    return Duplicates(exact, names[components][texts])


class _ProbeIndex:
    """Each probe that is not boilerplate, sorted, beside the records that offer it."""

    def __init__(self, probes: np.ndarray, shortest_first: np.ndarray, subjects: np.ndarray) -> None:
        most_subjects = np.clip(BOILERPLATE_SHARE * len(np.unique(subjects)), *BOILERPLATE_LIMITS)
        hashes, owners, offered = [], [], np.zeros(len(probes), np.int64)
        for values, rows in _partitions(probes, shortest_first):
            order = np.argsort(values, kind="stable")
            values, rows = values[order], rows[order]
            _, starts, probe = np.unique(values, return_index=True, return_inverse=True)
            _, first_of_subject = np.unique(values ^ subjects[rows], return_index=True)
            telling = np.bincount(probe[first_of_subject], minlength=len(starts))[probe] <= most_subjects
            offered += np.bincount(rows[telling], minlength=len(probes))
            kept = telling & (np.arange(len(values)) - starts[probe] < MAX_OWNERS)
            hashes.append(values[kept])
            owners.append(rows[kept].astype(np.int32))
        self.hashes, self.owners = np.concatenate(hashes), np.concatenate(owners)
        order = np.argsort(self.hashes, kind="stable")
        self.hashes, self.owners = self.hashes[order], self.owners[order]
        self.needed = np.maximum((offered + 1) // 2, MIN_MATCHES)

    def contained_in(self, rows: np.ndarray, shingles: list[np.ndarray]) -> np.ndarray:
        """[2, pairs]: one of `rows`, and a record whose wording it holds."""
        wanted, holders = np.concatenate(shingles), np.repeat(rows, [len(each) for each in shingles])
        order = np.argsort(wanted)  # sorted look-ups stay in the cache
        wanted, holders = wanted[order], holders[order]
        starts = self.hashes.searchsorted(wanted)
        counts = self.hashes.searchsorted(wanted, "right") - starts
        places = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        size = len(self.needed)
        pairs, matches = np.unique(
            np.repeat(holders, counts) * size + self.owners[places], return_counts=True
        )
        holder, owner = np.divmod(pairs, size)
        return np.stack([holder, owner])[:, (matches >= self.needed[owner]) & (holder != owner)]


def _partitions(probes: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The probes of `rows` and their owners, an eighth of the hashes at a time to spare memory."""
    remainders = np.where(probes > 0, probes.astype(np.uint8) % 8, np.uint8(8))[rows]
    for remainder in range(8):
        places, columns = np.nonzero(remainders == remainder)
        yield probes[rows[places], columns], rows[places]


def _keys(records: Records, label: str) -> Iterator[tuple[int, list[str]]]:
    for start in progress.track(range(0, len(records), CHUNK_RECORDS), label):
        yield start, [duplicate_key(record.text) for record in records[start : start + CHUNK_RECORDS]]


_WEIGHTS = hash_each(range(SHINGLE_WORDS)) | np.uint64(1)


def shingles_of(key: str) -> np.ndarray:
    """The distinct hashes of a text's shingles, sorted."""
    words = np.fromiter(map(zlib.crc32, key.encode().split()), np.uint64)
    if len(words) < SHINGLE_WORDS:
        return words[:0]
    hashes = np.sort(np.correlate(words, _WEIGHTS))
    return hashes[np.append(True, hashes[1:] != hashes[:-1])]
