"""What a model must meet in order to ship."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from leakgauge.configs.loading import read_yaml, validated
from leakgauge.configs.schema import Section


class Policy(Section):
    """`at_most` holds a limit for each metric, by its dotted name in results.json.

    `unit` is the least that the guarantee must protect.
    """

    defence: str
    at_most: Annotated[dict[str, float], Field(min_length=1)] = Field(default={})
    unit: Literal["record", "subject"] | None = None

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not (self.at_most or self.unit):
            raise ValueError("the policy asks for nothing. Give at_most")
        if not 0 < self.at_most.get("privacy.delta", 0.5) < 1:
            raise ValueError("privacy.delta must lie between 0 and 1")
        return self


def load_policy(path: str | Path) -> Policy:
    return validated(Policy, read_yaml(Path(path)), path)
