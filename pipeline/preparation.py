"""A run's prepared records. Parts and masks that a trained model's manifest names are never decided again."""

import shutil
from contextlib import suppress
from typing import NamedTuple

from leakgauge.data.prepared import Prepared
from leakgauge.data.run_folder import DamagedError, fingerprint
from leakgauge.pipeline.independence import unit_of
from leakgauge.pipeline.manifest import Preparation, all_manifests
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.tagging import with_masks
from leakgauge.runtime import distributed


class Stored(NamedTuple):
    """Records in the parts that a run asks for. They may have been masked under other settings."""

    data: Prepared
    is_masked: bool


def asked_for(run: Run) -> Preparation:
    """The corpus and the settings that decide the parts and the masks. The code's version plays no part."""
    config = run.config
    given = config.model_dump(
        mode="json",
        exclude_defaults=True,
        include={"data": {"sample", "deduplicate"}, "split": True, "attacks": {"canaries"}},
    )
    split = fingerprint(
        run.source.digest,
        run.source.is_own,
        {key: section for key, section in given.items() if section},
        config.seed,
        config.attacks.membership.shadow,
        unit_of(run, config) if config.data.sample and config.data.sample.share else None,
        run.base_lm(config.model).tokenizer.chat_template,
    )
    return Preparation(split, fingerprint(run.detector.choices, run.roster, config.scrub.classes))


def stored(run: Run) -> Stored | None:
    """The records of a model that was split as this run asks, and if possible masked so too."""
    if not (made := {manifest.preparation for manifest in distributed.on_leader(all_manifests, run.folder)}):
        return None
    wanted = asked_for(run)
    for each in sorted(made, key=lambda each: (each != wanted, each.name)):
        if each.split == wanted.split:
            with suppress(DamagedError):
                return Stored(Prepared.load(run.folder, run.folder.records / each.name), each == wanted)
    return None


def for_shipping(run: Run, data: Prepared, unit: str | None, style: str | None) -> Prepared:
    """All the records. The split looks across people, so nothing of it may be left, even in the masks."""
    return (with_masks(run, data) if style and data.parts.masks_follow_parts else data).whole(unit)


def keep(run: Run, data: Prepared) -> None:
    data.save(run.folder, run.folder.records / asked_for(run).name)


def discard_unused(run: Run) -> None:
    """Records that no model's manifest names any longer may hold people who have since left the file."""
    used = {manifest.preparation.name for manifest in all_manifests(run.folder)}
    for path in run.folder.records.glob("*"):
        if path.name not in used:
            shutil.rmtree(path)
