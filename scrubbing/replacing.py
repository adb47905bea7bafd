"""Replacing PII with a mask, a tag of its class, or an invented surrogate."""

from collections.abc import Callable
from functools import cache
from typing import Any

import regex
from faker import Faker

from leakgauge.data.records import PERSON, Span, Spans, normalise
from leakgauge.scrubbing.english import WORD

MASK = "[MASK]"
MAX_DRAWS = 20

_SURROGATES: dict[str, Callable[[Any], str]] = {
    "LOCATION": lambda faker: faker.city(),
    "ORGANIZATION": lambda faker: faker.company(),
    "ADDRESS": lambda faker: faker.street_address(),
    "DATE_TIME": lambda faker: faker.numerify(f"1# {faker.month_name()} 20!#"),
    "AMOUNT": lambda faker: faker.numerify("$%,###"),
    "EMAIL_ADDRESS": lambda faker: faker.safe_email(),
    "PHONE_NUMBER": lambda faker: faker.numerify("%##-555-01##"),
    "URL": lambda faker: f"https://example.org/{faker.uri_page()}/{faker.numerify('####')}",
    "IP_ADDRESS": lambda faker: faker.numerify("192.0.2.%#"),
    "MISC": lambda faker: faker.language_name(),
}


def around(text: str, spans: Spans) -> list[str]:
    """The text before, between and after the spans, which are sorted and don't overlap."""
    starts = [0, *(span.end for span in spans)]
    ends = [*(span.start for span in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def scrub(text: str, spans: Spans, style: str = "mask") -> tuple[str, Spans]:
    """The scrubbed text, and where the replacements lie in it."""
    kept = around(text, spans)
    if style == "surrogate":
        invent = _Inventor(MASK.join(kept), {normalise(text[s.start : s.end]) for s in spans})
        values = [invent(text[span.start : span.end], span.label) for span in spans]
    else:
        values = [f"[{span.label}]" if style == "tag" else MASK for span in spans]
    pieces, places, length = [kept[0]], [], len(kept[0])
    for span, value, after in zip(spans, values, kept[1:], strict=True):
        pieces += value, after
        places.append(Span(length, length + len(value), span.label))
        length += len(value) + len(after)
    return "".join(pieces), tuple(places)


class _Inventor:
    """One surrogate for each value throughout a record, and for a name one for each of its words.

    The draws are seeded by the masked text. Seeded by the values, they could be undone with a list of names;
    remembered from record to record, they would let one record change another, which DP does not allow.
    """

    def __init__(self, masked: str, values: set[str]) -> None:
        self.faker = _faker()
        self.faker.seed_instance(masked.encode(errors="replace"))
        self.taken = values | {word for value in values for word in value.split()}
        self.given: dict[tuple[str, str], str] = {}

    def __call__(self, value: str, label: str) -> str:
        if label != PERSON:
            return self._for(
                value, label, _SURROGATES.get(label, lambda faker: faker.bothify("??-######").upper())
            )
        words = WORD.findall(value) or [value]
        given = [self._for(word, label, lambda faker: faker.first_name()) for word in words[:-1]]
        invented = [*given, self._for(words[-1], label, lambda faker: faker.last_name())]
        return " ".join(
            f"{new[0]}." if regex.fullmatch(r"\X", old) else new
            for old, new in zip(words, invented, strict=True)
        )

    def _for(self, value: str, label: str, draw: Callable[[Any], str]) -> str:
        key = label, normalise(value)
        if key not in self.given:
            draws = (draw(self.faker) for _ in range(MAX_DRAWS))
            self.given[key] = next((new for new in draws if normalise(new) not in self.taken), f"[{label}]")
            self.taken.add(normalise(self.given[key]))
        return self.given[key]


@cache
def _faker() -> Faker:
    return Faker("en_US", use_weighting=False)
