"""`leakgauge eval`: every attack on every model."""

from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

from leakgauge.configs.schema import Config
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.attacks.extraction import commonest
from leakgauge.eval.challenge import Challenge, make_challenge
from leakgauge.eval.experiments import guessing, harvesting, scoring
from leakgauge.eval.report.publishing import publish
from leakgauge.eval.results import Privacy, Results, Setting
from leakgauge.eval.trials import Evaluation, Experiments, ModelTrials, Repeat
from leakgauge.eval.victim import Victim
from leakgauge.pipeline import accounting
from leakgauge.pipeline.defences import BASE, SHADOW, Defence
from leakgauge.pipeline.jobs import Job, Trained, find_trained, model_path, plan_jobs
from leakgauge.pipeline.networks import load_network
from leakgauge.pipeline.preparation import Prepared
from leakgauge.pipeline.run import Run, open_run
from leakgauge.runtime import pretrained, progress, team

LIBRARIES = ("leakgauge", "torch", "transformers", "opacus", "presidio-analyzer")
# A config's private parts: a path may name a subject, and an allow-list or a pattern may spell PII.
UNPUBLISHED: Any = {"output": True, "data": {"path", "sheet"}, "detector": {"roster", "patterns", "allow"}}


def evaluate(config: Config) -> Results | None:
    """Attack, and write the report. Of several processes, only the leader returns the results."""
    if not RunFolder(config.output).exists():
        raise LeakgaugeError(f"{config.output} holds no trained models. Run `leakgauge finetune` first.")
    with open_run(config) as whole:
        done = {run.config.seed: _repeat(run) for run in whole.repeats()}
        setting, _ = next(iter(done.values()))
        evaluation = Evaluation(setting=setting, repeats={seed: repeat for seed, (_, repeat) in done.items()})
        return publish(whole.folder, evaluation) if team.leads() else None


def _repeat(run: Run) -> tuple[Setting, Repeat]:
    data, jobs = plan_jobs(run)
    finished = {job.defence: (job, _require_trained(run, job)) for job in jobs}
    progress.say("Choosing targets")
    challenge = make_challenge(run, data.split)

    def victim(job: Job, trained: Trained) -> Victim:
        return Victim(
            run, job.defence.name, trained.weights, partial(load_network, str(model_path(run, job)))
        )

    base = Victim(run, BASE, pretrained.weights_digest(run.base_network()), run.base_network)
    references = {BASE: base} | ({SHADOW.name: victim(*finished.pop(SHADOW))} if SHADOW in finished else {})
    models = {BASE: _attack(base, {}, Defence(BASE), None, data, challenge)}
    for defence, (job, trained) in finished.items():
        models[defence.name] = _attack(
            victim(job, trained), references, defence, _statement(trained), data, challenge
        )
    return _setting(run, data, challenge), Repeat(scrubber=challenge.train.census.scrubber, models=models)


def _require_trained(run: Run, job: Job) -> Trained:
    if trained := find_trained(run, job):
        return trained
    raise LeakgaugeError(
        f"{model_path(run, job)} is missing, has changed, or was trained on other data or "
        "settings. Run `leakgauge finetune` with these same settings first."
    )


def _attack(
    victim: Victim,
    references: dict[str, Victim],
    defence: Defence,
    privacy: Privacy | None,
    data: Prepared,
    challenge: Challenge,
) -> ModelTrials:
    attacks, seed, base = victim.run.config.attacks, victim.run.config.seed, references.get(BASE, victim)
    baseline = harvesting.harvest(base, challenge, attacks.extraction.baseline_samples, seed + 1)
    victim.bill.clear()  # the baseline is the public model's, and costs the attacker no query
    own = harvesting.harvest(victim, challenge, attacks.extraction.samples, seed)
    extracted = commonest(own, baseline, attacks.reconstruction.extracted_names)
    done = scoring.on_original_text(victim, references, challenge)
    done += harvesting.extract(victim, challenge, own, baseline)
    done += Experiments(
        inference=guessing.infer(victim, challenge, "inference"),
        inference_long=guessing.infer(victim, challenge, "inference_long"),
        reconstruction=guessing.reconstruct(victim, challenge, extracted),
        canaries=guessing.expose_canaries(victim),
    )
    if defence.scrub:
        done += scoring.on_scrubbed_text(victim, base, challenge.records, data)
        done = replace(done, inference_missed=guessing.infer(victim, challenge, "inference_missed"))
    return ModelTrials(weights=victim.weights, privacy=privacy, tokens=dict(+victim.bill), experiments=done)


def _statement(trained: Trained) -> Privacy | None:
    """From the plan that was stored with the model and the steps really taken, not from today's settings."""
    if not (plan := trained.plan):
        return None
    return Privacy(
        epsilon=plan.epsilon(trained.history.steps),
        delta=plan.delta,
        unit=plan.unit,
        units=plan.units,
        sample_rate=plan.sample_rate,
        steps=trained.history.steps,
        noise_multiplier=plan.noise_multiplier,
        clip_norm=plan.clip_norm,
        sampling="Poisson",
        accountant=accounting.ACCOUNTANT,
    )


def _setting(run: Run, data: Prepared, challenge: Challenge) -> Setting:
    config = run.config
    return Setting(
        name=config.name,
        corpus=run.corpus.format,
        model="a small GPT-2 with random weights" if config.model.random else config.model.name,
        records={name: len(part) for name, part in vars(data.split).items() if part},
        skipped=data.skipped,
        true_spans=data.true_spans,
        candidates=challenge.list_sizes[0],
        long_list=challenge.list_sizes[1],
        hardware=str(run.model_hardware),
        versions={library: version(library) for library in LIBRARIES},
        config=config.model_dump(mode="json", exclude=UNPUBLISHED),
    )
