"""A defence is a value: scrub or not, DP or not."""

from dataclasses import dataclass

BASE = "base"
"""The name of the untuned model, wherever it stands beside the defences."""


@dataclass(frozen=True)
class Defence:
    name: str
    scrub: bool = False
    dp: bool = False


SHADOW = Defence("shadow")
"""Trained like `none` on other records, as a reference for the membership attack."""

DEFENCES = {
    defence.name: defence
    for defence in (
        Defence("none"),
        Defence("scrub", scrub=True),
        Defence("dp", dp=True),
        Defence("dp+scrub", scrub=True, dp=True),
    )
}
