"""`leakgauge finetune`: one model for each defence."""

from contextlib import ExitStack

from leakgauge.configs.schema import Config
from leakgauge.data.store import Mapped
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import coins, networks
from leakgauge.pipeline.descent import Recipe
from leakgauge.pipeline.guarantee import show_epsilon
from leakgauge.pipeline.jobs import Job, Trained, plan_jobs
from leakgauge.pipeline.networks import Network
from leakgauge.pipeline.plan import PrivacyPlan
from leakgauge.pipeline.run import open_run
from leakgauge.pipeline.tokens import Encoder, Unit
from leakgauge.pipeline.training import train
from leakgauge.runtime import pretrained, progress, team


def finetune(config: Config) -> None:
    """Train whatever the run folder does not hold yet, and resume what was cut off."""
    if config.external:
        raise LeakgaugeError("external names a model that is already trained. Run `leakgauge eval` alone.")
    with open_run(config) as whole:
        pending, plans = [], {}
        for job in (job for run in whole.repeats() for job in plan_jobs(run)[1]):
            if trained := team.on_leader(job.find_trained):
                progress.say(f"{job.name}: already trained")
            else:
                pending.append(job)
            if job.plan:
                plans[trained.attempt if trained else team.on_leader(job.checkpoint.attempt)] = job.plan
        if any(job.plan for job in pending):
            team.on_leader(whole.ledger.check, plans)
        for job in pending:
            progress.say(f"{job.name}: training for {describe(job.recipe)} ({job.untuned.hardware})")
            _train(job)
        for total in team.on_leader(whole.ledger.totals, plans):
            progress.say(f"The ledger has for this data {total}")
        progress.say(f"The models are in {whole.folder.models}")


def describe(recipe: Recipe) -> str:
    plan = recipe.schedule
    if not isinstance(plan, PrivacyPlan):
        return f"{plan.steps:,} steps of {plan.batch_size:,} records"
    return (
        f"{plan.steps:,} steps of {plan.batch_size:,} {plan.unit}s, σ = {plan.noise_multiplier:.3f}, "
        f"ε = {show_epsilon(plan.epsilon(plan.steps))} at δ = {plan.delta:.1e}"
    )


def _train(job: Job) -> None:
    config, network, hardware, texts = job.config, job.untuned.load(), job.untuned.hardware, job.texts
    encoder = Encoder.of(job.untuned.tokenizer, network.config)
    attempt = team.on_leader(job.checkpoint.attempt)
    if job.plan:
        team.on_leader(job.run.ledger.enter, attempt, job.plan)
    with ExitStack() as altered:
        if lora := config.train.lora:
            altered.enter_context(networks.lora(network, lora.rank, lora.alpha, config.seed))
        canaries: list[Unit] = []
        flipped = None
        if job.audit_canaries:
            canaries, flipped = altered.enter_context(coins.planted(network, job.audit_canaries, config.seed))

        def record(row: int) -> Unit:
            return encoder.unit(texts[row]) if row < len(texts) else canaries[row - len(texts)]

        history = train(
            network,
            Mapped(record, range(len(texts) + len(canaries))),
            job.recipe,
            hardware,
            subjects=job.subjects,
            checkpoint=job.checkpoint,
            validation=encoder.units(list(job.validation)),
            fast=config.compute.step == "auto",
        )
    weights = pretrained.weights_digest(network)
    team.on_leader(
        _save, job, network, Trained(job.key, weights, history, job.plan, str(hardware), attempt, flipped)
    )


def _save(job: Job, network: Network, trained: Trained) -> None:
    folder = job.run.folder
    with folder.writing(job.model_path) as draft:
        networks.save_network(network, job.untuned.tokenizer, draft)
        folder.retire_report()
        job.checkpoint.end_attempt()  # once the model can be read, training it again spends more
    folder.write(job.record_path, trained)
    job.checkpoint.discard()
