"""What is to be trained for each defence, and whether the run folder already holds it."""

from dataclasses import dataclass, replace
from pathlib import Path

from leakgauge.configs.schema import Config
from leakgauge.data.run_folder import fingerprint
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.checkpoint import History
from leakgauge.pipeline.defences import DEFENCES, Defence
from leakgauge.pipeline.networks import load_network
from leakgauge.pipeline.plan import DEFAULT_EPSILON, PrivacyPlan, count_steps, make_plan
from leakgauge.pipeline.preparation import Prepared, split_corpus, tag_split
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.training import Recipe, Shuffled
from leakgauge.runtime import pretrained

MOST_VALIDATION_RECORDS = 2000


@dataclass(frozen=True)
class Job:
    defence: Defence
    recipe: Recipe
    texts: list[str]
    validation: list[str]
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
    recipes = {name: _recipe(config, DEFENCES[name], len(split.train)) for name in config.defences}
    data = tag_split(run, split, skipped)
    jobs = []
    for name, recipe in recipes.items():
        defence = DEFENCES[name]
        texts = data.texts(data.split.train, defence)
        # Held-out text is what the report scores, so it must not choose when to stop.
        control = data.split.control if config.train.early_stopping and not defence.dp else []
        validation = data.texts(control[:: len(control) // MOST_VALIDATION_RECORDS + 1], defence)
        key = fingerprint(base, _settings(config, recipe), texts, validation)
        jobs.append(Job(defence, recipe, texts, validation, key))
    return data, jobs


def record_path(run: Run, job: Job) -> Path:
    return run.folder.private / "training" / f"{job.defence.name}.json"


def find_trained(run: Run, job: Job) -> Trained | None:
    """The job's record, if models/ holds the very weights that this job produced."""
    record, folder = record_path(run, job), run.folder.models / job.defence.name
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
        steps = count_steps(units, train.batch_size, train.epochs, "train.batch_size")
        return Recipe(
            Shuffled(units, train.batch_size, steps), train.learning_rate, train.dropout, config.seed
        )
    plan = make_plan(
        units,
        privacy.batch_size,
        count_steps(units, privacy.batch_size, privacy.epochs or train.epochs, "privacy.batch_size"),
        target_epsilon=privacy.target_epsilon,
        noise_multiplier=privacy.noise_multiplier,
        delta=privacy.target_delta,
        clip_norm=privacy.per_sample_max_grad_norm,
    )
    return Recipe(plan, privacy.learning_rate, train.dropout, config.seed)


def _settings(config: Config, recipe: Recipe) -> object:
    """What decides a model. A calibrated σ's last digits vary by machine, so its target stands in for it."""
    if isinstance(recipe.schedule, PrivacyPlan) and not config.privacy.noise_multiplier:
        uncalibrated = replace(recipe, schedule=replace(recipe.schedule, noise_multiplier=0.0))
        return uncalibrated, config.privacy.target_epsilon or DEFAULT_EPSILON, config.train.lora
    return recipe, config.train.lora
