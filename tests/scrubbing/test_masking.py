import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakgauge.data.records import PERSON, Span, merge
from leakgauge.scrubbing.masking import MASK, scrub
from leakgauge.scrubbing.names import names_in

TEXT = "abcdefghijklmnopqrstuvwxyz"


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 6))))
def test_overlapping_spans_remove_exactly_the_characters_they_cover(extents):
    spans = [Span(start, start + length, PERSON) for start, length in extents]
    kept = [letter for at, letter in enumerate(TEXT) if not any(s.start <= at < s.end for s in spans)]
    assert scrub(TEXT, merge(spans)).replace(MASK, "") == "".join(kept)


def test_each_span_becomes_one_mask():
    spans = merge([Span(0, 3, PERSON), Span(2, 9, "URL"), Span(14, 16, PERSON)])
    assert scrub("Ann Orlet met Bo.", spans) == "[MASK] met [MASK]."
    assert spans[0].label == "URL"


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
    assert names_in(text, (Span(0, len(text), PERSON),)) == names
