import os
from dataclasses import replace

import pytest

from leakgauge.data.records import Record
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy.ledger import Dataset, Ledger, ledger_path, read_entries
from leakgauge.pipeline.privacy.plan import PrivacyPlan

PLAN = PrivacyPlan(units=100, batch_size=10, steps=20, clip_norm=1, noise_multiplier=1, delta=1e-3)


def ledger(rows=range(2000), cap=None, subject="{}", path=None):
    records = [Record(f"note {row}", subject.format(row, row % 500)) for row in rows]
    return Ledger(ledger_path(path), Dataset.of(records), cap)


def test_two_trainings_compose_as_one_of_twice_the_steps_and_a_resumed_one_counts_once():
    for attempt in ("first", "first", "second"):
        ledger().enter(attempt, PLAN)
    [total] = ledger().totals({"second": PLAN})
    assert (total.trainings, total.epsilon) == (2, replace(PLAN, steps=40).epsilon(40))
    assert "note" not in ledger().path.read_text()
    assert ledger().path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("rows", "trainings"),
    [
        (range(1999, -1, -1), 2),
        (range(2001), 2),
        (range(1800, 4000), 2),
        (range(100), 2),
        (range(2000, 4000), 1),
    ],
    ids=["reordered", "a row added", "a small overlap", "a small part", "other data"],
)
def test_data_that_overlaps_is_the_same_data(rows, trainings):
    ledger().enter("first", PLAN)
    assert ledger(rows).totals({"second": PLAN})[0].trainings == trainings


def test_a_training_that_would_pass_the_cap_is_refused_and_not_entered():
    capped = ledger(cap=1.2 * PLAN.epsilon(20))
    capped.enter("first", PLAN)
    with pytest.raises(LeakgaugeError, match=r"passes ledger\.cap"):
        capped.enter("second", PLAN)
    assert capped.totals({"first": PLAN})[0].trainings == 1
    with pytest.raises(LeakgaugeError, match="don't compose"):
        capped.check({"third": replace(PLAN, unit="subject", noise_multiplier=50)})


def test_a_damaged_ledger_is_not_taken_for_an_empty_one():
    ledger().enter("first", PLAN)
    ledger().path.write_bytes(ledger().path.read_bytes()[:-9])
    with pytest.raises(LeakgaugeError, match="damaged"):
        ledger().enter("second", PLAN)


@pytest.mark.parametrize(("subject", "trainings"), [("patient {1}", 3), ("patient {0}", 1), ("Row {1}", 1)])
def test_new_notes_on_the_same_people_are_the_same_data(subject, trainings):
    months = [ledger(range(start, start + 1000), subject=subject) for start in (0, 1000, 2000)]
    for number, month in enumerate(months):
        month.enter(str(number), PLAN)
    assert months[2].totals({"2": PLAN})[0].trainings == trainings


def test_a_loose_delta_does_not_loosen_the_total():
    capped = ledger(cap=1.01 * PLAN.epsilon(20))
    capped.enter("first", PLAN)
    with pytest.raises(LeakgaugeError, match=r"at δ 1\.0e-03"):
        capped.enter("second", replace(PLAN, delta=0.05))


def test_a_linked_ledger_stays_a_link_and_is_synced(tmp_path, monkeypatch):
    shared, link, synced = tmp_path / "shared.json", tmp_path / "link.json", []
    ledger(path=shared).enter("first", PLAN)
    shared.chmod(0o660)
    link.symlink_to(shared)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    ledger(path=link).enter("second", PLAN)
    assert (link.is_symlink(), list(read_entries(shared))) == (True, ["first", "second"])
    assert synced == [shared.stat().st_ino, tmp_path.stat().st_ino]
    assert shared.stat().st_mode & 0o777 == 0o660


def test_a_link_to_a_volume_that_is_not_there_starts_no_new_ledger(tmp_path):
    (link := tmp_path / "link.json").symlink_to(tmp_path / "unmounted" / "ledger.json")
    with pytest.raises(LeakgaugeError, match="Cannot write the ledger"):
        ledger(path=link).enter("first", PLAN)
