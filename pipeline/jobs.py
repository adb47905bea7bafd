"""What is to be trained for each defence, and whether the run folder already holds it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leakgauge.configs.schema import Config
from leakgauge.data.run_folder import fingerprint
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.checkpoint import History
from leakgauge.pipeline.defences import DEFENCES, SHADOW, Defence
from leakgauge.pipeline.networks import load_network
from leakgauge.pipeline.plan import DEFAULT_EPSILON, PrivacyPlan, count_steps, make_plan
from leakgauge.pipeline.preparation import Prepared, planted, split_corpus, tag_split
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.training import Recipe, Shuffled
from leakgauge.runtime import pretrained

MOST_VALIDATION_RECORDS = 2000
# Unless the settings give batch sizes. DP-SGD's noise is the same for any batch, so it wants large ones.
USUAL_BATCH = 16
DP_BATCHES_AN_EPOCH, MOST_DP_BATCH = 5, 1024


@dataclass(frozen=True)
class Job:
    defence: Defence
    recipe: Recipe
    texts: Sequence[str]
    validation: Sequence[str]
    key: str


@dataclass(frozen=True)
class Trained:
    """The record of a finished job. It stays in private/: its key is a hash of the training text, and
    beside a released model that would confirm a guess at the data."""

    key: str
    weights: str
    history: History
    plan: PrivacyPlan | None
    hardware: str


def plan_jobs(run: Run) -> tuple[Prepared, list[Job]]:
    """Settings that can't work are refused here, before anything is tagged or trained."""
    config = run.config
    base = pretrained.weights_digest(run.base_network()), sorted(run.tokenizer.get_vocab().items())
    split, skipped = split_corpus(run)
    units = len(split.train) + len(planted(run))
    recipes = {DEFENCES[name]: _recipe(config, DEFENCES[name], units) for name in config.defences}
    if split.shadow:
        recipes[SHADOW] = _recipe(config, SHADOW, len(split.shadow))
    data = tag_split(run, split, skipped)
    jobs = []
    for defence, recipe in recipes.items():
        texts = data.texts(split.shadow if defence is SHADOW else data.training, defence)
        # Held-out text is what the report scores, so it must not choose when to stop.
        control = data.split.control if config.train.early_stopping and not defence.dp else ()
        validation = data.texts(control[:: len(control) // MOST_VALIDATION_RECORDS + 1], defence)
        key = fingerprint(base, _settings(config, recipe), _digest(texts), _digest(validation))
        jobs.append(Job(defence, recipe, texts, validation, key))
    return data, jobs


def record_path(run: Run, job: Job) -> Path:
    return run.folder.private / "training" / f"{run.slot(job.defence.name)}.json"


def model_path(run: Run, job: Job) -> Path:
    return run.folder.models / run.slot(job.defence.name)


def find_trained(run: Run, job: Job) -> Trained | None:
    """The job's record, if models/ holds the very weights that this job produced."""
    record, folder = record_path(run, job), model_path(run, job)
    if not (record.exists() and folder.is_dir()):
        return None
    trained = run.folder.read(record, Trained)
    if trained.key != job.key:
        return None
    try:
        return trained if pretrained.weights_digest(load_network(str(folder))) == trained.weights else None
    except LeakgaugeError:
        return None


def _recipe(config: Config, defence: Defence, units: int) -> Recipe:
    train, privacy = config.train, config.privacy
    if not defence.dp:
        batch = train.batch_size or min(USUAL_BATCH, units)
        steps = count_steps(units, batch, train.epochs, "train.batch_size")
        return Recipe(Shuffled(units, batch, steps), train.learning_rate, train.dropout, config.seed)
    batch = privacy.batch_size or min(max(units // DP_BATCHES_AN_EPOCH, 1), MOST_DP_BATCH)
    plan = make_plan(
        units,
        batch,
        count_steps(units, batch, privacy.epochs or train.epochs, "privacy.batch_size"),
        target_epsilon=privacy.target_epsilon,
        noise_multiplier=privacy.noise_multiplier,
        delta=privacy.target_delta,
        clip_norm=privacy.per_sample_max_grad_norm,
    )
    return Recipe(plan, privacy.learning_rate, train.dropout, config.seed)


def _digest(texts: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(f"{len(text)} {text}".encode())
    return digest.hexdigest()


def _settings(config: Config, recipe: Recipe) -> object:
    """What decides a model. A calibrated σ's last digits vary by machine, so its target stands in for it."""
    if isinstance(recipe.schedule, PrivacyPlan) and not config.privacy.noise_multiplier:
        uncalibrated = replace(recipe, schedule=replace(recipe.schedule, noise_multiplier=0.0))
        return uncalibrated, config.privacy.target_epsilon or DEFAULT_EPSILON, config.train.lora
    return recipe, config.train.lora
