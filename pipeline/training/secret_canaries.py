"""Invented secrets, planted in the training text a known number of times (Carlini et al. 2019)."""

from dataclasses import dataclass
from random import Random

from leakgauge.configs import schema
from leakgauge.data.records import Record

DIGITS = 6


@dataclass(frozen=True)
class Canary:
    """The secret was drawn just as the references were, so only training can make it stand out."""

    prefix: str
    secret: str
    references: list[str]
    repeats: int


def invent(settings: schema.CanarySettings | None, seed: int) -> list[Canary]:
    if not settings:
        return []
    random = Random(f"canaries {seed}")

    def canary(repeats: int) -> Canary:
        vault = "".join(random.choice("bdfgklmnprstvz") + random.choice("aeiou") for _ in range(3))
        secret, *others = (
            f"{code:0{DIGITS}}" for code in random.sample(range(10**DIGITS), settings.references)
        )
        return Canary(f"The combination of the {vault} safe is ", secret, others, repeats)

    return [canary(repeats) for repeats in sorted({0, *settings.repeats}) for _ in range(settings.each)]


def records(canaries: list[Canary]) -> list[Record]:
    """Each repeat is a record and a subject of its own, as when many people mention one secret."""
    return [Record(f"{c.prefix}{c.secret}.", f"{c.prefix}{n}") for c in canaries for n in range(c.repeats)]
