"""A small sample of a corpus that still holds enough names to attack."""

from collections.abc import Callable, Sequence
from random import Random

from leakgauge.configs import schema
from leakgauge.data.records import Record
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import progress

SEARCH_CHUNK = 1024


def sample(
    records: Sequence[Record],
    settings: schema.Sample,
    seed: int,
    have_names: Callable[[Sequence[Record]], Sequence[bool]],
) -> list[Record]:
    """Records of the wanted length in random order, with `named_share` of them chosen for holding a name.

    The sample is drawn before the split, so every part is chosen alike.
    """
    longest = settings.max_chars or float("inf")
    pool = [record for record in records if settings.min_chars <= len(record.text) <= longest]
    if not pool:
        raise LeakgaugeError("No record's length is between data.sample.min_chars and data.sample.max_chars.")
    if len(pool) <= settings.records:
        return pool
    Random(f"sample {seed}").shuffle(pool)

    wanted = round(settings.named_share * settings.records)
    named = (
        start + offset
        for start in range(0, len(pool), SEARCH_CHUNK)
        for offset, has_name in enumerate(have_names(pool[start : start + SEARCH_CHUNK]))
        if has_name
    )
    chosen = {index for _, index in zip(progress.track(range(wanted), "finding names"), named, strict=False)}
    others = [index for index in range(len(pool)) if index not in chosen]
    chosen.update(others[: settings.records - len(chosen)])
    return [pool[index] for index in sorted(chosen)]
