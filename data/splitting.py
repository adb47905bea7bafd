"""The split: train, held-out, and a control of subjects that training never sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from leakgauge.configs import schema
from leakgauge.data.hashing import hash_each, lowest_share
from leakgauge.data.near_duplicates import find_duplicates
from leakgauge.data.store import Records
from leakgauge.errors import LeakgaugeError

Draw = Callable[[np.ndarray, float], np.ndarray]
"""From some hashes and a share to a mask of about that share of them."""


@dataclass(frozen=True)
class Split:
    """`shadow` is empty unless a shadow model is wanted."""

    train: Records
    heldout: Records
    control: Records
    shadow: Records

    @property
    def unseen(self) -> Records:
        """Where control names come from. A model trained elsewhere may have no unseen subjects."""
        return self.control or self.heldout


def split(
    records: Records, shares: schema.SplitSettings, seed: int, shadow: bool = False, draw: Draw = lowest_share
) -> Split:
    """Set whole subjects aside as the control, then deal the other clusters to train and held-out at random.

    A control record that duplicates another subject's text is in no part: it can't be a control, and its
    subject must stay unseen. A shadow model gets half of what would have been trained on.
    """
    subjects = hash_each((record.subject for record in records), f"control {seed}")
    clusters = find_duplicates(records, subjects).cluster

    def deal(among: np.ndarray, share: float, name: str) -> np.ndarray:
        dealt = np.zeros_like(among)
        dealt[among] = draw(hash_each(clusters[among], name), share)
        return dealt

    aside = draw(subjects, shares.control)
    heldout = deal(~aside, shares.heldout, f"held-out {seed}")
    rest = ~aside & ~heldout
    shadowed = deal(rest, 0.5, f"shadow {seed}") if shadow else np.zeros_like(rest)
    masks = {
        "train": rest & ~shadowed,
        "heldout": heldout,
        "control": aside & ~np.isin(clusters, clusters[~aside]),
    }
    for name, mask in masks.items():
        if not mask.any():
            raise LeakgaugeError(
                f"The split leaves no {name} records out of {len(records):,}, from "
                f"{len(np.unique(subjects)):,} subject(s) and {len(np.unique(clusters)):,} text(s) that are "
                "not near-duplicates. Give more of them, or change split.control and split.heldout."
            )
    return _parts(records, clusters, **masks, shadow=shadowed)


def whole(records: Records) -> Split:
    """With every record in the training part."""
    clusters = find_duplicates(records, hash_each(record.subject for record in records)).cluster
    every = np.ones(len(records), bool)
    return _parts(records, clusters, train=every, heldout=~every, control=~every, shadow=~every)


def as_given(train: Records, heldout: Records) -> Split:
    """The split of a model trained elsewhere. A held-out duplicate of training text is in no part.

    The control is those held-out records whose subjects are not in the training text, if there are any.
    """
    records = train.sibling(chain(train, heldout))
    subjects = hash_each(record.subject for record in records)
    clusters = find_duplicates(records, subjects).cluster
    trained = np.arange(len(records)) < len(train)
    unseen = ~np.isin(clusters, clusters[trained])
    if not unseen.any():
        raise LeakgaugeError(
            "Every record of external.heldout is a duplicate or near-duplicate of training text. Give "
            "records that the model was not trained on."
        )
    control, nobody = unseen & ~np.isin(subjects, subjects[trained]), np.zeros_like(trained)
    return _parts(records, clusters, train=trained, heldout=unseen, control=control, shadow=nobody)


def _parts(records: Records, clusters: np.ndarray, **masks: np.ndarray) -> Split:
    marked = records.sibling(replace(r, cluster=int(f)) for r, f in zip(records, clusters, strict=True))
    return Split(**{name: marked.select(mask) for name, mask in masks.items()})
