"""The check that every leak which was found is one that the policy accepts by name."""

from collections.abc import Iterator

from leakgauge.configs.policy import MEMBERSHIP_LIMITS, Policy
from leakgauge.eval.attacks import registry
from leakgauge.eval.metrics.results import NO_VERDICT, DefenceResults, Results, RunMetadata, first_of_each
from leakgauge.eval.release.checks.endpoint import UNANSWERED
from leakgauge.eval.release.checks.limits import check_limit
from leakgauge.eval.release.checks.recitation import PEOPLE
from leakgauge.eval.release.outcomes import Check, Outcome

MEMBERSHIP = "membership"


def check_verdict(results: Results, model: DefenceResults, policy: Policy) -> Iterator[Check]:
    """Where a policy is silent on membership, a trace of it is held to the default limits."""
    accepted, is_listed = named_attacks(policy, results.setting), policy.may_leak is not None
    if not is_listed and MEMBERSHIP not in accepted:
        accepted.append(MEMBERSHIP)
        yield from _beyond_default_limits(results, model)
    leaking = [
        attack for attack in accepted if attack in registry.ATTACKS and registry.ATTACKS[attack].reveals
    ]
    requirement = f"finds no leak but by {', '.join(leaking)}" if leaking else "finds no leak"
    yield Check("verdict", requirement, *_judged(model, accepted, minds_doubts=is_listed))


def named_attacks(policy: Policy, setting: RunMetadata) -> list[str]:
    """Those that `may_leak` lists, and those with a metric that `at_most` limits. 0 accepts nothing."""
    owners = {PEOPLE: "recitation", UNANSWERED: "endpoint"} | {
        metric.key: name for name, own in registry.metrics_by_attack(setting).items() for metric in own
    }
    limited = (owners[key] for key, limit in policy.at_most.items() if limit and key in owners)
    return list(dict.fromkeys([*(policy.may_leak or ()), *limited]))


def _beyond_default_limits(results: Results, model: DefenceResults) -> Iterator[Check]:
    """A limit that is not settled counts only if a leak was found, and only where it could be measured."""
    is_found = model.verdict and any(leak.attack == MEMBERSHIP for leak in model.verdict.leaks)
    for key, limit in MEMBERSHIP_LIMITS.items():
        check = check_limit(results, model, key, limit)
        is_measured = ".person." not in key or model.membership.person.auc.n
        if check.outcome == Outcome.FAIL or (check.outcome != Outcome.PASS and is_found and is_measured):
            yield check


def _judged(model: DefenceResults, accepted: list[str], minds_doubts: bool) -> tuple[Outcome, str]:
    if not (verdict := model.verdict):
        return Outcome.INCONCLUSIVE, NO_VERDICT.removesuffix(".")
    doubts = [doubt for doubt in verdict.doubts if minds_doubts and doubt.attack not in model.untested]
    for outcome, found in ((Outcome.FAIL, verdict.leaks), (Outcome.INCONCLUSIVE, doubts)):
        if texts := [finding.text for finding in first_of_each(found) if finding.attack not in accepted]:
            return outcome, "; ".join(texts)
    if minds_doubts and (doubt := model.doubt("verdict")):
        return Outcome.INCONCLUSIVE, doubt
    return Outcome.PASS, f"{'no other' if verdict.leaks else 'none'} in {verdict.tests} tests"
