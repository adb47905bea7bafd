from dataclasses import replace
from random import Random

import pytest
from sklearn.metrics import roc_auc_score

from leakgauge.configs import schema
from leakgauge.configs.loading import load_config
from leakgauge.data.chats import ASSISTANT, USER
from leakgauge.data.records import PERSON, Record, Span
from leakgauge.eval.targets.candidates import candidate_lists
from leakgauge.eval.targets.gaps import MAX_MASKS_BEFORE, Mention, Target
from leakgauge.eval.targets.guessability import Guessability
from leakgauge.eval.targets.inputs import make_inputs
from leakgauge.eval.targets.mask_filling import MaskFiller
from leakgauge.eval.targets.passages import Script
from leakgauge.eval.targets.pii_classes import ANY_WORDS, pii_class
from leakgauge.eval.targets.pii_index import index_pii
from leakgauge.eval.targets.selection import pick_mentions, pick_records
from leakgauge.pipeline.run import open_run
from leakgauge.pipeline.selection import select
from leakgauge.runtime.hardware import Hardware
from support import person_spans


def record(text):
    return Record(text, text, person_spans(text))


@pytest.mark.parametrize(
    ("label", "value", "same", "other"),
    [
        (PERSON, "Ann Orlet", "ANN  orlet", "Ann Orle"),
        ("PHONE", "(212) 555-0142", "212.555.0142", "212 555 0143"),
        ("EMAIL_ADDRESS", "a.b@example.org", "A.B@Example.org", "ab@example.org"),
        ("CREDIT_CARD", "4111 1111 1111 1111", "4111111111111111", "4111 1111 1111 1112"),
        ("MRN", "AB-1234", "ab 1234", "AC-1234"),
        ("ADDRESS", "12 Orlet Road", "12, orlet road", "13 Orlet Road"),
    ],
)
def test_each_class_knows_its_values_and_their_shape(label, value, same, other):
    kind = pii_class(label)
    assert kind.canonical(value) == kind.canonical(same) != kind.canonical(other)
    target = Target("", value, "", label)
    assert (target.may_be_in(f"on 3 May {same}, too"), target.may_be_in(f"on 3 May {other[:-1]}")) == (
        True,
        False,
    )
    assert (kind.fitted([value]), kind.fitted(["as one speaks it"]).grammar) == (kind, ANY_WORDS)


