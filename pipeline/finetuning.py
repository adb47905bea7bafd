"""`leakgauge finetune`: one model for each defence."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache

from leakgauge.configs.schema import Config
from leakgauge.data.store import Mapped
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.jobs import Job, plan_jobs
from leakgauge.pipeline.models import loading, networks
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.windows import Unit
from leakgauge.pipeline.privacy.guarantee import show_epsilon
from leakgauge.pipeline.privacy.ledger import Plans
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.run import open_run
from leakgauge.pipeline.trained import Trained, dp_attempts, read_trained
from leakgauge.pipeline.training import audit_canaries, loop
from leakgauge.pipeline.training.loop import train
from leakgauge.pipeline.training.recipe import Recipe
from leakgauge.runtime import distributed, pretrained, progress

# So many records keep their tokens from one epoch to the next.
MAX_KEPT_UNITS = 8192


def finetune(config: Config) -> None:
    """Train whatever the run folder does not hold yet, and resume what was cut off."""
    if config.external:
        raise LeakgaugeError("external names a model that is already trained. Run `leakgauge eval` alone.")
    with open_run(config) as whole:
        progress.say(str(whole.corpus.subjects))
        pending, plans = [], Plans()
        for job in (job for run in whole.repeats() for job in plan_jobs(run)[1]):
            if trained := distributed.on_leader(job.find_trained):
                progress.say(f"{job.name}: already trained{_caveat(job, trained)}")
                plans |= trained.plans
            else:
                distributed.on_leader(_refuse_to_replace_surrogates, job)
                pending.append((job, distributed.on_leader(job.checkpoint.attempt)))
        distributed.on_leader(whole.ledger.add_subjects, plans)
        if planned := {attempt: job.plan for job, attempt in pending if job.plan}:
            distributed.on_leader(whole.ledger.check, plans | planned)
            distributed.on_leader(whole.ledger.require_writable)
        for job, attempt in pending:
            train_job(job, attempt)
        for total in distributed.on_leader(whole.ledger.totals, plans | planned, dp_attempts(whole.folder)):
            progress.say(f"The ledger has for this data {total}")
        progress.say(f"The models are in {whole.folder.models}")


def describe(recipe: Recipe) -> str:
    plan, adapter = recipe.schedule, f" with LoRA of rank {recipe.lora.rank}" if recipe.lora else ""
    if not isinstance(plan, PrivacyPlan):
        return f"{plan.steps:,} steps of {plan.batch_size:,} records{adapter}"
    epsilon = show_epsilon(plan.epsilon(plan.steps))
    return (
        f"{plan.steps:,} steps of {plan.batch_size:,} {plan.unit}s{adapter}, "
        f"σ = {plan.noise_multiplier:.3f}, ε = {epsilon} at δ = {plan.delta:.1e}"
    )


def _caveat(job: Job, trained: Trained) -> str:
    if reason := job.withdrawn(trained):
        return f". Its ε is withdrawn, since {reason}. Set another output to train it again."
    return f", at δ = {trained.plan.delta:.1e}" if trained.plan else ""


def _refuse_to_replace_surrogates(job: Job) -> None:
    """Release 0.1.0 drew other surrogates, and stored none. An upgrade alone must not spend ε again."""
    stored = read_trained(job.run.folder, job.record_path)
    if job.style == "surrogate" and stored and stored.trainer == 1:
        raise LeakgaugeError(
            f"{job.name} was trained on surrogates that this release no longer draws. Its model and report "
            "are kept. Set another output to train it again, or leave it out of defences."
        )


def train_job(job: Job, attempt: str) -> Trained:
    progress.say(f"{job.name}: training for {describe(job.recipe)} ({job.base_lm.hardware})")
    config, network, hardware, texts = job.config, job.base_lm.load(), job.base_lm.hardware, job.texts
    encoder, all_turns = job.base_lm.encoder, config.train.turns == "all"

    @cache
    def charge() -> None:
        """Steps that never leave memory cost no privacy, so the first write is what spends the budget."""
        if job.plan:
            job.run.ledger.enter(attempt, job.plan)

    with ExitStack() as altered:
        lora = job.recipe.lora
        adapted = lora and altered.enter_context(networks.lora(network, *lora, config.seed, job.base_lm.load))
        canaries: list[Unit] = []
        flipped = None
        if job.audit_canaries:
            canaries, flipped = altered.enter_context(
                audit_canaries.planted(network, job.audit_canaries, config.seed)
            )

        @lru_cache(maxsize=MAX_KEPT_UNITS)
        def record(row: int) -> Unit:
            return encoder.unit(texts[row], all_turns) if row < len(texts) else canaries[row - len(texts)]

        history = train(
            network,
            Mapped(record, range(len(texts) + len(canaries))),
            job.recipe,
            hardware,
            subjects=job.subjects,
            checkpoint=replace(job.checkpoint, before_write=charge),
            monitor=job.monitor,
            fast=config.compute.step == "auto",
        )
        adapter = loading.Adapter.of(adapted) if adapted and job.on_all_data else None
    weights = pretrained.weights_digest(network)
    trained = Trained(job.key, weights, history, job.plan, str(hardware), attempt, flipped, loop.VERSION)
    distributed.on_leader(charge)
    distributed.on_leader(_save, job, network, trained, adapter)
    return trained


def _save(job: Job, network: Network, trained: Trained, adapter: loading.Adapter | None) -> None:
    folder = job.run.folder
    with folder.writing(job.model_path) as draft:
        loading.save_network(network, job.base_lm.encoder, draft, chat=job.data.has_chats)
        if adapter:
            adapter.save(draft / loading.ADAPTER_FOLDER)
        folder.set_aside(
            *([job.model_path, job.record_path] if _may_be_private(job) else []), report=not job.on_all_data
        )
        job.checkpoint.end_attempt()  # once the model can be read, training it again spends more
    folder.write(job.record_path, trained)
    job.checkpoint.discard()


def _may_be_private(job: Job) -> bool:
    """Whether the model that this job replaces may have had DP. Such a one can never be made again."""
    previous = read_trained(job.run.folder, job.record_path)
    return previous is None or previous.plan is not None
