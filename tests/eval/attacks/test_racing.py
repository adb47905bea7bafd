from random import Random

from hypothesis import given
from hypothesis import strategies as st

from leakgauge.eval.attacks.shared import racing
from leakgauge.eval.targets.candidates import Lists
from leakgauge.eval.targets.gaps import Target

TRUTH = "0"


def race(rows, places, favourites=None):
    """Each row maps its candidates to their losses. It returns the leaders, and how many were scored."""
    targets, scored = len(rows) * [Target("", TRUTH, "", "ACCOUNT_NUMBER")], set()

    def losses(some):
        scored.update((at, value) for at, values in enumerate(some.candidates) for value in values)
        return [[row[value] for value in values] for row, values in zip(rows, some.candidates, strict=True)]

    lists = Lists(targets, list(map(list, rows)))
    leaders = racing.leaders(lists, losses, places, favourites and Lists(targets, favourites))
    return leaders.candidates, len(scored)


def row_of(size, random, advantage=0.0):
    """Losses are rounded, so that many tie."""
    order = random.sample(range(size), size)
    return {str(value): round(random.gauss(0, 1) - advantage * (value == 0), 1) for value in order}


def best_of(row, places):
    return sorted(row, key=row.get)[:places]


@given(st.integers(1, 300), st.integers(1, 50), st.floats(0, 4), st.integers(0, 10**6), st.booleans())
def test_the_race_ends_as_scoring_every_candidate_would(size, places, advantage, seed, has_favourites):
    random = Random(seed)
    rows = [row_of(random.randint(1, size), random, advantage) for _ in range(8)]
    favourites = [random.sample(list(row), min(3, len(row))) for row in rows] if has_favourites else None
    for row, found in zip(rows, race(rows, places, favourites)[0], strict=True):
        best = best_of(row, places)
        assert found == best if TRUTH in best else TRUTH not in found


def test_every_spelling_of_the_truth_stays_in_the_race():
    assert race([{"1": 1.0, "2": 1.0, "3": 1.0, TRUTH: 2.0, "4": 1.0, " 0": 0.0}], 1)[0] == [[" 0"]]


def test_a_list_without_the_truth_is_not_scored():
    assert race([{"1": 0.0, "2": 1.0}], 1) == ([[]], 0)


def test_a_model_that_knows_nothing_scores_few_candidates_and_fewer_with_good_favourites():
    rows = [row_of(100, Random(seed)) for seed in range(300)]
    assert race(rows, 4)[1] < 300 * 25
    assert race(rows, 4, [best_of(row, 4) for row in rows])[1] < 300 * 12
