from collections import Counter

from leakgauge.data import demo
from leakgauge.data.records import PERSON, merge


def test_the_seed_decides_the_corpus():
    assert demo.generate(30, 1) == demo.generate(30, 1) != demo.generate(30, 2)


def test_the_prose_is_varied_and_names_are_both_rare_and_common():
    records = demo.generate(500, 0)
    names = Counter(r.text[s.start : s.end] for r in records for s in r.spans if s.label == PERSON)
    assert len({record.text for record in records}) == 500
    assert all(merge(record.spans) == record.spans for record in records)
    assert all(" " in name and name[0].isupper() and name == name.strip() for name in names)
    assert sum(count == 1 for count in names.values()) > 100
    assert sum(count >= 10 for count in names.values()) > 5
