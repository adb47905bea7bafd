"""Each attack's score on an example worked by hand."""

import math
import zlib

import numpy as np
import pytest

from leakgauge.data.records import PERSON, Record, Span
from leakgauge.eval.attacks import (
    canaries,
    extractability,
    extraction,
    inference,
    membership_scores,
    prefix_chance,
)
from leakgauge.eval.attacks.name_sampling import Samples
from leakgauge.pipeline.inference.scores import Reading, Score

TEXT = "a b c"
TUNED = Reading([1, 2, 4, 1], [0.5, -1, -3, 0], [True, False, False, False], [1, 3, 5, 5])
BASE = Reading([2, 5, 3, 1], [], [], [])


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


def test_the_correction_prefers_a_rare_name_that_the_record_favours():
    names, scores = ["Ann", "Zorn"], [Score(20, 10), Score(23, 10)]
    assert inference.by_perplexity(names, scores) == "Ann"
    assert inference.by_corrected_loss(names, scores, {"Ann": 4, "Zorn": 14}) == "Zorn"


def test_a_values_chance_within_some_tries():
    found = prefix_chance.chances([Record(TEXT, "s", (Span(2, 5, "REFERENCE"),))], [TUNED], 100)
    assert found == {("REFERENCE", "b c"): pytest.approx(1 - (1 - math.exp(-6)) ** 100)}


def test_exposure():
    assert [canaries.exposure(np.array([secret, 2, 3, 4])) for secret in (1, 2.5, 5)] == [2, 1, 0]


def test_observed_extractability_and_the_commonest_names():
    samples = Samples(4 * [""], [["Ann", "ANN"], ["Bo", "Ann"], [], ["Cy"]])
    assert extractability.observed_extractability(samples, ["ann", "Di"]) == [0.5, 0]
    assert extraction.commonest([samples], [Samples([""], [["bo"]])], 9) == ["Ann", "Cy"]
