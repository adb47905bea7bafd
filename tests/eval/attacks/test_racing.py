from random import Random

from hypothesis import given
from hypothesis import strategies as st

from leakgauge.eval.attacks import inference
from leakgauge.eval.attacks.shared import racing
from leakgauge.eval.targets.candidates import Lists
from leakgauge.eval.targets.gaps import Target
from leakgauge.pipeline.inference.scores import Score


def race(rows):
    """Each row maps its candidates to their losses. "0" is the truth."""
    lists = Lists(len(rows) * [Target("", "0", "", "PERSON")], list(map(list, rows)))

    def measure(some):
        return [[row[value] for value in values] for row, values in zip(rows, some.candidates, strict=True)]

    return racing.raced(lists, measure, inference._has_lost)


def row_of(size, random, advantage=0.0):
    def losses(value):
        in_gap, record = (random.gauss(0, 1) - advantage * (value == 0) for _ in range(2))
        return inference._Losses(in_gap, 0.0, Score(record, 1))

    return {str(value): losses(value) for value in random.sample(range(size), size)}


@given(st.integers(2, 300), st.floats(0, 4), st.integers(0, 10**6))
def test_a_truth_that_either_attack_could_pick_is_held_against_every_rival(size, advantage, seed):
    rows = [row_of(size, Random(seed + at), advantage) for at in range(8)]
    for row, found in zip(rows, race(rows), strict=True):
        best = sorted(row, key=lambda value: -row[value].merit)[: racing.LOST_TO]
        papers = (min(each, key=lambda value: row[value].record.mean) for each in (row, found))
        assert len(set(map("0".__eq__, papers))) == 1
        assert list(found.items()) == list(row.items()) or "0" not in best


def test_a_model_that_knows_nothing_scores_a_third_of_long_lists():
    found = race([row_of(100, Random(seed)) for seed in range(300)])
    assert sum(map(len, found)) < 300 * 100 / 3
