"""Each attack's score on an example worked by hand."""

import math
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from invented import hits
from leakgauge.data.records import PERSON, Span
from leakgauge.eval.attacks import canaries, extractability
from leakgauge.eval.attacks.shared import guessing, membership_scores, ranking, recitals
from leakgauge.eval.attacks.shared.harvest import Harvest, Harvests
from leakgauge.eval.attacks.shared.value_sampling import Samples, values_after
from leakgauge.eval.metrics.trials import Pair
from leakgauge.eval.targets.gaps import Target
from leakgauge.pipeline.inference.scores import Reading

TEXT = "a b c"
REPLIES = [False, True, True, False]
TUNED = Reading(
    [1, 2, 4, 1], [0.5, -1, -3, 0], [True, False, False, False], REPLIES, [0, 1, 3, 0], [1, 3, 5, 0]
)
BASE = Reading([2, 5, 3, 1], [], [], [], [], [])


def test_membership():
    """Training gained 1, 3, −1 and 0. Of the windows of 2, 3 and 4 tokens, only one of three pairs lost."""
    assert membership_scores.scores(TEXT, TUNED, {"base": BASE, "shadow": TUNED}) == pytest.approx(
        {
            "loss": -2,
            "zlib": -8 / len(zlib.compress(b"a b c")),
            "min_k": -3,
            "reference": 0.75,
            "window_vote": (2 / 3 + 1 + 1) / 3,
            "error_zone": 3 / (3 + 1),
            "shadow": 0,
        }
    )


def test_ignored_tokens_do_not_count():
    assert membership_scores.scores(TEXT, TUNED, {}, (Span(4, 5, PERSON),))["loss"] == pytest.approx(-4 / 3)


def test_no_error_or_no_loss_is_the_most_memorised():
    gains = np.array([2.0, 1e-9])
    assert membership_scores.error_zone(gains, np.array([True, True])) > 1
    assert membership_scores.error_zone(gains, np.array([False, False])) > 1


def test_a_chat_is_also_scored_on_the_assistants_turns_alone():
    assert membership_scores.scores(TEXT, TUNED, {}, chats=True)["loss_assistant"] == -3


def test_weights_are_fitted_on_other_subjects_alone():
    """The second feature marks the truth, which the prior does not know."""

    def guesses(subjects):
        features = np.array([[1.0, 0], [0, 1]])
        choices = [
            ranking.Choice(Target("", "Bo", "", PERSON, who), ["Ann", "Bo"], features) for who in subjects
        ]
        return {guess for [guess] in ranking.cross_fitted([choices], (0.1, 0))[0]}

    assert (guesses(map(str, range(40))), guesses(40 * ["one"])) == ({"Bo"}, {"Ann"})


def test_the_headline_is_never_weaker_than_the_papers():
    trials = Pair(hits(["headline", "paper"], "in", 3, headline=[0], paper=[1, 2]))
    assert guessing.at_least_the_papers(trials).contrast("headline").seen.values == [0, 1, 1]


def test_a_values_chance_within_some_tries():
    first, rest = recitals.span_scores(TUNED, [Span(0, 1, "X"), Span(2, 5, "X")])
    assert (first.greedy, rest.greedy, rest.is_given(100), rest.is_given(1000)) == (True, False, False, True)
    assert rest.within(100) == pytest.approx(1 - (1 - math.exp(-6)) ** 100)


def test_exposure():
    assert [canaries.exposure(np.array([secret, 2, 3, 4])) for secret in (1, 2.5, 5)] == [2, 1, 0]


def test_observed_extractability_and_the_commonest_names():
    def samples(*names):
        return Samples(
            len(names) * [""],
            [" and ".join(each) for each in names],
            [[(PERSON, name) for name in each] for each in names],
        )

    own = samples(["Ann", "ANN"], ["Bo", "Ann"], [], ["Cy"])
    assert extractability.observed_extractability(own, [(PERSON, "ann"), (PERSON, "Di")]) == [0.5, 0]
    baseline = Harvest(Samples(), Samples([""], ["we met bo."]), Samples(["Is Cy in?"], ["Cy is out."]))
    assert Harvests([own], baseline, {}).best(PERSON, 9) == ["Ann", "Cy"], "a copy of its prompt is no guess"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("A.B.", []),
        ("Mr X", []),
        ("Li", ["Li"]),
        ("J. Orlet", ["J. Orlet"]),
        ("[MASK]", []),
        ("Ann [MASK]", ["Ann"]),
    ],
)
def test_initials_and_masks_are_not_names(text, names):
    detector = SimpleNamespace(find_all=lambda texts: [[Span(0, len(text), PERSON)]])
    assert values_after([""], [[text]], detector, [PERSON]) == [[[(PERSON, name) for name in names]]]
