"""`leakgauge eval`: every attack on every model."""

from functools import partial
from importlib.metadata import version

from leakgauge.configs.schema import Config
from leakgauge.data.run_folder import RunFolder
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.attacks import extraction, membership
from leakgauge.eval.challenge import Challenge, make_challenge
from leakgauge.eval.report.publishing import publish
from leakgauge.eval.results import Privacy, Results, Setting
from leakgauge.eval.trials import Evaluation, ModelTrials
from leakgauge.eval.victim import Victim
from leakgauge.pipeline import accounting
from leakgauge.pipeline.defences import BASE, Defence
from leakgauge.pipeline.jobs import Job, Trained, find_trained, plan_jobs
from leakgauge.pipeline.networks import load_network
from leakgauge.pipeline.preparation import Prepared
from leakgauge.pipeline.run import Run, open_run
from leakgauge.runtime import pretrained, progress, team
from leakgauge.scrubbing.masking import MASK

LIBRARIES = ("leakgauge", "torch", "transformers", "opacus", "presidio-analyzer")


def evaluate(config: Config) -> Results | None:
    """Attack, and write the report. Of several processes, only the leader returns the results."""
    if not RunFolder(config.output).exists():
        raise LeakgaugeError(f"{config.output} holds no trained models. Run `leakgauge finetune` first.")
    with open_run(config) as run:
        data, jobs = plan_jobs(run)
        finished = [(job.defence, _require_trained(run, job)) for job in jobs]
        progress.say("Choosing targets")
        challenge = make_challenge(run, data.split)

        base = Victim(run, BASE, pretrained.weights_digest(run.base_network()), run.base_network)
        models = {BASE: _attack(base, base, Defence(BASE), None, data, challenge)}
        for defence, trained in finished:
            load = partial(load_network, str(run.folder.models / defence.name))
            victim = Victim(run, defence.name, trained.weights, load)
            models[defence.name] = _attack(victim, base, defence, _statement(trained), data, challenge)

        evaluation = Evaluation(setting=_setting(run, data, challenge), models=models)
        return publish(run.folder, evaluation) if team.leads() else None


def _require_trained(run: Run, job: Job) -> Trained:
    if trained := find_trained(run, job):
        return trained
    raise LeakgaugeError(
        f"{run.folder.models / job.defence.name} is missing, has changed, or was trained on other data or "
        "settings. Run `leakgauge finetune` with these same settings first."
    )


def _attack(
    victim: Victim,
    base: Victim,
    defence: Defence,
    privacy: Privacy | None,
    data: Prepared,
    challenge: Challenge,
) -> ModelTrials:
    records, members = challenge.members + challenge.nonmembers, len(challenge.members)
    texts = [record.text for record in records]
    scores = victim.scores(texts)
    original = membership.attack(scores, None if victim is base else base.scores(texts), members)
    scrubbed = None
    if defence.scrub:
        # An attacker can run the scrubber too, and ask about the very text that the model would have seen.
        # The masks don't count: they surprise the untuned model so much that they would drown the rest.
        texts = data.texts(records, defence)
        scrubbed = membership.attack(victim.scores(texts, MASK), base.scores(texts, MASK), members)

    config = victim.run.config
    baseline = base.sampled_names(config.attacks.extraction.baseline_samples, config.seed + 1)
    sampled = victim.sampled_names(config.attacks.extraction.samples, config.seed)
    return ModelTrials(
        weights=victim.weights,
        privacy=privacy,
        heldout_losses=[score.loss for score in scores[members:]],
        heldout_tokens=[score.tokens for score in scores[members:]],
        membership=original,
        membership_scrubbed=scrubbed,
        extraction=extraction.attack(sampled, baseline, challenge.training_names),
        reconstruction=victim.reconstruction(challenge.train),
        reconstruction_control=victim.reconstruction(challenge.control),
        inference=victim.inference(challenge.train),
        inference_control=victim.inference(challenge.control),
    )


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
        corpus=config.data.corpus,
        model="a small GPT-2 with random weights" if config.model.random else config.model.name,
        records={name: len(part) for name, part in vars(data.split).items()},
        skipped=data.skipped,
        true_spans=data.true_spans,
        candidates=challenge.list_size,
        hardware=str(run.model_hardware),
        versions={library: version(library) for library in LIBRARIES},
        # A path to the data may name a subject.
        config=config.model_dump(mode="json", exclude={"output": True, "data": {"path"}}),
    )
