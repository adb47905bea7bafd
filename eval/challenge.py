"""The targets, candidates and records that every model faces."""

from dataclasses import dataclass

from leakgauge.data.records import Record
from leakgauge.data.splitting import Split
from leakgauge.eval.attacks.inference import candidate_lists
from leakgauge.eval.mask_filling import MaskFiller
from leakgauge.eval.targets import Names, Target, index_names, pick_mentions, pick_records, unseen
from leakgauge.pipeline.run import Run


@dataclass(frozen=True)
class Side:
    """The targets from one part of the split."""

    reconstruction: list[Target]
    inference: list[Target]
    candidates: list[list[str]]


@dataclass(frozen=True)
class Challenge:
    members: list[Record]
    nonmembers: list[Record]
    training_names: list[str]
    list_size: int
    train: Side
    control: Side


def make_challenge(run: Run, split: Split) -> Challenge:
    attacks, seed = run.config.attacks, run.config.seed
    train, control = index_names(split.train), unseen(index_names(split.control), split.train)
    # Lists of unequal length would not compare. With too few names for a control, do without one.
    size = min(attacks.inference.candidates, len(train), len(control) if len(control) > 1 else len(train))
    filler = MaskFiller(attacks.mask_filler, run.hardware)

    def side(names: Names) -> Side:
        mentions = pick_mentions(names, max(attacks.inference.targets, attacks.reconstruction.targets), seed)
        targets = run.cached(
            "targets", list[Target], (filler.digest, mentions), lambda: filler.fill(mentions)
        )
        inference = targets[: attacks.inference.targets] if len(names) >= size > 1 else []
        lists = candidate_lists(inference, names, size, seed)
        return Side(targets[: attacks.reconstruction.targets], inference, lists)

    return Challenge(
        members=pick_records(split.train, attacks.membership.records, seed),
        nonmembers=pick_records(split.heldout, attacks.membership.records, seed),
        training_names=sorted(train),
        list_size=size,
        train=side(train),
        control=side(control),
    )
