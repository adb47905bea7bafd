"""`leakgauge finetune`: one model for each defence."""

from contextlib import nullcontext

from leakgauge.configs.schema import Config
from leakgauge.data.store import Mapped
from leakgauge.pipeline import networks
from leakgauge.pipeline.checkpoint import Checkpoint, History
from leakgauge.pipeline.jobs import Job, Trained, find_trained, model_path, plan_jobs, record_path
from leakgauge.pipeline.networks import Network
from leakgauge.pipeline.plan import PrivacyPlan
from leakgauge.pipeline.run import Run, open_run
from leakgauge.pipeline.tokens import Encoder
from leakgauge.pipeline.training import train
from leakgauge.runtime import pretrained, progress, team


def finetune(config: Config) -> None:
    with open_run(config) as whole:
        for run in whole.repeats():
            for job in plan_jobs(run)[1]:
                name = run.slot(job.defence.name)
                if team.on_leader(find_trained, run, job):
                    progress.say(f"{name}: already trained")
                else:
                    progress.say(f"{name}: training for {_describe(job)} ({run.model_hardware})")
                    _train(run, job)
        progress.say(f"The models are in {whole.folder.models}")


def _train(run: Run, job: Job) -> None:
    config, network = run.config, run.base_network()
    encoder = Encoder.of(run.tokenizer, network.config)
    # Named by the job's key: other settings start afresh, and leave this checkpoint as it is.
    checkpoints = run.folder.private / "checkpoints" / run.slot(job.defence.name)
    checkpoint = Checkpoint(checkpoints / f"{job.key}.safetensors", config.compute.checkpoint_seconds)
    lora = config.train.lora
    with networks.lora(network, lora.rank, lora.alpha, config.seed) if lora else nullcontext():
        history = train(
            network,
            Mapped(encoder.unit, job.texts),
            job.recipe,
            run.model_hardware,
            checkpoint=checkpoint,
            validation=encoder.units(list(job.validation)),
            fast=config.compute.step == "auto",
        )
    team.on_leader(_save, run, job, network, history)
    team.on_leader(checkpoint.discard)


def _save(run: Run, job: Job, network: Network, history: History) -> None:
    with run.folder.writing(model_path(run, job)) as draft:
        networks.save_network(network, run.tokenizer, draft)
        run.folder.retire_report()
    plan = job.recipe.schedule if isinstance(job.recipe.schedule, PrivacyPlan) else None
    trained = Trained(job.key, pretrained.weights_digest(network), history, plan, str(run.model_hardware))
    run.folder.write(record_path(run, job), trained)


def _describe(job: Job) -> str:
    schedule = job.recipe.schedule
    steps = f"{schedule.steps:,} steps of {schedule.batch_size:,} records"
    if not isinstance(schedule, PrivacyPlan):
        return steps
    epsilon = schedule.epsilon(schedule.steps)
    return f"{steps}, σ = {schedule.noise_multiplier:.3f}, ε = {epsilon:.2f} at δ = {schedule.delta:.1e}"
