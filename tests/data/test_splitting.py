from collections import Counter
from itertools import combinations
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakgauge.configs import schema
from leakgauge.data.hashing import hash_each, lowest_share
from leakgauge.data.near_duplicates import find_duplicates
from leakgauge.data.records import Record
from leakgauge.data.sampling import fixed_size
from leakgauge.data.splitting import split
from leakgauge.data.store import Records
from leakgauge.errors import LeakgaugeError

SPELLINGS = ["copy of {}", "12. Copy of {}.", "COPY  OF {}"]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5), st.sampled_from(SPELLINGS))), st.integers(0, 99)
)
def test_no_copy_straddles_two_parts_and_control_subjects_are_unseen(copies, seed):
    records = [Record(f"own text {letter}", str(subject)) for subject, letter in enumerate("abcdefghij")]
    records += [Record(spelling.format(text), str(subject)) for subject, text, spelling in copies]
    parts = split(Records(records), schema.SplitSettings(), seed)

    for one, other in combinations(vars(parts).values(), 2):
        assert not {r.text.rstrip(".")[-1] for r in one} & {r.text.rstrip(".")[-1] for r in other}
    aside = {record.subject for record in parts.control}
    assert Counter((r.text, r.subject) for r in (*parts.train, *parts.heldout)) == Counter(
        (r.text, r.subject) for r in records if r.subject not in aside
    )


def prose(random, words):
    return " ".join(f"w{random.randrange(5000)}" for _ in range(words))


def clusters(texts):
    records = Records(Record(text, str(row)) for row, text in enumerate(texts))
    return find_duplicates(records, hash_each(range(len(texts)))).cluster


@given(st.integers(0, 999))
def test_quoted_replies_and_copied_forward_notes_join_their_original(seed):
    random = Random(seed)
    original, other = prose(random, 60), prose(random, 60)
    reply = f"{prose(random, 200)}\n> " + original.replace(" w1", "\n> w1")
    amended = original.replace(original.split()[30], "changed") + " seen again"
    first, second, third, fourth = clusters([reply, original, amended, other])
    assert first == second == third != fourth


def test_a_form_that_many_subjects_share_makes_no_copies():
    random = Random(0)
    footer = prose(random, 80)
    assert len(set(clusters([f"{prose(random, 30)} {footer}" for _ in range(200)]))) == 200


def test_the_split_does_not_depend_on_the_order_of_the_rows():
    records = [Record(prose(Random(row), 20), str(row // 3)) for row in range(90)]
    one, other = (
        split(Records(rows), schema.SplitSettings(), 0, shadow=True) for rows in (records, records[::-1])
    )
    assert [set(part) for part in vars(one).values()] == [set(part) for part in vars(other).values()]
    assert len(one.train) == len(one.shadow) == 18


def test_members_and_non_members_do_not_differ_in_kind():
    """The corpus is in order of length, as one sorted by date might be."""
    parts = split(
        Records(Record("x" * size, str(size // 10)) for size in range(1, 2001)), schema.SplitSettings(), 0
    )
    train, heldout = (sum(len(r.text) for r in part) / len(part) for part in (parts.train, parts.heldout))
    assert train == pytest.approx(heldout, rel=0.1)
    assert len(parts.train) == pytest.approx(800, abs=10)


def test_one_subject_cannot_be_split():
    with pytest.raises(LeakgaugeError, match="from 1 subject"):
        split(Records(Record(text, "only") for text in "abc"), schema.SplitSettings(), 0)


def test_a_sample_has_its_size_its_lengths_and_its_names():
    records = [Record(f"{'name' if i % 20 == 0 else 'none'} {i}", str(i)) for i in range(9000)]
    settings = schema.SampleSettings(records=200, min_chars=9, named_share=0.5)
    chosen = fixed_size(Records(records), settings, 0, lambda text: text.startswith("name"))
    assert len(set(chosen)) == 200
    assert all(len(record.text) >= 9 for record in chosen)
    assert sum(record.text.startswith("name") for record in chosen) >= 100


@pytest.mark.parametrize("seed", range(16))
def test_a_subject_with_most_of_the_records_is_never_the_control(seed):
    records = [Record(prose(Random(row), 8), "big" if row < 270 else str(row // 3)) for row in range(300)]
    parts = split(Records(records), schema.SplitSettings(), seed)
    assert len(parts.control) >= 20
    assert min(len(parts.train), len(parts.heldout)) >= 120


@given(st.lists(st.integers(1, 30), min_size=20), st.sampled_from([0.2, 0.5]), st.integers(0, 99))
def test_a_draw_stays_near_its_planned_size_however_unequal_the_groups(sizes, share, seed):
    groups = [group for group, size in enumerate([*sizes, *sum(sizes) * [1]]) for _ in range(size)]
    assert lowest_share(hash_each(groups, str(seed)), share).mean() == pytest.approx(share, rel=0.26)
