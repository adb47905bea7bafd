"""What the gate answers."""

from dataclasses import dataclass
from enum import IntEnum


class Outcome(IntEnum):
    """The exit code."""

    PASS = 0
    FAIL = 1
    INCONCLUSIVE = 3


@dataclass(frozen=True)
class Check:
    """`trials_needed` is about how many would settle it, if the value stayed where it is."""

    metric: str
    limit: float | str
    outcome: Outcome
    reason: str
    trials_needed: int | None = None

    def __str__(self) -> str:
        more = f" About {self.trials_needed:,} trials would settle it." if self.trials_needed else ""
        limit = self.limit if isinstance(self.limit, str) else f"at most {self.limit:g}"
        return f"{self.outcome.name.lower():13}{self.metric} {limit}: {self.reason}.{more}"


@dataclass(frozen=True)
class Decision:
    defence: str
    checks: list[Check]

    @property
    def outcome(self) -> Outcome:
        outcomes = {check.outcome for check in self.checks}
        return Outcome.FAIL if Outcome.FAIL in outcomes else max(outcomes)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.checks), f"{self.defence}: {self.outcome.name.lower()}"])
