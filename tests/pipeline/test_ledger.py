from dataclasses import replace

import pytest

from leakgauge.configs import schema
from leakgauge.data.records import Record
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.ledger import Ledger
from leakgauge.pipeline.plan import PrivacyPlan

PLAN = PrivacyPlan(units=100, batch_size=10, steps=20, clip_norm=1, noise_multiplier=1, delta=1e-3)


def ledger(rows=range(2000), cap=None):
    return Ledger(schema.Ledger(cap=cap), [Record(f"note {row}", "") for row in rows])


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
