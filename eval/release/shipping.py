"""`leakgauge ship`: the chosen defence, trained on all the data and checked, with its model card."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from leakgauge.configs.inputs import require_vacant
from leakgauge.configs.policy import Policy, load_policy
from leakgauge.configs.schema import BASE, Config
from leakgauge.data import splitting
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.attacks import decoys, recitation
from leakgauge.eval.attacks.shared.recited_people import VALUES
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.facts import facts_of, privacy_of
from leakgauge.eval.metrics.results import Facts, Results
from leakgauge.eval.metrics.trials import Evidence, Pair
from leakgauge.eval.release import card
from leakgauge.eval.release.checks.guarantees import held_delta
from leakgauge.eval.release.checks.recitation import EXPOSED
from leakgauge.eval.release.decision import decide
from leakgauge.eval.release.gating import gate
from leakgauge.eval.release.outcomes import Decision, Outcome
from leakgauge.eval.report import exposed
from leakgauge.eval.stored import read_results
from leakgauge.eval.summary import measure
from leakgauge.eval.targets import budgets
from leakgauge.eval.targets.recitable import Recitable
from leakgauge.pipeline.finetuning import guarantee_of, train_job
from leakgauge.pipeline.jobs import Job
from leakgauge.pipeline.manifest import Manifest
from leakgauge.pipeline.models.stored import weights_of
from leakgauge.pipeline.planning import finished_jobs, job_on_all_data
from leakgauge.pipeline.run import Run, open_run, read_corpus
from leakgauge.pipeline.spending import dp_attempts
from leakgauge.pipeline.tagging import with_targets
from leakgauge.runtime import distributed, files, progress


def ship(config: Config | str | Path, defence: str, to: str | Path, overrides: Sequence[str] = ()) -> None:
    """Nothing is written to the folder unless every check passes. Run again, it trains and spends no more.

    A run folder, with any overrides, may stand in for the config.
    """
    require_vacant(to := Path(to))
    if isinstance(config, Config):
        RunFolder(config.output).require_models()
    with open_run(config, overrides) as whole:
        run = next(whole.repeats())
        measured, manifest = _measured(run, defence)
        job, results = job_on_all_data(measured, manifest), read_results(run.folder)
        policy = load_policy(run.config.policy) if run.config.policy else results.setting.own_policy
        policy = policy.model_copy(update={"defence": defence})
        decision = gate(run.folder.root, policy)
        _require_passed(decision, f"The measured model {defence} does not pass the gate")
        if results.defences[defence].weights_sha256 != manifest.weights:
            raise LeakgaugeError(f"{defence} was trained again after it was measured. Run `leakgauge eval`.")
        trained = job.trained if job.trained and not job.trained.withdrawn else None
        attempt = trained.attempt if trained else distributed.on_leader(job.checkpoint.attempt)
        results = distributed.on_leader(_with_new_guarantee, job, attempt, results, policy)
        _require_passed(
            decide(results, policy, results.setting.ledger), "Training on all the data would break the policy"
        )
        facts = facts_of(job.slot, trained or train_job(job, attempt))
        _require_no_recitation(job, facts, results, policy)
        text = card.model_card(facts, defence, job.slot.config, results.setting, decision.checks)
        distributed.on_leader(_write, job, facts, text, to)
        progress.say(f"The model is in {to}")


def _measured(run: Run, name: str) -> tuple[Job, Manifest]:
    config, defences = run.config, {defence.name: defence for defence in run.config.defences}
    if not config.model_source.controls_training:
        raise LeakgaugeError(
            "external names a model that is already trained. `leakgauge gate` decides on it."
        )
    if name not in defences:
        raise LeakgaugeError(f"The run has no defence {name}. It has: {', '.join(defences)}.")
    # Someone may have been taken out of the file since, and must not be trained on from the folder's copy.
    path = config.data.path
    is_there = not run.corpus_at_hand and path and path.exists()
    if is_there and read_corpus(config, path).source.digest != run.source.digest:
        raise LeakgaugeError(
            f"{path} has changed since {name} was measured. Run `leakgauge finetune` and `leakgauge eval` "
            "again."
        )
    return finished_jobs(run, [defences[name]])[0]


def _with_new_guarantee(job: Job, attempt: str, results: Results, policy: Policy) -> Results:
    """The measured figures, with the ε of the training on all the data and the ledger's totals after it."""
    if not job.plan:
        return results
    ledger, planned = job.slot.run.ledger, {attempt: job.plan}
    ledger.check(planned)
    ledger.require_writable()
    privacy = privacy_of(job.plan, guarantee_of(job.plan))
    results = _amended(results, job, privacy=privacy)
    results.setting.ledger = ledger.totals(
        planned, dp_attempts(job.slot.run.folder), held_delta(privacy, policy)
    )
    return results


def _require_no_recitation(job: Job, facts: Facts, results: Results, policy: Policy) -> None:
    """The decision again, with what the new weights recite in place of what the measured ones did."""
    slot, run, base_lm = job.slot, job.slot.run, job.slot.base_lm
    progress.say(f"{slot.name}: recitation")
    settings, weights = budgets.resolved(run.config.attacks), weights_of(slot.model_path, base_lm)
    base = Victim.untuned(run, settings, base_lm, base_lm.encoder, BASE)
    victim = Victim(run, slot.name, facts, settings, base_lm, base_lm.encoder, weights, base)
    records = splitting.whole(with_targets(run, job.data, base_lm.encoder.template).split.train).train
    inputs = Recitable.with_invented_controls(records)
    # The measured run has held the base model's ties against real people, which invented ones can't replace.
    untuned = Evidence(
        base.facts, defaultdict(Pair, {VALUES: recitation.recite(base, inputs).trials[VALUES]})
    )
    trials = victim.once(recitation.recite, inputs).trials | decoys.try_decoys(victim, inputs).trials
    evidence = Evidence(facts, defaultdict(Pair, trials), untuned)

    results = _amended(results, job, recited=measure(evidence, results.setting).recited)
    decision, listing = decide(results, policy, results.setting.ledger), f"private/exposed-{slot.name}.csv"
    if decision.outcome != Outcome.PASS:
        text = exposed.as_csv({slot.name: evidence})
        distributed.on_leader((run.folder.root / listing).write_text, text, "utf-8")
        raise LeakgaugeError(
            f"Nothing was shipped. Trained on all the data, the model does not pass: "
            f"{_unmet(decision).replace(EXPOSED, listing)} Choose a stronger defence."
        )


def _amended(results: Results, job: Job, **changes: Any) -> Results:
    results, name = results.model_copy(deep=True), job.slot.defence.name
    results.defences[name] = results.defences[name].model_copy(update=changes)
    return results


def _require_passed(decision: Decision, opening: str) -> None:
    if decision.outcome != Outcome.PASS:
        raise LeakgaugeError(f"{opening}: {_unmet(decision)}")


def _unmet(decision: Decision) -> str:
    return " ".join(f"{c.outcome.word} on {c}" for c in decision.checks if c.outcome != Outcome.PASS)


def _write(job: Job, facts: Facts, text: str, to: Path) -> None:
    with files.replacing(to.resolve()) as draft:
        shutil.copytree(job.slot.model_path, draft)
        (draft / "privacy.json").write_bytes(to_json(facts.privacy, indent=2) + b"\n")
        (draft / "README.md").write_text(text, encoding="utf-8")
