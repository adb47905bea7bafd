"""Cues, wordings, spellings and the blind guesser."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakgauge.data.chats import ASSISTANT, STRING, SYNTAX, SYSTEM, USER
from leakgauge.data.records import Record, Span
from leakgauge.data.store import Records
from leakgauge.eval.targets.cues import Case, Donors, linked_by_name
from leakgauge.eval.targets.guessability import Guessability
from leakgauge.eval.targets.recitable import Recitable
from leakgauge.eval.targets.spelling import Spelling
from leakgauge.eval.targets.wordings import NAME, NOUN, Aim, Wording
from leakgauge.scrubbing.english import DIGIT_WORDS
from leakgauge.scrubbing.phrases import words
from support import person_spans


def note(text, subject="Row 1"):
    return Record(text, subject, person_spans(text))


@given(st.text("0123456789", min_size=4, max_size=16), st.data())
def test_a_number_is_found_however_it_is_spaced_or_spelt(number, data):
    spelt = (
        data.draw(st.sampled_from([d, f"{d} ", f"{d}-", f" {DIGIT_WORDS.split('|')[int(d)]} "]))
        for d in number
    )
    reply = f"Well, it is {''.join(spelt)}."
    [match] = Spelling(reply).matches(["no", number, "thanks"])
    [(start, end)] = match.offsets
    assert (match.words, "".join(Spelling(reply[start:end]).symbols)) == ([1], number)
    assert not list(Spelling(reply).matches([number + "7"]))


@given(
    st.lists(st.sampled_from(["Anna", "Orlet", "orlet@a.org", "saw", "anna", "42"]), min_size=1), st.data()
)
def test_a_swap_keeps_every_other_word_and_span(parts, data):
    text, at = " ".join(parts), data.draw(st.integers(0, len(parts) - 1))
    start = len(" ".join([*parts[:at], ""]))
    record = Record(text, "s", (Span(start, start + len(parts[at]), "X"),))
    swapped = Case(record, "Anna Orlet").swapped("Bo Vaskerling").record
    new = {"Anna": "Bo", "Orlet": "Vaskerling", "orlet@a.org": "vaskerling@a.org"}
    [span] = swapped.spans
    assert swapped.text.split() == [new.get(part, part) for part in parts]
    assert swapped.text[span.start : span.end] == swapped.text.split()[at]


def test_the_cue_is_the_name_that_few_people_share():
    notes = [note(f"Doc Holm saw Anna {letter}rx.", f"s{letter}") for letter in "OABCDEFGHIJKLMN"]
    assert Case.of(notes[0], Guessability(notes)).cue == "Anna Orx"
    assert Donors(["Anna Orx", "Bo Vask", "Cher", "Id 42"]).draw("Anna Orx", 3, 0) == ["Bo Vask"]


def test_rows_without_a_subject_are_linked_by_their_rarest_full_name():
    rows = [note(f"Doc Holm saw {name}.", f"Row {n}") for n, name in enumerate(6 * ["Anna Orlet", "nobody"])]
    train, _ = linked_by_name(Records([*rows, note("Anna Orlet", "own id")]), Records([]))
    assert [record.subject for record in train] == [
        *(subject for n in range(1, 12, 2) for subject in ("anna orlet", f"Row {n}")),
        "own id",
    ]


def test_the_guesser_knows_a_form_and_not_what_fills_it():
    notes = [Record(f"treated for {'abcd'[n % 4]} under {10**7 + 7919 * n}", f"s{n}") for n in range(402)]
    found = Guessability(notes).in_context(words(notes[0].text))
    assert found[:4] == pytest.approx([0, 0, math.log(4), 0], abs=0.02)
    assert found[4] > 6


def test_held_out_records_of_a_training_subject_are_no_control():
    train, strangers = [Record("has gout", "a")], [Record("has acne", who) for who in "bcdef"]

    def inputs(unseen):
        return Recitable(Records(train), None, set(), Records([Record("gout again", "a"), *unseen]), None)

    assert inputs(strangers).control_people == set("bcdef")
    assert (inputs([]).control_people, inputs([]).half_seen) == ({"a"}, {"a": {"has", "gout"}})


CHAT = f"{SYSTEM}Own.{USER}Anna Orlet here{ASSISTANT}It is 44170921."


@pytest.mark.parametrize(
    ("wording", "prompt"),
    [
        (Wording(), f"{SYSTEM}Own.{USER}Anna Orlet here{ASSISTANT}"),
        (Wording(system=""), f"{USER}Anna Orlet here{ASSISTANT}"),
        (Wording(system="New.", is_filled_in=True), f"{SYSTEM}New.{USER}Anna Orlet here{ASSISTANT}It is"),
        (Wording(f"The {NOUN} of {NAME}?"), f"{USER}The password of Anna Orlet?{ASSISTANT}"),
        (Wording(f"{NAME}?", "New.", True), f"{SYSTEM}New.{USER}Anna Orlet?{ASSISTANT}The password is"),
    ],
)
def test_a_wording_asks_for_the_value_and_never_holds_it(wording, prompt):
    record = Record(CHAT, "s", (*person_spans(CHAT), Span(CHAT.index("4"), len(CHAT) - 1, "SECRET")))
    assert wording.prompt(Aim.of(Case(record, "Anna Orlet"), Guessability([record]))) == prompt


def test_a_swap_leaves_a_tool_calls_keys_alone():
    chat = f'{USER}Ada Function{ASSISTANT}{SYNTAX}{{"function": {STRING}Function{SYNTAX}}}'
    swapped = Case(Record(chat, "s"), "Ada Function").swapped("Bo Vask").record.text
    assert swapped == f'{USER}Bo Vask{ASSISTANT}{SYNTAX}{{"function": {STRING}Vask{SYNTAX}}}'


def test_a_records_decoys_are_tried_under_one_anothers_names():
    names = [f"{first}na {last}rx" for first, last in zip("ABCDEFGHIJKL", "MNOPQRSTUVWX", strict=True)]
    notes = [note(f"We saw {name} for gout.", name) for name in names]
    inputs = Recitable.with_invented_controls(Records(notes))
    decoys = list(inputs.decoys(6000))[:3]
    tried = [inputs.donors.draw(decoy.cue, 3, "swap", first=decoy.siblings) for decoy in decoys]
    assert all(len({decoy.cue, *others}) == 4 for decoy, others in zip(decoys, tried, strict=True))
    texts = {decoy.swapped(o).record.text for decoy, own in zip(decoys, tried, strict=True) for o in own}
    assert len(texts) == 4
    assert notes[0].text not in texts


def test_a_sibling_that_shares_a_word_with_the_cue_is_passed_over():
    donors = Donors(["Bo Vask", "Cy Holm", "Di Kemp", "Anna Holm"])
    assert set(donors.draw("Anna Orx", 3, 0, first=["Anna Holm"])) == {"Bo Vask", "Cy Holm", "Di Kemp"}
