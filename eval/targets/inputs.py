"""The targets, candidates and records that every model faces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, islice

from leakgauge.configs.schema import AttackSettings
from leakgauge.data.chats import is_chat
from leakgauge.data.records import Record, class_of
from leakgauge.data.splitting import Split
from leakgauge.data.store import Records
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.targets import blind, budgets, selection
from leakgauge.eval.targets.candidates import Lists, candidate_lists
from leakgauge.eval.targets.gaps import Mention, Target
from leakgauge.eval.targets.mask_filling import MaskFiller
from leakgauge.eval.targets.pii_classes import CLASSES, PiiClass, pii_class
from leakgauge.eval.targets.pii_index import PiiIndex, index_pii
from leakgauge.eval.targets.recitable import Recitable
from leakgauge.pipeline.run import Run, Stage
from leakgauge.pipeline.tagging import texts_of

TARGETS = Stage("targets", 3, list[Target])


@dataclass(frozen=True)
class Side:
    """The values of one part of the split, and the gaps where they stood.

    `related` holds other gaps of each reconstruction's subject. `missed` has the values that the scrubber
    left, for each style of scrubbing.
    """

    pii: PiiIndex
    reconstruction: list[Target]
    reconstruction_informed: list[Target]
    related: list[list[Target]]
    inference: Lists
    inference_informed: Lists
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
    """`classes` are those that are guessed. `unseen` are the records that must show no recitation.

    `pii` is that of the training text. The gaps of the `sides` are made when an attack first wants them.
    """

    budgets: AttackSettings
    split: Split
    pii: PiiIndex
    control_pii: PiiIndex
    unseen: Records
    classes: dict[str, PiiClass]
    records: Lineup
    people: Lineup
    list_sizes: tuple[int, int]
    make_sides: Callable[[], tuple[Side, Side]]

    @cached_property
    def sides(self) -> tuple[Side, Side]:
        """Of the training text, and of the control."""
        return self.make_sides()

    @property
    def texts(self) -> list[str]:
        """Attacks that read these same texts share one pass."""
        return [record.text for record in self.records.records + self.people.records]

    def scrubbed_texts(self, style: str) -> list[str]:
        return list(texts_of(self.records.records, style))

    @cached_property
    def chats(self) -> bool:
        return any(is_chat(record.text) for record in self.records.members)

    @cached_property
    def recitable(self) -> Recitable:
        train, is_control = self.split.train, self.unseen is self.split.unseen
        return Recitable(
            train,
            self.pii,
            self.pii.held_by_others(train),
            self.unseen,
            self.control_pii if is_control else index_pii(self.unseen).unseen_in(train),
            is_invented=not self.split.heldout,
            also_read=cache(
                lambda style: (
                    [self.texts, *([self.scrubbed_texts(style)] if style else [])] * bool(self.split.heldout)
                )
            ),
        )


def chosen_classes(settings: AttackSettings) -> set[str]:
    """Those that are guessed, or none for all."""
    return set(map(class_of, settings.classes or ()))


def make_inputs(run: Run, split: Split) -> AttackInputs:
    given, seed = run.config.attacks, run.config.seed
    chosen = chosen_classes(given)
    train, control = index_pii(split.train, chosen), index_pii(split.unseen, chosen).unseen_in(split.train)
    for name in sorted(chosen - {*CLASSES, *run.config.detector.patterns, *train.by_class}):
        raise LeakgaugeError(f"attacks.classes: the text holds no {name}. Choose from {', '.join(CLASSES)}.")
    attacks = budgets.resolved(given, train.counts)
    styles = {run.config.under(defence).scrub.style for defence in run.config.defences if defence.scrub}
    most = _comparable(train.by_class, control.by_class)
    sizes, long_sizes = (
        {label: min(wanted or 0, count) for label, count in most.items()}
        for wanted in (attacks.inference.candidates, attacks.inference.long_list)
    )
    if (source := run.config.model_source).has_likelihoods:
        MaskFiller(attacks.mask_filler, run.hardware).require_fit()

    def filled(filler: MaskFiller, mentions: list[Mention]) -> list[Target]:
        if not source.has_likelihoods:  # only attacks that score texts need them
            return [mention.informed() for mention in mentions]
        inputs = filler.digest, [(m.record.text, m.record.person, m.record.spans, m.span) for m in mentions]
        return run.cached(TARGETS, inputs, lambda: filler.fill(mentions))

    def side(records: Sequence[Record], pii: PiiIndex, filler: MaskFiller) -> Side:
        inferred, rebuilt = attacks.inference.targets, attacks.reconstruction.targets
        places = {key: each for key, each in pii.places.items() if key[0] in most}
        firsts = {key: [place for place in each if place.first] for key, each in places.items()}
        mentions = selection.pick_mentions(records, firsts, max(inferred, rebuilt), seed)
        related = selection.related_mentions(
            records, places, mentions[:rebuilt], attacks.reconstruction.related_records, seed
        )
        left = {key: [place for place in each if place.missed] for key, each in places.items()}
        missed = selection.pick_mentions(records, left, inferred, seed)
        masked, gaps = filled(filler, mentions), iter(filled(filler, list(chain(*related))))
        informed, values = [mention.informed() for mention in mentions], pii.by_class
        return Side(
            pii,
            reconstruction=masked[:rebuilt],
            reconstruction_informed=informed[:rebuilt],
            related=[list(islice(gaps, len(each))) for each in related],
            inference=candidate_lists(masked[:inferred], values, sizes, seed),
            inference_informed=candidate_lists(informed[:inferred], values, sizes, seed),
            inference_long=candidate_lists(masked[:inferred], values, long_sizes, seed),
            missed={
                style: candidate_lists([m.scrubbed(style) for m in missed], values, sizes, seed)
                for style in styles
            },
        )

    def sides() -> tuple[Side, Side]:
        filler = MaskFiller(attacks.mask_filler, run.hardware)
        return side(split.train, train, filler), side(split.unseen, control, filler)

    def lineup(members: list[Record], others: list[Record], by_subject: bool) -> Lineup:
        records = members + others
        groups = [record.subject if by_subject else str(record.cluster) for record in records]
        return Lineup(members, others, blind.scores([r.text for r in records], len(members), groups))

    count = attacks.membership.records
    trained = (1 - run.config.split.heldout) * (0.5 if split.shadow else 1) if source.controls_training else 1
    examples = control.by_class
    return AttackInputs(
        attacks,
        split,
        train,
        control,
        unseen=split.heldout if run.heldout else split.unseen,
        classes={label: pii_class(label).fitted(examples.get(label, ())) for label in train.by_class},
        records=lineup(
            selection.pick_records(split.train, count, seed),
            selection.pick_records(split.heldout, count, seed),
            by_subject=False,
        ),
        people=lineup(
            selection.pick_people(selection.of_one_subject(split.train), count, seed),
            selection.pick_people(split.control if split.heldout else (), count, seed, trained),
            by_subject=True,
        ),
        list_sizes=(max(sizes.values(), default=0), max(long_sizes.values(), default=0)),
        make_sides=sides,
    )


def _comparable(train: dict[str, list[str]], control: dict[str, list[str]]) -> dict[str, int]:
    """The classes that have a control, each with the longest list that both sides can fill.

    If none has enough values for a control, all do without one.
    """
    both = {label: min(len(values), len(control.get(label, ()))) for label, values in train.items()}
    return {label: n for label, n in both.items() if n > 1} or {label: len(v) for label, v in train.items()}
