import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakgauge.data.records import PERSON, Span, merge
from leakgauge.scrubbing.replacing import MASK, around, scrub
from support import person_spans

TEXT = "abcdefghijklmnopqrstuvwxyz"


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 6))))
def test_overlapping_spans_remove_exactly_the_characters_they_cover(extents):
    spans = [Span(start, start + length, PERSON) for start, length in extents]
    kept = [letter for at, letter in enumerate(TEXT) if not any(s.start <= at < s.end for s in spans)]
    assert scrub(TEXT, merge(spans))[0].replace(MASK, "") == "".join(kept)


def test_each_span_becomes_one_mask():
    spans = merge([Span(0, 3, PERSON), Span(2, 9, "URL"), Span(14, 16, PERSON)])
    assert scrub("Ann Orlet met Bo.", spans)[0] == "[MASK] met [MASK]."
    assert scrub("Ann Orlet met Bo.", spans, "tag")[0] == "[URL] met [PERSON]."
    assert spans[0].label == "URL"


def surrogates(*names):
    text = " met ".join(names)
    scrubbed, places = scrub(text, person_spans(text), "surrogate")
    assert around(scrubbed, places) == around(text, person_spans(text))
    return [scrubbed[place.start : place.end] for place in places]


def test_surrogates_are_consistent_within_a_record():
    ann, bo, again = surrogates("Ann Orlet", "Bo Orlet", "Ann Orlet")
    assert ann == again != bo
    assert ann.split()[1] == bo.split()[1] != "Orlet"


def test_a_surrogate_depends_neither_on_other_records_nor_on_the_name_that_it_hides():
    first = surrogates("Ann Orlet")
    surrogates("Cy Dorn", "Ann Orlet")
    assert surrogates("Ann Orlet") == first == surrogates("Zorn Quillet")


def test_a_surrogate_is_never_the_name_that_it_hides():
    [drawn] = surrogates("Ann Orlet")
    assert not set(surrogates(drawn)[0].split()) & set(drawn.split())


@pytest.mark.parametrize(
    ("value", "label", "shape"),
    [
        ("(020) 7946-0123", "PHONE_NUMBER", r"\(0\d\d\) \d{4}-0\d{3}"),
        ("MRN-00421x", "REFERENCE", r"[A-Z]{3}-0\d{4}[a-z]"),
        ("four one five", "REFERENCE", r"(?:(?:zero|one|two|three|four|five|six|seven|eight|nine) ?){3}"),
        ("03/24/1981", "DATE_TIME", r"0[1-9]/1[012]/(?:19|20)\d\d"),
        ("3rd of June", "DATE_TIME", r"(?:1st|2nd|3rd|[4-9]th) of [A-Z][a-z]+"),
        ("76-year-old", "DATE_TIME", r"\d\d-year-old"),
        ("EUR 1,200", "AMOUNT", r"EUR \d,\d{3}"),
        ("14 Orlet Street", "ADDRESS", r"\d\d (?!Orlet)[A-Z][a-z]+ Street"),
        ("3C:A9:F4:7B:E2:1D", "MAC_ADDRESS", r"(?:[\dA-F]{2}:?){6}"),
        ("ann orlet", PERSON, r"[a-z]+ [a-z]+"),
        ("ORLET, A.", PERSON, r"[A-Z]+, [A-Z]\."),
    ],
)
def test_a_surrogate_keeps_the_kind_and_the_shape(value, label, shape):
    new = scrub(value, (Span(0, len(value), label),), "surrogate")[0]
    assert new != value
    assert re.fullmatch(shape, new)
