"""`leakgauge ship`: the chosen defence, trained on all the data and checked, with its model card."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from leakgauge.configs.policy import Policy, policy_of
from leakgauge.configs.schema import BASE, Config, Defence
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
from leakgauge.eval.migration import read_results
from leakgauge.eval.report import card, exposed
from leakgauge.eval.targets.recitable import Recitable
from leakgauge.pipeline.finetuning import train_job
from leakgauge.pipeline.jobs import Job, plan_jobs
from leakgauge.pipeline.models.loading import load_network
from leakgauge.pipeline.run import Run, open_run
from leakgauge.pipeline.trained import Trained, dp_attempts
from leakgauge.runtime import distributed, files, progress


def ship(config: Config, defence: str, to: str | Path) -> None:
    """Nothing is written to the folder unless every check passes. Run again, it trains and spends no more."""
    if config.external:
        raise LeakgaugeError(
            "external names a model that is already trained. `leakgauge gate` decides on it."
        )
    if (to := Path(to)).exists() and (to.is_file() or any(to.iterdir())):
        raise LeakgaugeError(f"{to} is not empty. Name a new folder with --to.")
    policy = policy_of(config)
    checks = gate(config.output, policy, defence).checks
    _require_passed(checks, f"The measured model {defence} does not pass the gate")
    results = read_results(RunFolder(config.output))
    with open_run(config) as whole:
        job = _on_all_data(next(whole.repeats()), defence, results)
        trained = distributed.on_leader(job.find_trained)
        attempt = trained.attempt if trained else distributed.on_leader(job.checkpoint.attempt)
        distributed.on_leader(_require_affordable, job, attempt, results, policy)
        facts = facts_of(job, trained or train_job(job, attempt))
        _require_no_recitation(job, facts, policy)
        text = card.model_card(facts, defence, job.config, results.setting, checks)
        distributed.on_leader(_write, job, facts, text, to)
        progress.say(f"The model is in {to}")


def _on_all_data(run: Run, name: str, results: Results) -> Job:
    """By the settings that the measured model had, without canaries, and at its ε."""
    measured = next((job for job in plan_jobs(run)[1] if job.defence.name == name), None)
    trained = measured and distributed.on_leader(measured.find_trained)
    if not (measured and trained and trained.weights == results.defences[name].weights_sha256):
        raise LeakgaugeError(
            f"{name} was measured under other data or settings. Give those that `leakgauge eval` had."
        )
    config = _as_measured(measured, trained)
    [job] = plan_jobs(replace(run, config=config), on_all_data=True)[1]
    return job


def _as_measured(job: Job, trained: Trained) -> Config:
    config, schedule = job.config, job.recipe.schedule
    train, privacy = config.train, config.privacy
    if job.validation:  # no record is left to stop on
        epochs = trained.history.steps * schedule.batch_size / schedule.units
        train = train.model_copy(update={"early_stopping": False, "epochs": epochs})
    if trained.plan and privacy.noise_multiplier:
        target = trained.plan.epsilon(trained.history.steps)
        privacy = privacy.model_copy(update={"noise_multiplier": None, "target_epsilon": target})
    sections = {key: dict[str, object]() for key in ("privacy", "scrub") if getattr(job.defence, key)}
    return config.model_copy(
        update={
            "defences": (Defence.model_validate({"name": job.defence.name, **sections}),),
            "train": train,
            "privacy": privacy,
            "audit": None,
            "attacks": config.attacks.model_copy(update={"canaries": None}),
        }
    )


def _require_affordable(job: Job, attempt: str, results: Results, policy: Policy) -> None:
    """The new training must meet the policy's limits on ε too, with the ledger's total after it."""
    if not job.plan:
        return
    ledger, planned = job.run.ledger, {attempt: job.plan}
    ledger.check(planned)
    ledger.require_writable()
    facts = Facts(model="", weights_sha256="", privacy=privacy_of(job.plan, job.plan.steps))
    totals = partial(ledger.totals, planned, dp_attempts(job.run.folder))
    _require_passed(
        check_guarantee(facts, results.setting, policy, totals),
        "Training on all the data would break the policy",
    )


def _require_no_recitation(job: Job, facts: Facts, policy: Policy) -> None:
    progress.say(f"{job.name}: recitation")
    base_lm, folder = job.base_lm, job.run.folder
    base = Victim.untuned(job.run, base_lm, base_lm.encoder, BASE)
    victim = Victim(
        job.run, job.name, facts, base_lm, base_lm.encoder, partial(load_network, str(job.model_path)), base
    )
    trials = recitation.recite(victim, Recitable.with_invented_controls(job.data.split.train)).trials
    evidence = Evidence(facts, defaultdict(Pair, trials), Evidence(base.facts, defaultdict(Pair)))
    found, listing = exposure(evidence), folder.private / f"exposed-{job.name}.csv"
    if len(found.people) > policy.at_most.get(PEOPLE, 0) or found.shared:
        distributed.on_leader(listing.write_text, exposed.as_csv({job.name: evidence}), "utf-8")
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
        shutil.copytree(job.model_path, draft)
        (draft / "privacy.json").write_bytes(to_json(facts.privacy, indent=2) + b"\n")
        (draft / "README.md").write_text(text, encoding="utf-8")
