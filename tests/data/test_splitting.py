from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakgauge.configs import schema
from leakgauge.data.records import Record
from leakgauge.data.sampling import sample
from leakgauge.data.splitting import split
from leakgauge.errors import LeakgaugeError

SPELLINGS = ["copy of {}", "12. Copy of {}.", "COPY  OF {}"]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5), st.sampled_from(SPELLINGS))), st.integers(0, 99)
)
def test_no_copy_straddles_two_parts_and_control_subjects_are_unseen(copies, seed):
    records = [Record(f"own text {letter}", str(subject)) for subject, letter in enumerate("abcdefghij")]
    records += [Record(spelling.format(text), str(subject)) for subject, text, spelling in copies]
    parts = split(records, schema.Split(), seed)

    for one, other in combinations(vars(parts).values(), 2):
        assert not {r.text.rstrip(".")[-1] for r in one} & {r.text.rstrip(".")[-1] for r in other}
    aside = {record.subject for record in parts.control}
    assert Counter(parts.train + parts.heldout) == Counter(r for r in records if r.subject not in aside)


def test_members_and_non_members_do_not_differ_in_kind():
    """The corpus is in order of length, as one sorted by date might be."""
    parts = split([Record("x" * size, str(size // 10)) for size in range(1, 2001)], schema.Split(), 0)
    train, heldout = (sum(len(r.text) for r in part) / len(part) for part in (parts.train, parts.heldout))
    assert train == pytest.approx(heldout, rel=0.1)
    assert len(parts.train) == pytest.approx(800, abs=10)


def test_one_subject_cannot_be_split():
    with pytest.raises(LeakgaugeError, match="from 1 subject"):
        split([Record(text, "only") for text in "abc"], schema.Split(), 0)


def test_a_sample_has_its_size_its_lengths_and_its_names():
    records = [Record(f"{'name' if i % 20 == 0 else 'none'} {i}", str(i)) for i in range(9000)]
    settings = schema.Sample(records=200, min_chars=9, named_share=0.5)
    chosen = sample(records, settings, 0, lambda chunk: [r.text.startswith("name") for r in chunk])
    assert len(set(chosen)) == 200
    assert all(len(record.text) >= 9 for record in chosen)
    assert sum(record.text.startswith("name") for record in chosen) >= 100
