"""`leakgauge gate`: hold one model's intervals against a policy."""

import math
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from leakgauge.configs.policy import Policy
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.gate.decision import Check, Decision, Outcome
from leakgauge.eval.gate.guarantees import KEYS, Totals, check_guarantee, current_totals
from leakgauge.eval.metrics.results import DefenceResults, Estimate, Results, estimates
from leakgauge.eval.migration import read_evaluation
from leakgauge.eval.report.publishing import read_results
from leakgauge.pipeline.models.external import load_tuned
from leakgauge.runtime import pretrained

NOT_SHARES = ("perplexity", "canary_exposure.", "privacy.epsilon", "ledger.epsilon")


def gate(run: str | Path, policy: Policy) -> Decision:
    """Results that are missing, or whose model has since changed, are an error and never a pass."""
    results = read_results(Path(run))
    decision = decide(results, policy, partial(current_totals, RunFolder(Path(run)), policy.defence))
    defence, folder = results.defences[policy.defence], Path(run, "models", policy.defence)
    base = read_evaluation(RunFolder(Path(run))).base_model if results.setting.external else ""
    if pretrained.weights_digest(load_tuned(folder, base)) != defence.weights_sha256:
        raise LeakgaugeError(f"{folder} has changed since it was attacked. Run `leakgauge eval` again.")
    return decision


def decide(results: Results, policy: Policy, totals: Totals) -> Decision:
    tuned = {name: defence for name, defence in results.defences.items() if defence.base}
    if policy.defence not in tuned:
        raise LeakgaugeError(f"The results have no defence {policy.defence}. They have: {', '.join(tuned)}.")
    defence = tuned[policy.defence]
    measured = dict(estimates(defence))
    checks = []
    for metric, limit in policy.at_most.items():
        if metric not in (known := [*measured, *KEYS]):
            close = get_close_matches(metric.lower(), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else "results.csv lists the metrics."
            raise LeakgaugeError(f"The policy names the unknown metric {metric}. {hint}")
        if limit > 1 and not metric.startswith(NOT_SHARES):
            raise LeakgaugeError(f"{metric} runs up to 1, so {limit:g} is no limit. Write 5% as 0.05.")
        if metric in KEYS:
            continue
        if doubt := _doubt(defence, metric):
            checks.append(Check(metric, limit, Outcome.INCONCLUSIVE, doubt))
        else:
            checks.append(_measured(measured[metric], metric, limit))
    checks += check_guarantee(defence, results.setting, policy, totals)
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
