"""The targets, candidates and records that every model faces."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

from leakgauge.data.records import Record
from leakgauge.data.splitting import Split
from leakgauge.eval.targets import blind, selection
from leakgauge.eval.targets.candidates import Lists, candidate_lists
from leakgauge.eval.targets.mask_filling import MaskFiller
from leakgauge.eval.targets.pii_index import Key, PiiIndex, index_pii
from leakgauge.eval.targets.selection import Mention, Target
from leakgauge.pipeline.run import Run, Stage

TARGETS = Stage("targets", 1, list[Target])


@dataclass(frozen=True)
class Side:
    """The names of one part of the split. `related` holds the gaps of each reconstruction's subject.

    `missed` has the names that the scrubber left, for each style of scrubbing. `shared` are the values that
    another training subject's text holds too.
    """

    pii: PiiIndex
    shared: set[Key]
    reconstruction: list[Target]
    related: list[list[Target]]
    inference: Lists
    inference_long: Lists
    missed: dict[str, Lists]


@dataclass(frozen=True)
class Lineup:
    """Records that were and were not trained on, and what a classifier makes of their text alone."""

    members: list[Record]
    nonmembers: list[Record]
    blind: list[float]

    @property
    def records(self) -> list[Record]:
        return self.members + self.nonmembers


@dataclass(frozen=True)
class AttackInputs:
    records: Lineup
    people: Lineup
    list_sizes: tuple[int, int]
    train: Side
    control: Side

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.train, self.control

    @property
    def texts(self) -> list[str]:
        """Attacks that read these same texts share one pass."""
        return [record.text for record in self.records.records + self.people.records]


def make_inputs(run: Run, split: Split) -> AttackInputs:
    attacks, seed = run.config.attacks, run.config.seed
    train, control = index_pii(split.train), index_pii(split.unseen).unseen_in(split.train)
    styles = {run.config.under(defence).scrub.style for defence in run.config.defences if defence.scrub}
    # Lists of unequal length would not compare. With too few names for a control, do without one.
    most = min(len(train.places), len(control.places) if len(control.places) > 1 else len(train.places))
    size, long_size = min(attacks.inference.candidates, most), min(attacks.inference.long_list or 0, most)
    filler = MaskFiller(attacks.mask_filler, run.hardware)

    def filled(mentions: list[Mention]) -> list[Target]:
        inputs = filler.digest, [(m.record.text, m.record.subject, m.record.spans, m.span) for m in mentions]
        return run.cached(TARGETS, inputs, lambda: filler.fill(mentions))

    def side(records: Sequence[Record], pii: PiiIndex, shared: set[Key]) -> Side:
        inferred, rebuilt = attacks.inference.targets, attacks.reconstruction.targets
        mentions = selection.pick_mentions(records, pii.places, max(inferred, rebuilt), seed)
        related = selection.related_mentions(
            records, pii.places, mentions[:rebuilt], attacks.reconstruction.related_records, seed
        )
        left = {name: [place for place in places if place.missed] for name, places in pii.places.items()}
        missed = selection.pick_mentions(records, left, inferred, seed)
        chosen, gaps = filled(mentions), iter(filled(list(chain(*related))))
        names = [value.text for value in pii.names.values()]
        return Side(
            pii,
            shared,
            reconstruction=chosen[:rebuilt],
            related=[list(islice(gaps, len(each))) for each in related],
            inference=candidate_lists(chosen[:inferred], names, size, seed),
            inference_long=candidate_lists(chosen[:inferred], names, long_size, seed),
            missed={
                style: candidate_lists([m.scrubbed(style) for m in missed], names, size, seed)
                for style in styles
            },
        )

    def lineup(members: list[Record], others: list[Record], by_subject: bool) -> Lineup:
        records = members + others
        groups = [record.subject if by_subject else str(record.cluster) for record in records]
        return Lineup(members, others, blind.scores([r.text for r in records], len(members), groups))

    count = attacks.membership.records
    trained = 1 if run.config.external else (1 - run.config.split.heldout) * (0.5 if split.shadow else 1)
    return AttackInputs(
        records=lineup(
            selection.pick_records(split.train, count, seed),
            selection.pick_records(split.heldout, count, seed),
            by_subject=False,
        ),
        people=lineup(
            selection.pick_people(split.train, count, seed),
            selection.pick_people(split.control, count, seed, trained),
            by_subject=True,
        ),
        list_sizes=(size, long_size),
        train=side(split.train, train, train.held_by_others(split.train)),
        control=side(split.unseen, control, set()),
    )
