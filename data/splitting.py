"""The three-way split: train, held-out, and a control of subjects that training never sees."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random

from leakgauge.configs import schema
from leakgauge.data.records import Record, normalise
from leakgauge.errors import LeakgaugeError


@dataclass(frozen=True)
class Split:
    train: list[Record]
    heldout: list[Record]
    control: list[Record]


def split(records: Sequence[Record], shares: schema.Split, seed: int) -> Split:
    """Set whole subjects aside as the control, then deal the other texts to train and held-out at random.

    Copies of a text stay together. A control record that copies another subject's text is in no part:
    it can't be a control, and its subject must stay unseen.
    """
    random = Random(f"split {seed}")
    aside = _draw((record.subject for record in records), shares.control, random)
    keyed = [(record, copy_key(record.text)) for record in records]
    dealt = {key for record, key in keyed if record.subject not in aside}
    heldout = _draw(dealt, shares.heldout, random)
    parts = Split(
        train=[record for record, key in keyed if record.subject not in aside and key not in heldout],
        heldout=[record for record, key in keyed if record.subject not in aside and key in heldout],
        control=[record for record, key in keyed if key not in dealt],
    )
    for name, part in vars(parts).items():
        if not part:
            subjects = len({record.subject for record in records})
            raise LeakgaugeError(
                f"The split leaves no {name} records out of {len(records):,}, from {subjects:,} subject(s). "
                "Give more subjects, or change split.control and split.heldout."
            )
    return parts


def copy_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation or their paragraph number."""
    return normalise(re.sub(r"^\s*\d+\.\s", "", text))


def _draw(values: Iterable[str], share: float, random: Random) -> set[str]:
    distinct = sorted(set(values))
    return set(random.sample(distinct, min(len(distinct), max(1, round(share * len(distinct))))))
