"""`leakgauge gate`: hold one model's intervals against a policy."""

import math
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum
from pathlib import Path

from leakgauge.configs.policy import Policy
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.report.publishing import read_results
from leakgauge.eval.results import DefenceResults, Estimate, Results, estimates
from leakgauge.pipeline.external import load_tuned
from leakgauge.runtime import pretrained

PROVEN = ("privacy.epsilon", "privacy.delta", "ledger.epsilon")
NOT_SHARES = ("perplexity", "canary_exposure.", "privacy.epsilon", "ledger.epsilon")


class Outcome(IntEnum):
    """The exit code."""

    PASS = 0
    FAIL = 1
    INCONCLUSIVE = 3


@dataclass(frozen=True)
class Check:
    """`trials_needed` is about how many would settle it, if the value stayed where it is."""

    metric: str
    limit: float
    outcome: Outcome
    reason: str
    trials_needed: int | None = None

    def __str__(self) -> str:
        more = f" About {self.trials_needed:,} trials would settle it." if self.trials_needed else ""
        return f"{self.outcome.name.lower():13}{self.metric} at most {self.limit:g}: {self.reason}.{more}"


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


def gate(run: str | Path, policy: Policy) -> Decision:
    """Results that are missing, or whose model has since changed, are an error and never a pass."""
    results = read_results(Path(run))
    decision = decide(results, policy)
    defence, folder = results.defences[policy.defence], Path(run, "models", policy.defence)
    if pretrained.weights_digest(load_tuned(folder, defence.model)) != defence.weights_sha256:
        raise LeakgaugeError(f"{folder} has changed since it was attacked. Run `leakgauge eval` again.")
    return decision


def decide(results: Results, policy: Policy) -> Decision:
    tuned = {name: defence for name, defence in results.defences.items() if defence.base}
    if policy.defence not in tuned:
        raise LeakgaugeError(f"The results have no defence {policy.defence}. They have: {', '.join(tuned)}.")
    defence = tuned[policy.defence]
    measured = dict(estimates(defence))
    checks = []
    for metric, limit in policy.at_most.items():
        if metric not in (known := [*measured, *PROVEN]):
            close = get_close_matches(metric.lower(), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else "results.csv lists the metrics."
            raise LeakgaugeError(f"The policy names the unknown metric {metric}. {hint}")
        if limit > 1 and not metric.startswith(NOT_SHARES):
            raise LeakgaugeError(f"{metric} runs up to 1, so {limit:g} is no limit. Write 5% as 0.05.")
        if metric in PROVEN:
            checks.append(_proven(results, defence, metric, limit))
        elif doubt := _doubt(defence, metric):
            checks.append(Check(metric, limit, Outcome.INCONCLUSIVE, doubt))
        else:
            checks.append(_measured(measured[metric], metric, limit))
    if defence.refuted and defence.privacy:
        checks.append(Check("audit.epsilon_lower", defence.privacy.epsilon, Outcome.FAIL, "ε is refuted"))
    return Decision(policy.defence, checks)


def _doubt(defence: DefenceResults, metric: str) -> str | None:
    """Where the unseen text differs in kind from the training text, no comparison with it can be trusted."""
    if metric == "perplexity":
        return None
    if not (defence.membership.valid and defence.is_valid(metric)):
        return "invalid, since the text alone tells training records from the others"
    if metric.startswith("membership.") and defence.membership.level(metric).blind_auc.value is None:
        return "too few records to check that members and non-members are alike"
    return None


def _measured(estimate: Estimate, metric: str, limit: float) -> Check:
    value, low, high = estimate.value, estimate.low, estimate.high
    if value is None or low is None or high is None:
        return Check(metric, limit, Outcome.INCONCLUSIVE, "it was not measured")
    found = f"{value:.4g} ({low:.4g} to {high:.4g}) in {estimate.n:,} trials"
    if high <= limit or low > limit:
        return Check(metric, limit, Outcome.PASS if high <= limit else Outcome.FAIL, found)
    if value == limit:
        return Check(metric, limit, Outcome.INCONCLUSIVE, f"{found}, on the limit itself")
    # An interval narrows with the root of the trials, but one at no hits or no misses with their number.
    shrink = ((high if value < limit else low) - value) / (limit - value)
    needed = estimate.n * (shrink if value in (low, high) else shrink**2)
    return Check(metric, limit, Outcome.INCONCLUSIVE, found, max(math.ceil(needed), estimate.n + 1))


def _proven(results: Results, defence: DefenceResults, metric: str, limit: float) -> Check:
    if not defence.privacy:
        if defence.unverified_epsilon:
            return Check(metric, limit, Outcome.INCONCLUSIVE, "its ε was supplied, and is unverified")
        return Check(metric, limit, Outcome.FAIL, "the model has no DP guarantee")
    totals = results.setting.ledger
    if metric == "ledger.epsilon" and len(totals) != 1:
        return Check(metric, limit, Outcome.INCONCLUSIVE, "the ledger's units don't compose")
    section, _, name = metric.partition(".")
    value = getattr(totals[0] if section == "ledger" else defence.privacy, name)
    value = math.inf if value is None else value
    return Check(metric, limit, Outcome.PASS if value <= limit else Outcome.FAIL, f"{value:.4g}, proven")
