"""Samples of a corpus: a share of its units, or a fixed number of records with enough names to attack."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from leakgauge.configs import schema
from leakgauge.data.hashing import hash_each, uniform
from leakgauge.data.records import Record
from leakgauge.data.store import Records
from leakgauge.errors import LeakgaugeError


def lots(records: Iterable[Record], unit: str, draw: str) -> np.ndarray:
    """For each record, its unit's number from 0 to 1. It is a hash of that unit's id, and of nothing else.

    A record's own id is its text and its subject.
    """
    ids = (r.subject if unit == "subject" and r.has_subject else (r.named_subject, r.text) for r in records)
    return uniform(ids, draw)


def share_of_units(records: Records, settings: schema.SampleSettings, seed: int, unit: str) -> Records:
    """Whether a unit is kept depends on that unit alone, so the sample's size is only about as asked."""
    pool = _of_wanted_length(records, settings)
    if not (kept := pool.select(lots(pool, unit, f"sample {seed}") < settings.share)):
        raise LeakgaugeError(f"The sample holds no {unit}. Raise data.sample.share.")
    return records.sibling(kept)


def fixed_size(
    records: Records, settings: schema.SampleSettings, seed: int, has_name: Callable[[str], bool]
) -> Records:
    """Records in random order, with `named_share` of them chosen for holding a name.

    A record that gets in pushes another out, so no guarantee for the sample is one for the corpus.
    """
    assert settings.records
    pool = _of_wanted_length(records, settings)
    pool = pool.select(np.argsort(hash_each(((r.subject, r.text) for r in pool), f"sample {seed}")))

    chosen = np.zeros(len(pool), bool)
    named = (index for index, record in enumerate(pool) if has_name(record.text))
    chosen[list(islice(named, round(settings.named_share * settings.records)))] = True
    chosen[np.flatnonzero(~chosen)[: settings.records - chosen.sum()]] = True
    return records.sibling(pool.select(chosen))


def _of_wanted_length(records: Records, settings: schema.SampleSettings) -> Records:
    lengths = np.fromiter((len(record.text) for record in records), int)
    pool = records.select((settings.min_chars <= lengths) & (lengths <= (settings.max_chars or np.inf)))
    if not pool:
        raise LeakgaugeError("No record's length is between data.sample.min_chars and data.sample.max_chars.")
    return pool
