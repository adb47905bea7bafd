"""How each defence is to be trained. It needs the split's sizes alone, so bad settings are refused early."""

from leakgauge.configs.schema import SHADOW, Config, Defence
from leakgauge.data.splitting import Split
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.preparation import planted
from leakgauge.pipeline.privacy.plan import count_steps, make_plan
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.training.recipe import Recipe, Shuffled

# Unless the settings give batch sizes. DP-SGD's noise is the same for any batch, so it wants large ones.
USUAL_BATCH = 16
DP_BATCHES_AN_EPOCH, MAX_DP_BATCH = 5, 1024
MAX_OWN_DELTA = 1e-5


def plan_recipes(run: Run, split: Split) -> dict[Defence, Recipe]:
    """N counts the canaries too, and every place of the audit's, whether or not its coin fills it."""
    config = run.config
    extra = len(planted(run)) + (config.audit.canaries if config.audit else 0)
    units = {"record": len(split.train), "subject": len({record.subject for record in split.train})}
    recipes = {}
    for defence in config.defences:
        own = config.under(defence)
        unit = _unit(run, own) if defence.privacy else "record"
        recipes[defence] = (
            _private(run, own, units[unit] + extra, unit)
            if defence.privacy
            else _plain(own, units[unit] + extra)
        )
    if split.shadow:
        recipes[Defence.model_construct(name=SHADOW)] = _plain(config, len(split.shadow))
    return recipes


def _unit(run: Run, config: Config) -> str:
    if config.privacy.unit == "subject" and not run.corpus.subjects.subjects:
        raise LeakgaugeError(
            "privacy.unit is subject, but no row names one, so it would protect records alone. "
            "Name the column with data.subject_column."
        )
    return config.privacy.unit or (
        "subject" if run.corpus.is_own and run.corpus.subjects.subjects else "record"
    )


def delta_for(run: Run, config: Config, units: int) -> float:
    """The paper's 1 / N promises next to nothing where N is small, so users' own data gets a smaller δ."""
    delta = config.privacy.target_delta
    if isinstance(delta, float):
        return delta
    return min(1 / units, MAX_OWN_DELTA) if delta is None and run.corpus.is_own else 1 / units


def _plain(config: Config, units: int) -> Recipe:
    train = config.train
    batch = train.batch_size or min(USUAL_BATCH, units)
    steps = count_steps(units, batch, train.epochs, "train.batch_size")
    return Recipe(Shuffled(units, batch, steps), train.learning_rate, train.dropout, config.seed)


def _private(run: Run, config: Config, units: int, unit: str) -> Recipe:
    train, privacy = config.train, config.privacy
    batch = privacy.batch_size or min(max(units // DP_BATCHES_AN_EPOCH, 1), MAX_DP_BATCH)
    plan = make_plan(
        units,
        batch,
        count_steps(units, batch, privacy.epochs or train.epochs, "privacy.batch_size", unit),
        target_epsilon=privacy.target_epsilon,
        noise_multiplier=privacy.noise_multiplier,
        delta=delta_for(run, config, units),
        clip_norm=privacy.per_sample_max_grad_norm,
        unit=unit,
        records_per_unit=privacy.records_per_subject if unit == "subject" else 1,
        clipping=privacy.clipping,
        clip_quantile=privacy.clip_quantile,
        noise_decay=privacy.noise_decay,
    )
    return Recipe(plan, privacy.learning_rate, train.dropout, config.seed)
