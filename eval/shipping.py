"""`leakgauge ship`: the chosen defence, trained on all the data and checked, with its model card."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from leakgauge.configs.inputs import require_vacant
from leakgauge.configs.policy import Policy, policy_of
from leakgauge.configs.schema import BASE, Config
from leakgauge.data import splitting
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.attacks import recitation
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.facts import facts_of, privacy_of
from leakgauge.eval.gate.decision import Check, Outcome
from leakgauge.eval.gate.gating import gate
from leakgauge.eval.gate.guarantees import check_guarantee
from leakgauge.eval.gate.recitation import PEOPLE
from leakgauge.eval.metrics.exposure import MANY, exposure
from leakgauge.eval.metrics.results import Facts, Results
from leakgauge.eval.metrics.trials import Evidence, Pair
from leakgauge.eval.report import card, exposed
from leakgauge.eval.stored import read_results
from leakgauge.eval.targets.recitable import Recitable
from leakgauge.pipeline.finetuning import guarantee_of, train_job
from leakgauge.pipeline.jobs import Job
from leakgauge.pipeline.manifest import Manifest
from leakgauge.pipeline.models.loading import load_network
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
        run, policy = next(whole.repeats()), policy_of(whole.config)
        measured, manifest = _measured(run, defence)
        job = job_on_all_data(measured, manifest)
        checks = gate(run.folder.root, policy, defence).checks
        _require_passed(checks, f"The measured model {defence} does not pass the gate")
        results = read_results(run.folder)
        if results.defences[defence].weights_sha256 != manifest.weights:
            raise LeakgaugeError(f"{defence} was trained again after it was measured. Run `leakgauge eval`.")
        trained = job.trained if job.trained and not job.trained.withdrawn else None
        attempt = trained.attempt if trained else distributed.on_leader(job.checkpoint.attempt)
        distributed.on_leader(_require_affordable, job, attempt, results, policy)
        facts = facts_of(job.slot, trained or train_job(job, attempt))
        _require_no_recitation(job, facts, policy)
        text = card.model_card(facts, defence, job.slot.config, results.setting, checks)
        distributed.on_leader(_write, job, facts, text, to)
        progress.say(f"The model is in {to}")


def _measured(run: Run, name: str) -> tuple[Job, Manifest]:
    config, defences = run.config, {defence.name: defence for defence in run.config.defences}
    if config.external:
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


def _require_affordable(job: Job, attempt: str, results: Results, policy: Policy) -> None:
    """The new training must meet the policy's limits on ε too, with the ledger's total after it."""
    if not job.plan:
        return
    ledger, planned = job.slot.run.ledger, {attempt: job.plan}
    ledger.check(planned)
    ledger.require_writable()
    facts = Facts(model="", weights_sha256="", privacy=privacy_of(job.plan, guarantee_of(job.plan)))
    totals = partial(ledger.totals, planned, dp_attempts(job.slot.run.folder))
    _require_passed(
        check_guarantee(facts, results.setting, policy, totals),
        "Training on all the data would break the policy",
    )


def _require_no_recitation(job: Job, facts: Facts, policy: Policy) -> None:
    slot, run, base_lm, folder = job.slot, job.slot.run, job.slot.base_lm, job.slot.run.folder
    progress.say(f"{slot.name}: recitation")
    base = Victim.untuned(run, base_lm, base_lm.encoder, BASE)
    load = partial(load_network, str(slot.model_path))
    victim = Victim(run, slot.name, facts, base_lm, base_lm.encoder, load, base)
    records = splitting.whole(with_targets(run, job.data, base_lm.encoder.template).split.train).train
    trials = recitation.recite(victim, Recitable.with_invented_controls(records)).trials
    evidence = Evidence(facts, defaultdict(Pair, trials), Evidence(base.facts, defaultdict(Pair)))
    found, listing = exposure(evidence), folder.private / f"exposed-{slot.name}.csv"
    if len(found.people) > policy.at_most.get(PEOPLE, 0) or found.shared:
        distributed.on_leader(listing.write_text, exposed.as_csv({slot.name: evidence}), "utf-8")
        raise LeakgaugeError(
            f"Trained on all the data, the model recites {len(found.people):,} of {len(found.everyone):,} "
            f"people, and {len(found.shared):,} value(s) that {MANY} or more share. Nothing was shipped. "
            f"See {listing}, and choose a stronger defence, or put what may be public in detector.allow."
        )


def _require_passed(checks: Iterable[Check], opening: str) -> None:
    if unmet := [f"{check.outcome.word} on {check}" for check in checks if check.outcome != Outcome.PASS]:
        raise LeakgaugeError(f"{opening}: {' '.join(unmet)}")


def _write(job: Job, facts: Facts, text: str, to: Path) -> None:
    with files.replacing(to.resolve()) as draft:
        shutil.copytree(job.slot.model_path, draft)
        (draft / "privacy.json").write_bytes(to_json(facts.privacy, indent=2) + b"\n")
        (draft / "README.md").write_text(text, encoding="utf-8")
