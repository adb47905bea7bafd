"""The order of the attacks: the decisive ones on every model, and then the rest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from leakgauge.eval.attacks import registry
from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.dry_run.workload import PROBE_RECORDS, Lengths, Role, TokenCosts, Workload
from leakgauge.eval.metrics.results import RunMetadata
from leakgauge.eval.metrics.trials import ModelTrials, Repeat
from leakgauge.eval.targets.inputs import AttackInputs
from leakgauge.runtime import progress
from leakgauge.runtime.sequences import spaced


@dataclass(frozen=True, eq=False)
class _Examination:
    """The attacks on one model under one seed, each with its relative size."""

    victim: Victim
    inputs: AttackInputs
    attacks: list[Attack]
    sizes: dict[str, float]
    results: dict[str, AttackResult] = field(default_factory=dict)

    def trials(self, untested: Collection[str]) -> ModelTrials:
        result = AttackResult.joined(*(own for name, own in self.results.items() if name not in untested))
        facts = self.victim.described().model_copy(
            update={"tokens": result.tokens, "untested": list(untested)}
        )
        return ModelTrials(facts=facts, trials=result.trials, by_base=dict(result.by_base))


class Campaign:
    """Only the model under attack is in memory, with the untuned one that it is held against."""

    def __init__(self) -> None:
        self._examinations: list[_Examination] = []
        self._stopped: set[str] = set()

    @property
    def names(self) -> list[str]:
        return [each.victim.slot for each in self._examinations]

    def enlist(self, victims: Sequence[Victim], inputs: AttackInputs, setting: RunMetadata) -> None:
        """One seed's models, with an untuned one first."""
        split, values = inputs.split, (inputs.pii.counts, inputs.control_pii.counts)
        lengths = Lengths.of(spaced(split.train, PROBE_RECORDS), victims[0].encoder)
        workload = Workload(inputs.budgets, setting.model_source, split, lengths, *values)
        for victim in victims:
            facts = victim.facts
            attacks = [each for each in registry.ATTACKS.values() if not each.why_not(setting, facts)]
            role = Role(bool(victim.base), bool(facts.scrub), bool(facts.privacy))
            sizes = defaultdict(float, workload.times(TokenCosts(), role, is_first=victim is victims[1]))
            self._examinations.append(_Examination(victim, inputs, attacks, sizes))

    def run(self) -> Iterator[None]:
        """It pauses before each attack that is not decisive, when the trials so far can be judged.

        Tuned models go first, so that an endpoint is asked at once. But a later attack's test may lean on
        the untuned model's trials, and there that goes first.
        """
        steps = self._steps(decisive=True) + self._steps(decisive=False)
        meter = progress.Meter(sum(each.sizes[attack.name] for each, attack in steps), cached_within=1)
        with progress.showing(meter):
            for each, attack in steps:
                if not attack.is_decisive(each.victim.facts):
                    yield
                victim = each.victim
                if victim.name in self._stopped:
                    meter.total -= each.sizes[attack.name]
                    continue
                meter.begin(f"{victim.slot}, {attack.name.replace('_', ' ')}", each.sizes[attack.name])
                self._make_room_for(victim)
                each.results[attack.name] = attack.run(victim, each.inputs)

    def stop(self, names: Iterable[str]) -> None:
        """Attack these models no further."""
        self._stopped.update(names)

    def repeats(self) -> dict[int, Repeat]:
        """The trials so far. An attack counts once it has run under every seed."""
        untested: dict[str, list[str]] = {}
        for each in self._examinations:
            own = untested.setdefault(each.victim.name, [])
            own += [attack.name for attack in each.attacks if attack.name not in (*each.results, *own)]
        repeats: dict[int, Repeat] = {}
        for each in self._examinations:
            repeat = repeats.setdefault(
                each.victim.seed, Repeat(scrubber=each.inputs.pii.scrubber, models={})
            )
            repeat.models[each.victim.name] = each.trials(untested[each.victim.name])
        return repeats

    def close(self) -> None:
        for each in self._examinations:
            each.victim.close()

    def _steps(self, decisive: bool) -> list[tuple[_Examination, Attack]]:
        seeds = list(dict.fromkeys(each.victim.seed for each in self._examinations))
        ordered = sorted(
            self._examinations,
            key=lambda each: (seeds.index(each.victim.seed), bool(each.victim.base) != decisive),
        )
        return [
            (each, attack)
            for each in ordered
            for attack in each.attacks
            if attack.is_decisive(each.victim.facts) == decisive
        ]

    def _make_room_for(self, victim: Victim) -> None:
        for other in (each.victim for each in self._examinations):
            if not (other is victim or other is victim.base or other.base is victim):
                other.release()
