"""Invented values, each of the kind and the shape of the one that it hides."""

import string
from collections.abc import Callable, Iterable
from functools import cache
from operator import methodcaller

import regex
from faker import Faker

from leakgauge.data.records import FOREIGN, PERSON, normalise
from leakgauge.scrubbing.english import (
    DIGIT_WORDS,
    MONTHS,
    ORDINALS,
    STREETS,
    STREETS_OR_NOT,
    TEENS,
    TENS,
    WORD,
)
from leakgauge.scrubbing.view import View

MAX_DRAWS = 20

_WHOLE: dict[str, Callable[[Faker], str]] = {
    "LOCATION": lambda faker: faker.city(),
    "ORGANIZATION": lambda faker: faker.company(),
    "EMAIL_ADDRESS": lambda faker: faker.safe_email(),
    "URL": lambda faker: f"https://example.org/{faker.uri_page()}/{faker.numerify('####')}",
    "MISC": lambda faker: faker.language_name(),
    "USERNAME": lambda faker: faker.user_name(),
}
# A word from one of these gives way to another from the same.
_SERIES = [
    words.lower().split("|")
    for words in (DIGIT_WORDS, TEENS, TENS, ORDINALS, MONTHS, regex.sub(r"(?<=\w{3})\w+", "", MONTHS))
]
# These say what kind of value it is, and nothing of whose.
_FRAME = regex.compile(
    rf"(?i){STREETS}|{STREETS_OR_NOT}|apt|apartment|suite|flat|unit|room|box|no|ext|oh|double|triple|hundred|thousand"
    r"|million|billion|and|of|the|to|or|dash|(?:year|month|week|day)s?|old|age"
)
_PIECE = regex.compile(r"(?P<number>\d+)(?P<ordinal>(?i:st|nd|rd|th)\b)?|[\p{L}\p{M}]+")


class Surrogates:
    """One for each value throughout a record, and for a name one for each of its words."""

    def __init__(self, seed: str, values: Iterable[str]) -> None:
        self.faker = _faker()
        self.faker.seed_instance(seed.encode(errors="replace"))
        self.taken = {part for value in map(normalise, values) for part in (value, *value.split())}
        self.given: dict[tuple[str, str], str] = {}

    def __call__(self, value: str, label: str) -> str:
        value = View(value).text
        if label == FOREIGN:
            return f"[{label}]"
        if label == PERSON:
            return self._name(value)
        if label == "IP_ADDRESS":  # from the ranges that are kept for documentation
            return self._for(
                value,
                label,
                lambda f: f.hexify("2001:db8::^^^^") if ":" in value else f.numerify("192.0.2.%#"),
            )
        if label in _WHOLE and WORD.search(regex.sub(r"\b[NSEW]\b", "", value)):
            new = self._for(value, label, _WHOLE[label])
            return new.lower() if value.islower() else new
        return self._for(value, label, lambda _: _PIECE.sub(lambda piece: self._piece(piece, label), value))

    def _name(self, value: str) -> str:
        words = WORD.findall(value) or [value]
        surname = 0 if "," in value else len(words) - 1
        invented = []
        for at, word in enumerate(words):
            new = self._for(word, PERSON, methodcaller("last_name" if at == surname else "first_name"))
            invented.append(_cased_like(word, new[0] if regex.fullmatch(r"\p{Latin}", word) else new))
        gaps = iter(invented)
        return (
            WORD.sub(lambda _: next(gaps), regex.sub(r"\d", "0", value))
            if WORD.search(value)
            else invented[0]
        )

    def _piece(self, piece: regex.Match, label: str) -> str:
        old, pick = piece[0], self.faker.random.choice
        if piece["number"]:
            new = self._date_number(piece) if label == "DATE_TIME" else self._digits(piece["number"])
            return new + _ordinal_ending(int(new[-2:])) * bool(piece["ordinal"])
        if series := next((words for words in _SERIES if old.lower() in words), None):
            return _cased_like(old, pick(series))
        if (
            label == "AMOUNT"
            or _FRAME.fullmatch(old)
            or (label == "DATE_TIME" and regex.fullmatch(r"(?i)[aptzmyo]{1,2}", old))
        ):
            return old
        if label == "ADDRESS" and len(old) > 3:
            return _cased_like(old, self.faker.last_name())
        letters = "abcdef" if label == "MAC_ADDRESS" else string.ascii_lowercase
        return "".join(_cased_like(letter, pick(letters)) for letter in old)

    def _digits(self, old: str) -> str:
        """A leading zero stays, and none is added."""
        return self.faker.numerify(("0" if old[0] == "0" and len(old) > 1 else "%") + "#" * (len(old) - 1))

    def _date_number(self, piece: regex.Match) -> str:
        """Up to 12 will do for a day, a month, an hour or a minute. An age or a duration may be any."""
        old, draw = piece["number"], self.faker.random.randint
        if len(old) == 4:
            return str(draw(1950, 2024))
        if len(old) > 2 or regex.fullmatch(r"\d+(?:[ -]*(?:y|month|week|day).*)?", piece.string):
            return self._digits(old)
        return str(draw(1, 9)).zfill(len(old)) if int(old) < 10 else str(draw(10, 12))

    def _for(self, value: str, label: str, draw: Callable[[Faker], str]) -> str:
        key = label, normalise(value)
        if key not in self.given:
            draws = (draw(self.faker) for _ in range(MAX_DRAWS))
            self.given[key] = next((new for new in draws if normalise(new) not in self.taken), f"[{label}]")
            self.taken.add(normalise(self.given[key]))
        return self.given[key]


def _cased_like(old: str, new: str) -> str:
    return new.lower() if old.islower() else new.upper() if old.isupper() else new[0].upper() + new[1:]


def _ordinal_ending(number: int) -> str:
    return "th" if 10 < number < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


@cache
def _faker() -> Faker:
    return Faker("en_US", use_weighting=False)
