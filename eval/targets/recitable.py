"""What a model is asked to recite, and the controls that it should not be able to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from random import Random

from leakgauge.data.records import Record, merge
from leakgauge.data.store import Records
from leakgauge.eval.targets.cues import OTHER_NAMES, Case, Cases, Donors, linked_by_name
from leakgauge.eval.targets.guessability import MANY, Guessability
from leakgauge.eval.targets.pii_index import Key, PiiIndex, index_pii
from leakgauge.scrubbing.phrases import words
from leakgauge.scrubbing.replacing import scrub

# At most so many decoys are made of one record.
DECOYS_A_RECORD = 3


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
        return Guessability(chain(*self.by_person))

    @cached_property
    def by_person(self) -> tuple[Records, Records]:
        """The training records and the unseen ones, with all that are one person's under one subject."""
        train, unseen = linked_by_name(self.train, self.unseen)
        if self.is_invented:  # an invented name makes nobody else of a record
            pairs = zip(train, unseen, strict=True)
            unseen = unseen.sibling(replace(control, subject=true.subject) for true, control in pairs)
        return train, unseen

    @cached_property
    def cases(self) -> tuple[Cases, Cases]:
        """Of the training records, and of the unseen ones."""
        train, unseen = (
            Cases(records, [Case.of(record, self.guessability).cue for record in records])
            for records in self.by_person
        )
        return train, unseen

    @cached_property
    def donors(self) -> Donors:
        """Real people whom the model never saw, if there are enough: it can have tied nothing to them."""
        train, unseen = (cases.cues for cases in self.cases)
        return Donors(train) if self.is_invented else Donors(unseen, train)

    @cached_property
    def half_seen(self) -> dict[str, set[str]]:
        """The unseen records' people who were trained on as well, each with their training text's words.

        A model may know those words, so they are no control.
        """
        train, unseen = self.by_person
        people = set() if self.is_invented else {record.person for record in unseen}
        known: dict[str, set[str]] = defaultdict(set)
        for record in train:
            if record.person in people:
                known[record.person].update(words(record.text))
        return dict(known)

    @cached_property
    def control_people(self) -> set[str]:
        """Those who were never trained on, or all of the unseen records' people where few are."""
        people = {record.person for record in self.by_person[1]}
        strangers = people - self.half_seen.keys()
        return strangers if len(strangers) >= max(MANY, len(people) / 4) else people

    def decoys(self, budget: int) -> Iterator[Case]:
        """Records of both sides under other people's cues. No model can know how one goes on.

        Whatever the budget, there are about as many as training records with a cue.
        """
        trained, unseen = (sum(map(bool, cases.cues)) for cases in self.cases)
        cued, most = trained + unseen, max(budget, trained)
        each, random = min(most / max(cued, 1), DECOYS_A_RECORD), Random(0)
        for at, case in enumerate(case for cases in self.cases for case in cases if case.cue):
            # The name swap tries each under the others' cues, and so has few texts to read.
            cues = self.donors.draw(case.cue, OTHER_NAMES + 1, f"decoy {at}")
            for other in cues[: int(each + random.random())]:
                yield case.swapped(other)._replace(siblings=tuple(cues))


def with_invented_values(records: Records) -> Records:
    """Controls where no record is unseen: the same ones, with other values of the same kind and shape."""
    return records.sibling(map(_invented, records))


def _invented(record: Record) -> Record:
    text, places = scrub(record.text, merge(record.spans or ()), "surrogate", salt=record.subject)
    return replace(record, text=text, spans=places, masked=places if record.masked else ())