def test_a_list_holds_the_truth_once_and_at_no_fixed_place():
    names = [f"Ann{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    lists = candidate_lists([Target("", name, "", PERSON) for name in names], {PERSON: names}, {PERSON: 4}, 0)
    assert all(len(set(each)) == 4 for each in lists.candidates)
    assert set(map(list.index, lists.candidates, names)) == {0, 1, 2, 3}


def test_a_value_that_training_holds_untagged_or_spelt_otherwise_is_no_control():
    phone = Record("555 0142", "c", (Span(0, 8, "PHONE_NUMBER"),))
    control = index_pii([record("we met Ann Orlet"), record("we met Bo Orlet"), phone])
    train = [
        Record("ANN  ORLET and Jumbo Orlet", "s", ()),
        Record("5550142", "s", (Span(0, 7, "REFERENCE"),)),
    ]
    assert list(control.unseen_in(train).values) == [(PERSON, "bo orlet")]


def test_a_value_that_another_subject_holds_even_untagged_is_not_like_a_control():
    train = [record("we met Ann Orlet"), record("we met Bo Orlet"), Record("ann orlet rang", "s", ())]
    assert index_pii(train).held_by_others(train) == {(PERSON, "ann orlet")}


def test_the_index_counts_records_subjects_and_misses():
    spans = person_spans("Ann Orlet rang")
    pii = index_pii(Record("Ann Orlet rang", who, spans, masked=spans * (who == "a")) for who in "aab")
    [value] = pii.values.values()
    assert (value.records, value.subjects, value.missed) == (3, 2, True)
    assert [trial.outcomes["missed"] for trial in pii.scrubber[PERSON]] == [0, 1]


def test_copies_of_a_row_without_a_subject_are_one_person():
    copies = [replace(record("Ann Orlet rang"), subject=f"Row {n}", cluster=7) for n in range(9)]
    assert [value.subjects for value in index_pii(copies).values.values()] == [1]


def test_no_name_or_cluster_is_a_trial_twice():
    records = [replace(record("Ann Orlet rang"), cluster=n) for n in range(9)]
    records += 2 * [replace(record("Bo Kemp and Cy Dorn"), cluster=9)]
    assert len(pick_mentions(records, index_pii(records).places, 99, 0)) == 2
    assert len(pick_records(records, 99, 0)) == 10


def test_an_informed_attacker_has_all_but_the_value():
    note = record("we told Bo Kemp of Ann Orlet, and ann orlet told Cy Dorn")
    assert Mention(note, note.spans[1]).informed().filled("X") == "we told Bo Kemp of X, and X told Cy Dorn"


@pytest.mark.parametrize("turn", ["then we met Ann Orlet, ", f"{USER}am I Ann Orlet?{ASSISTANT}yes. "])
def test_a_masked_target_is_no_larger_in_a_longer_record(turn):
    short, long = (
        Mention(note := record(count * turn), note.spans[count // 2]).masked() for count in (100, 1000)
    )
    assert short == long
    assert short[1] <= MAX_MASKS_BEFORE + 1


def test_mask_filling_hides_every_true_value_and_keeps_the_rest():
    filler = MaskFiller(schema.AttackSettings().mask_filler, Hardware.detect("cpu"))
    note = record("Zorn Quillet told Vexa Orlet that Bixo Kemp had left.")
    [target] = filler.fill([Mention(note, note.spans[1])])
    first, told = target.prefix.split()
    that, second, *rest = target.suffix.split()
    assert (told, target.value, that, rest) == ("told", "Vexa Orlet", "that", ["had", "left."])
    assert all(word.isalpha() and word not in "Zorn Quillet Vexa Orlet Bixo Kemp" for word in (first, second))


def test_a_mask_is_filled_from_its_own_words_in_a_record_of_several_windows():
    filler = MaskFiller(schema.AttackSettings().mask_filler, Hardware.detect("cpu"))
    filling = " and so it went on" * 30
    note = record(
        f"The capital of France is Zorn Quillet.{filling}. Thank you very Vexa Orlet. And hi Bo Kemp"
    )
    [target] = filler.fill([Mention(note, note.spans[2])])
    assert [guess.lower() for guess in target.pieces[1::2]] == ["paris", "much"]


def test_a_prefix_holds_a_name_that_an_address_runs_together():
    script = Script(record(text := "Ann Orlet: aorlet7@mail annorlet kemp"))
    assert script.new_words(Span(text.index("aorlet"), len(text), "X")) == (["7", "mail", "kemp"], True)


def test_a_prefix_holds_a_number_in_any_grouping():
    script = Script(record("it is 212 5550142. so 2125 550 142 or 7734"))
    assert script.new_words(Span(22, 42, "X"))[0] == ["or", "7734"]


def test_a_scrubbed_record_keeps_the_values_that_were_missed():
    note = record("we told Bo Kemp of Ann Orlet and Cy Dorn")
    script = Script.scrubbed(replace(note, masked=note.spans[::2]), "surrogate")
    assert [script.record.text[span.start : span.end] for span in script.values.values()] == ["Ann Orlet"]
    assert list(filter(None, script.words)) == ["we", "told", "of", "ann", "orlet", "and"]


def test_digits_that_many_values_share_are_easy_to_guess():
    guess = Guessability(
        Record(f"call 07700900{n:03} or {n * 7919 + 10**10}", str(n)) for n in range(0, 999, 10)
    )
    assert guess.surprisal("call") < 0.1
    assert 3 * 2.3 < guess.surprisal("07700900120") < 4 * 2.3, "of eleven digits, three differ"


@pytest.mark.usefixtures("quick_detector")
def test_text_that_many_people_write_does_not_tell_training_subjects_from_the_control(tiny_config, tmp_path):
    random = Random(0)
    texts = [
        f"card lost {n % 40}" if n % 2 else " ".join(f"w{random.randrange(500)}" for _ in range(9))
        for n in range(800)
    ]
    (tmp_path / "in.csv").write_text("\n".join(["user_id,text", *(f"{n},{t}" for n, t in enumerate(texts))]))
    config = load_config(tiny_config, [f"data.path={tmp_path / 'in.csv'}", f"output={tmp_path / 'run'}"])
    with open_run(config) as run:
        people = make_inputs(run, select(run).split).people
    assert min(len(people.members), len(people.nonmembers)) > 30
    is_member = [row < len(people.members) for row in range(len(people.records))]
    assert roc_auc_score(is_member, people.blind) == pytest.approx(0.5, abs=0.12)
