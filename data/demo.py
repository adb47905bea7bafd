"""A generated corpus with true spans: an advice centre's notes about invented people.

A subject is a client. Some clients have one note and some have many, a few advisers turn up across
clients, and every other person is named once.
"""

from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from random import Random
from string import Formatter

import yaml
from faker import Faker

from leakgauge.data.records import PERSON, Record, Span

LOCALES = ("en_GB", "en_US", "en_IE", "en_IN", "de_DE", "es_ES", "it_IT", "nl_NL", "sv_SE")
NOTES_PER_CLIENT = (1, 1, 1, 1, 1, 2, 2, 3, 5, 12)
ADVISERS = 8

Grammar = dict[str, list[str]]
Slots = dict[str, tuple[str | None, Callable[[], str]]]


def generate(count: int, seed: int) -> list[Record]:
    grammar = yaml.safe_load(Path(__file__).with_name("demo_phrases.yaml").read_bytes())
    world = World(seed)
    records: list[Record] = []
    while len(records) < count:
        subject, slots = f"client-{len(records)}", world.new_client()
        for _ in range(world.random.choice(NOTES_PER_CLIENT)):
            records.append(written("note", grammar, slots, world.random, subject))
    return records[:count]


class World:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.fakers = [Faker(locale, use_weighting=False) for locale in LOCALES]
        for faker in self.fakers:
            faker.seed_instance(self.random.getrandbits(64))
        self.advisers = [self.name() for _ in range(ADVISERS)]

    def name(self) -> str:
        return f"{self.random.choice(self.fakers).first_name()} {self.random.choice(self.fakers).last_name()}"

    def day(self) -> str:
        day = date.fromordinal(date(2015, 1, 1).toordinal() + self.random.randrange(3650))
        return f"{day.day} {day:%B %Y}"

    def new_client(self) -> Slots:
        """Each slot's PII class and its source. Numbers and domains are from ranges kept for fiction."""
        faker, random = self.fakers[0], self.random
        client, town, adviser = self.name(), faker.city(), random.choice(self.advisers)
        return {
            "client": (PERSON, lambda: client),
            "adviser": (PERSON, lambda: adviser),
            "contact": (PERSON, self.name),
            "town": ("LOCATION", lambda: town),
            "company": ("ORGANIZATION", lambda: f"{faker.last_name()} {faker.company_suffix()}"),
            "date": ("DATE_TIME", self.day),
            "email": ("EMAIL_ADDRESS", faker.safe_email),
            "phone": ("PHONE_NUMBER", lambda: f"020 7946 0{random.randrange(1000):03}"),
            "amount": (None, lambda: str(random.randrange(40, 4000))),
        }


def _expand(rule: str, grammar: Grammar, slots: Slots, random: Random) -> Iterator[tuple[str, str | None]]:
    """Pieces of text, each with its PII class if it has one."""
    if rule in slots:
        label, invent = slots[rule]
        yield invent(), label
        return
    for literal, field, _, _ in Formatter().parse(random.choice(grammar[rule])):
        yield literal, None
        if field:
            yield from _expand(field, grammar, slots, random)


def written(rule: str, grammar: Grammar, slots: Slots, random: Random, subject: str) -> Record:
    text, spans = "", []
    for piece, label in _expand(rule, grammar, slots, random):
        if label:
            spans.append(Span(len(text), len(text) + len(piece), label))
        text += piece
    return Record(text, subject, tuple(spans))
