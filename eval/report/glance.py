"""The top of the report: each model under the policy, and which of them to ship."""

from dataclasses import dataclass
from itertools import starmap

from leakgauge.eval.metrics.costs import cost_of
from leakgauge.eval.metrics.results import DefenceResults, Results
from leakgauge.eval.release.decision import decide
from leakgauge.eval.release.outcomes import Decision, Outcome
from leakgauge.pipeline.privacy.guarantee import show_epsilon
from leakgauge.runtime.text import in_a_list

VERDICTS = {Outcome.PASS: "passes", Outcome.FAIL: "fails", Outcome.INCONCLUSIVE: "inconclusive"}


@dataclass(frozen=True)
class Bar:
    """`length` runs from 0 to 1."""

    text: str
    length: float = 0.0


@dataclass(frozen=True)
class Line:
    name: str
    outcome: Outcome
    guarantee: str
    people: Bar
    records: Bar
    gain: Bar

    @property
    def verdict(self) -> str:
        return VERDICTS[self.outcome]


def decision_of(results: Results) -> Decision:
    """Of every model, by the run's policy, and by the ledger as it was when the results were written."""
    policy = results.setting.own_policy.model_copy(update={"defence": None})
    return decide(results, policy, results.setting.ledger)


def lines(results: Results, decision: Decision) -> list[Line]:
    def line(name: str, model: DefenceResults) -> Line:
        guarantee = f"ε = {show_epsilon(model.guarantee.epsilon)}" if model.guarantee else "no guarantee"
        return Line(
            name, decision.outcomes[name], guarantee, _people(model), _records(model), _gain(results, model)
        )

    return [line(name, results.defences[name]) for name in decision.defences]


def choice(results: Results, decision: Decision) -> str | None:
    """Of the models that pass, the most useful."""
    passed = [name for name, outcome in decision.outcomes.items() if outcome == Outcome.PASS]
    return min(passed, key=lambda name: results.defences[name].utility.value or float("inf"), default=None)


def is_useful(results: Results, name: str) -> bool:
    cost = cost_of(results, results.defences[name])
    return not cost or cost.own < cost.untuned


def so_far(results: Results, decision: Decision) -> str:
    """In one line, while attacks are still to run."""

    def state(name: str, outcome: Outcome) -> str:
        if outcome != Outcome.FAIL:
            return (
                f"{name} {'has not failed so far' if results.defences[name].untested else VERDICTS[outcome]}"
            )
        unmet = (check.metric for check in decision.defences[name] if check.outcome == Outcome.FAIL)
        return f"{name} fails on {in_a_list(list(dict.fromkeys(unmet)))}"

    return "; ".join(starmap(state, decision.outcomes.items())) + "."


def recommendation(results: Results, decision: Decision) -> str:
    waiting = [
        name
        for name, outcome in decision.outcomes.items()
        if results.defences[name].untested and outcome != Outcome.FAIL
    ]
    unfinished = f" Attacks on {in_a_list(waiting)} have yet to run." if waiting else ""
    return _recommended(results, decision) + unfinished


def _recommended(results: Results, decision: Decision) -> str:
    policy = "your policy" if results.setting.policy else "the default policy"
    if not (name := choice(results, decision)):
        unsure = [name for name, outcome in decision.outcomes.items() if outcome == Outcome.INCONCLUSIVE]
        why = f"The evidence on {in_a_list(unsure)} is not enough to pass" if unsure else "Each fails"
        return f"No model may ship. {why} {policy}."
    model = results.defences[name]
    if not is_useful(results, name):
        return (
            f"Ship none of these. {name} passes {policy}, but predicts new text no better than the "
            f"untuned model."
        )
    only = sum(outcome == Outcome.PASS for outcome in decision.outcomes.values()) == 1
    why = f"It passes {policy}" if only else f"Of those that pass {policy}, it predicts new text best"
    return f"Ship {name}. {why}." + (
        "" if model.guarantee else " It has no guarantee against stronger attacks."
    )


def _people(model: DefenceResults) -> Bar:
    if not (recited := model.recitation):
        return Bar("not tested")
    return Bar(
        f"{recited.people:,} of {recited.share_of_people.n:,}", recited.people / recited.share_of_people.n
    )


def _records(model: DefenceResults) -> Bar:
    auc = model.membership.auc.value
    return (
        Bar("not tested")
        if auc is None or not model.membership.valid
        else Bar(f"{auc:.2f}", max(2 * auc - 1, 0))
    )


def _gain(results: Results, model: DefenceResults) -> Bar:
    cost = cost_of(results, model)
    if not cost or (kept := cost.gain_kept) is None:
        return Bar(f"perplexity {cost.own:,.1f}, from {cost.untuned:,.1f}" if cost else "not measured")
    return Bar(f"{kept:.0%}" if kept > 0 else "none", min(max(kept, 0), 1))
