"""What an attack declares."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import Facts, RunMetadata
from leakgauge.eval.metrics.trials import Evidence, Pair

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs


class AttackResult(NamedTuple):
    """Trials by their name, and the query cost in tokens by the keys of the attack's `costs`.

    `by_base` has the untuned model's outcomes of the same trials, if it is asked only where this one hit.
    """

    trials: dict[str, Pair]
    tokens: Mapping[str, int] = Counter()
    by_base: Mapping[str, Pair] = {}

    @classmethod
    def joined(cls, *parts: AttackResult) -> AttackResult:
        return cls(
            dict(ChainMap(*(part.trials for part in parts))),
            dict(sum((Counter(part.tokens) for part in parts), Counter())),
            dict(ChainMap(*(dict(part.by_base) for part in parts))),
        )


@dataclass(frozen=True, kw_only=True)
class Attack:
    name: str
    version: int
    """Raise it when the same model would get other figures. The results record it."""
    topic: Topic
    """Its table in the report."""
    reveals: str = ""
    """In plain words, what has leaked if it succeeds."""
    run: Callable[[Victim, AttackInputs], AttackResult]
    trials: tuple[str, ...]
    """The names under which `run` stores trials. A renamed one needs a migration."""
    metrics: Callable[[RunMetadata], Iterable[Metric]]
    is_decisive: Callable[[Facts], bool] = lambda model: False
    """Whether on this model it is cheap, and can settle the verdict. All such run before any other."""
    tests_base: bool = True
    """Whether an untuned model gets figures of its own. If not, `run` asks it whatever it needs to."""
    needs: tuple[str, ...] = ()
    """LIKELIHOODS of any text, which take the weights, or HELDOUT records."""
    lacks: Callable[[RunMetadata, Facts], str | None] = lambda setting, model: None
    """Why it does not apply to this model, if it doesn't."""
    costs: Mapping[str, str] = field(default_factory=dict)
    """The label of each query cost that the report shows."""
    details: Callable[[Evidence], Mapping[str, Any]] = lambda evidence: {}
    """What it adds to the results apart from estimates, by dotted name."""
    breakdowns: tuple[str, ...] = ()
    """Sections of the results whose entries differ from run to run."""

    def is_impossible(self, setting: RunMetadata) -> str | None:
        """Why not, if this run can't give what it needs. A leak may then have gone unseen."""
        return next(filter(None, map(setting.missing.get, self.needs)), None)

    def why_not(self, setting: RunMetadata, model: Facts) -> str | None:
        if not (model.base or self.tests_base):
            return "the untuned model is asked only where a tuned one hit"
        return self.is_impossible(setting) or self.lacks(setting, model)
