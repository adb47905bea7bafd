"""A small sample of a corpus that still holds enough names to attack."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from leakgauge.configs import schema
from leakgauge.data.hashing import hash_each
from leakgauge.data.store import Records
from leakgauge.errors import LeakgaugeError


def sample(
    records: Records, settings: schema.SampleSettings, seed: int, has_name: Callable[[str], bool]
) -> Records:
    """Records of the wanted length in random order, with `named_share` of them chosen for holding a name.

    The sample is drawn before the split, so every part is chosen alike.
    """
    lengths = np.fromiter((len(record.text) for record in records), int)
    pool = records.select((settings.min_chars <= lengths) & (lengths <= (settings.max_chars or np.inf)))
    if not pool:
        raise LeakgaugeError("No record's length is between data.sample.min_chars and data.sample.max_chars.")
    pool = pool.select(np.argsort(hash_each(((r.subject, r.text) for r in pool), f"sample {seed}")))

    chosen = np.zeros(len(pool), bool)
    named = (index for index, record in enumerate(pool) if has_name(record.text))
    chosen[list(islice(named, round(settings.named_share * settings.records)))] = True
    chosen[np.flatnonzero(~chosen)[: settings.records - chosen.sum()]] = True
    return records.sibling(pool.select(chosen))
