"""`leakgauge gate`: hold a run's models against a policy."""

from functools import partial
from pathlib import Path

from leakgauge.configs.policy import DEFAULT_POLICY, Policy
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.gate.checks import decide
from leakgauge.eval.gate.decision import Decision
from leakgauge.eval.gate.seals import is_unchanged
from leakgauge.eval.stored import read_evaluation, read_results
from leakgauge.pipeline.privacy.guarantee import Total
from leakgauge.pipeline.privacy.ledger import ledger_path
from leakgauge.pipeline.spending import totals_of


def gate(run: str | Path, policy: Policy = DEFAULT_POLICY, defence: str | None = None) -> Decision:
    """`defence` overrides the policy's. Missing results or a changed model are an error, and never a pass."""
    folder = RunFolder(Path(run))
    results = read_results(folder)
    policy = policy.model_copy(update={"defence": defence or policy.defence})
    decision = decide(results, policy, partial(current_totals, folder))
    base = read_evaluation(folder).base_model if results.setting.external else ""
    for name in () if results.setting.served else decision.defences:
        if not is_unchanged(folder, name, results.defences[name].weights_sha256, base):
            raise LeakgaugeError(
                f"{folder.models / name} has changed since it was attacked. Run `leakgauge eval` again."
            )
    return decision


def current_totals(folder: RunFolder, defence: str, delta: float) -> list[Total]:
    path = ledger_path(read_evaluation(folder).ledger if folder.evaluation.exists() else None)
    return totals_of(folder, path, defence, delta)
