"""The one decision: whether a model may ship. The gate, the report and `ship` all take it from here."""

from collections.abc import Sequence

from leakgauge.configs.policy import Policy
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.metrics.results import Results
from leakgauge.eval.release.checks.completion import check_completion
from leakgauge.eval.release.checks.effort import check_effort
from leakgauge.eval.release.checks.endpoint import check_endpoint
from leakgauge.eval.release.checks.guarantees import check_guarantee
from leakgauge.eval.release.checks.limits import check_limits, require_known
from leakgauge.eval.release.checks.recitation import check_recitation
from leakgauge.eval.release.checks.verdict import check_verdict
from leakgauge.eval.release.outcomes import Check, Decision
from leakgauge.pipeline.privacy.guarantee import Total


def decide(results: Results, policy: Policy, ledger: Sequence[Total]) -> Decision:
    """A pure function. `ledger` holds the totals for the run's data."""
    tuned = [name for name, model in results.defences.items() if model.base]
    if policy.defence is not None and policy.defence not in tuned:
        raise LeakgaugeError(f"The results have no defence {policy.defence}. They have: {', '.join(tuned)}.")
    require_known(policy, setting := results.setting)

    def checks(name: str) -> list[Check]:
        model = results.defences[name]
        return [
            *check_limits(results, model, policy),
            *check_verdict(results, model, policy),
            *check_guarantee(model, setting, policy, ledger),
            *check_recitation(model, policy),
            *check_endpoint(model, policy),
            *check_completion(model),
            *check_effort(setting, policy),
        ]

    return Decision({name: checks(name) for name in tuned if policy.defence in (None, name)})
