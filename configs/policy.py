"""What a model must meet in order to ship."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from leakgauge.configs.loading import read_yaml, validated
from leakgauge.configs.schema import Section


class Policy(Section):
    """`at_most` holds a limit for each metric, by its dotted name in results.json."""

    defence: str
    at_most: Annotated[dict[str, float], Field(min_length=1)]


def load_policy(path: str | Path) -> Policy:
    return validated(Policy, read_yaml(Path(path)), path)
