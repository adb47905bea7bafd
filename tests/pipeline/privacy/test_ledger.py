import json
import os

import pytest

from leakgauge.data.hashing import hash_each
from leakgauge.data.records import Record
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy.accounting import epsilon
from leakgauge.pipeline.privacy.ledger import Ledger, ledger_path, read_entries
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.privacy.population import Population
from support import changed

PLAN = PrivacyPlan.of(units=100, batch_size=10, steps=20, clip_norm=1, noise_multiplier=1, delta=1e-3)


def ledger(rows=range(2000), cap=None, subject="{}", path=None):
    records = [Record(f"note {row}", subject.format(row, row % 500)) for row in rows]
    return Ledger(ledger_path(path), Population.of(records), cap)


def test_two_trainings_compose_as_one_of_twice_the_steps_and_a_resumed_one_counts_once():
    for attempt in ("first", "first", "second"):
        ledger().enter(attempt, PLAN)
    [total] = ledger().totals({"second": PLAN})
    assert (total.trainings, total.epsilon) == (2, pytest.approx(epsilon(changed(PLAN, steps=40))))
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
    capped = ledger(cap=1.2 * epsilon(PLAN))
    capped.enter("first", PLAN)
    with pytest.raises(LeakgaugeError, match=r"passes ledger\.cap"):
        capped.enter("second", PLAN)
    assert capped.totals({"first": PLAN})[0].trainings == 1
    with pytest.raises(LeakgaugeError, match="don't compose"):
        capped.check({"third": changed(PLAN, unit="subject", noise_multiplier=50)})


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
    capped = ledger(cap=1.01 * epsilon(PLAN))
    capped.enter("first", PLAN)
    with pytest.raises(LeakgaugeError, match=r"at δ 1\.0e-03"):
        capped.enter("second", changed(PLAN, delta=0.05))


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


BY_SUBJECT = changed(PLAN, unit="subject")


def filed(pairs, cap=None):
    return Ledger(ledger_path(None), Population.of([Record(text, subject) for subject, text in pairs]), cap)


def kinds(one, other):
    """How many trainings each total has, once both have been trained on by subject."""
    filed(one).enter("first", BY_SUBJECT)
    return [total.trainings for total in filed(other).totals({"second": BY_SUBJECT})]


def test_every_extract_and_any_one_shared_person_composes_with_a_large_training():
    filed((f"patient {n}", f"note {n}") for n in range(100_000)).enter("large", BY_SUBJECT)
    for start in range(0, 100_000, 2500):
        extract = filed((f"patient {n}", f"later note {n}") for n in range(start, start + 200))
        assert extract.totals({"extract": BY_SUBJECT})[0].trainings == 2
    strangers = [(f"stranger {n}", f"other note {n}") for n in range(500)]
    assert filed(strangers).totals({"new": BY_SUBJECT})[0].trainings == 1
    assert filed([*strangers, ("patient 7", "new")]).totals({"new": BY_SUBJECT})[0].trainings == 2


LONG = 10 * "a long note "
NOTES = [(str(n), f"note {n}" if n else LONG) for n in range(100)]


@pytest.mark.parametrize(
    ("other", "trainings"),
    [
        ([(f"doctor {n % 10}", text) for n, (_, text) in enumerate(NOTES)], [1, 1]),
        ([(str(n % 10), text) for n, (_, text) in enumerate(NOTES)], [1, 1]),
        ([("doctor", LONG), *((f"doctor {n}", f"letter {n}") for n in range(99))], [1, 1]),
        ([(f"doctor {n % 7}", text) for n, (_, text) in enumerate(2 * NOTES)], [1, 1]),
        ([("ward b", "note 3"), *((f"ward b {n}", f"letter {n}") for n in range(99))], [2]),
        ([("7", "note 8"), *((str(n), f"letter {n}") for n in range(99))], [2]),
        ([(f"ward b {n}", "note 3" if n < 5 else f"letter {n}") for n in range(99)], [1]),
    ],
    ids=[
        "by doctor",
        "by doctor, with ids that patients have too",
        "one note under a doctor",
        "every note under two doctors",
        "other patients, of whom one may be the same or have said the same",
        "the same patients, of whom two said the same",
        "other patients, and a phrase that many of them have",
    ],
)
def test_only_subjects_of_one_kind_have_a_total(other, trainings):
    assert kinds(NOTES, other) == trainings
    if len(trainings) > 1:
        with pytest.raises(LeakgaugeError, match="subject of another kind"):
            filed(other, cap=99).check({"second": BY_SUBJECT})


def test_an_extract_is_of_one_kind_with_a_file_in_which_its_texts_recur():
    everyone = [(str(n), f"request {n % 20}") for n in range(100)]
    assert kinds(everyone, everyone[:10]) == [2]


def test_rows_without_a_subject_are_known_by_their_text():
    rows = [(f"Row {n}", text) for n, (_, text) in enumerate(NOTES)]
    assert kinds(rows, rows[:1]) == [2]


def test_the_hashes_are_keyed_and_stored_once_for_each_corpus(tmp_path):
    def stored(name):
        for attempt in ("first", "second"):
            ledger(path=tmp_path / name).enter(attempt, PLAN)
        assert len(json.loads((tmp_path / name).read_text())["populations"]) == 1
        return read_entries(tmp_path / name)["first"].population.subjects

    one, other = stored("one.json"), stored("other.json")
    unkeyed = hash_each(["7"]).tobytes()
    assert unkeyed in ledger().population.subjects
    assert (len(one), unkeyed in one, one[:8] in other) == (8 * 2000, False, False)
