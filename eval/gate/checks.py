"""Every check of a policy, from the results alone."""

from collections.abc import Callable
from functools import partial

from leakgauge.configs.policy import Policy
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.gate.decision import Check, Decision
from leakgauge.eval.gate.endpoint import UNANSWERED, check_endpoint
from leakgauge.eval.gate.guarantees import KEYS, check_guarantee
from leakgauge.eval.gate.limits import check_limit, check_verdict, require_known
from leakgauge.eval.gate.recitation import PEOPLE, check_recitation
from leakgauge.eval.metrics.results import Results
from leakgauge.pipeline.privacy.guarantee import Total

# Where a policy allows some of these, the verdict does not count them again.
_LIMITED_APART = {PEOPLE: "recitation", UNANSWERED: "endpoint"}


def decide(results: Results, policy: Policy, totals: Callable[[str, float], list[Total]]) -> Decision:
    """`totals` gives the ledger's, for a defence and at a δ."""
    tuned = [name for name, model in results.defences.items() if model.base]
    if policy.defence is not None and policy.defence not in tuned:
        raise LeakgaugeError(f"The results have no defence {policy.defence}. They have: {', '.join(tuned)}.")
    require_known(policy, results.setting)

    def checks(name: str) -> list[Check]:
        model, limits = results.defences[name], policy.at_most.items()
        allowed = [attack for key, attack in _LIMITED_APART.items() if policy.at_most.get(key)]
        return [
            *(
                check_limit(results, model, key, limit)
                for key, limit in limits
                if key not in (*KEYS, PEOPLE, UNANSWERED)
            ),
            *([] if policy.may_leak is None else [check_verdict(model, (*policy.may_leak, *allowed))]),
            *check_guarantee(model, results.setting, policy, partial(totals, name)),
            *check_recitation(model, policy),
            *check_endpoint(model, policy),
        ]

    return Decision({name: checks(name) for name in tuned if policy.defence in (None, name)})
