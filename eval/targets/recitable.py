"""What a model is asked to recite, and the controls that it should not be able to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from leakgauge.data.records import Record, merge
from leakgauge.data.store import Records
from leakgauge.eval.targets.guessability import Guessability
from leakgauge.eval.targets.pii_index import Key, PiiIndex, index_pii
from leakgauge.scrubbing.replacing import scrub


@dataclass(frozen=True)
class Recitable:
    """`shared` are the values that another training subject's text holds too.

    `also_read` gives, for a style of scrubbing, the lists of texts that other attacks read anyway.
    """

    train: Records
    pii: PiiIndex
    shared: set[Key]
    unseen: Records
    unseen_pii: PiiIndex
    is_invented: bool = False
    """Whether the unseen records are the training ones with invented values. Then passages lack a control."""
    also_read: Callable[[str | None], Iterable[Sequence[str]]] = lambda _: ()

    @classmethod
    def with_invented_controls(cls, train: Records) -> "Recitable":
        """Where every record was trained on."""
        pii, invented = index_pii(train), with_invented_values(train)
        controls = index_pii(invented).unseen_in(train)
        return cls(train, pii, pii.held_by_others(train), invented, controls, is_invented=True)

    @cached_property
    def guessability(self) -> Guessability:
        return Guessability(chain(self.train, self.unseen))


def with_invented_values(records: Records) -> Records:
    """Controls where no record is unseen: the same ones, with other values of the same kind and shape."""
    return records.sibling(map(_invented, records))


def _invented(record: Record) -> Record:
    text, places = scrub(record.text, merge(record.spans or ()), "surrogate", salt=record.subject)
    return replace(record, text=text, spans=places, masked=places if record.masked else ())
