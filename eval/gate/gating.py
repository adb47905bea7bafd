"""`leakgauge gate`: hold a run's models against a policy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from leakgauge.configs.policy import DEFAULT_POLICY, Policy
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.gate.decision import Check, Decision
from leakgauge.eval.gate.guarantees import KEYS, check_guarantee, current_totals
from leakgauge.eval.gate.limits import check_limit, check_verdict, require_known
from leakgauge.eval.gate.recitation import PEOPLE, check_recitation
from leakgauge.eval.metrics.results import Results
from leakgauge.eval.migration import read_evaluation, read_results
from leakgauge.pipeline.models.external import load_tuned
from leakgauge.pipeline.privacy.guarantee import Total
from leakgauge.runtime import pretrained


def gate(run: str | Path, policy: Policy = DEFAULT_POLICY, defence: str | None = None) -> Decision:
    """`defence` overrides the policy's. Missing results or a changed model are an error, and never a pass."""
    folder = RunFolder(Path(run))
    results = read_results(folder)
    policy = policy.model_copy(update={"defence": defence or policy.defence})
    decision = decide(results, policy, partial(current_totals, folder))
    base = read_evaluation(folder).base_model if results.setting.external else ""
    for name in decision.defences:
        path = folder.models / name
        if pretrained.weights_digest(load_tuned(path, base)) != results.defences[name].weights_sha256:
            raise LeakgaugeError(f"{path} has changed since it was attacked. Run `leakgauge eval` again.")
    return decision


def decide(results: Results, policy: Policy, totals: Callable[[str, float], list[Total]]) -> Decision:
    """`totals` gives the ledger's, for a defence and at a δ."""
    tuned = [name for name, model in results.defences.items() if model.base]
    if policy.defence is not None and policy.defence not in tuned:
        raise LeakgaugeError(f"The results have no defence {policy.defence}. They have: {', '.join(tuned)}.")
    require_known(policy, results.setting)

    def checks(name: str) -> list[Check]:
        model, limits = results.defences[name], policy.at_most.items()
        allowed = ("recitation",) if policy.at_most.get(PEOPLE) else ()
        return [
            *(check_limit(results, model, key, limit) for key, limit in limits if key not in (*KEYS, PEOPLE)),
            *([] if policy.may_leak is None else [check_verdict(model, (*policy.may_leak, *allowed))]),
            *check_guarantee(model, results.setting, policy, partial(totals, name)),
            *check_recitation(model, policy),
        ]

    return Decision({name: checks(name) for name in tuned if policy.defence in (None, name)})
