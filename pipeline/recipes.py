"""How each defence is to be trained. It needs the split's sizes alone, so bad settings are refused early."""

from collections.abc import Sequence

from leakgauge.configs.schema import SHADOW, Config, Defence, LoraSettings
from leakgauge.data.records import Record
from leakgauge.data.splitting import Split
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import defaults
from leakgauge.pipeline.preparation import planted
from leakgauge.pipeline.privacy.plan import count_steps, make_plan
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.training.recipe import Lora, Recipe, Shuffled

USUAL_BATCH = 16
MAX_OWN_DELTA = 1e-5


def plan_recipes(run: Run, split: Split) -> dict[Defence, Recipe]:
    """N counts the canaries too, and every place of the audit's, whether or not its coin fills it."""
    config = run.config
    extra = len(planted(run)) + (config.audit.canaries if config.audit else 0)
    recipes = {}
    for defence in config.defences:
        own = config.under(defence)
        if defence.privacy:
            unit, units = count_units(run, own, split.train)
            recipes[defence] = private_recipe(run, own, units + extra, unit)
        else:
            recipes[defence] = _plain(own, len(split.train) + extra)
    if split.shadow:
        recipes[Defence.model_construct(name=SHADOW)] = _plain(config, len(split.shadow))
    return recipes


def count_units(run: Run, config: Config, records: Sequence[Record]) -> tuple[str, int]:
    """What DP protects, and how many of them there are."""
    named = run.corpus.subjects.subjects
    if config.privacy.unit == "subject" and not named:
        raise LeakgaugeError(
            "privacy.unit is subject, but no row names one, so it would protect records alone. "
            "Name the column with data.subject_column."
        )
    unit = config.privacy.unit or ("subject" if run.corpus.is_own and named else "record")
    return unit, len({record.subject for record in records} if unit == "subject" else records)


def delta_for(run: Run, config: Config, units: int) -> float:
    """The paper's 1 / N promises next to nothing where N is small, so users' own data gets a smaller δ."""
    delta = config.privacy.target_delta
    if isinstance(delta, float):
        return delta
    return min(1 / units, MAX_OWN_DELTA) if delta is None and run.corpus.is_own else 1 / units


def recipe_of(run: Run, config: Config) -> str:
    return defaults.recipe_name(config, run.base_lm(config.model).body, run.folder.marker.adapter_recipe)


def dp_settings(run: Run, config: Config, units: int) -> defaults.DpSettings:
    if recipe_of(run, config) == "adapter":
        return defaults.adapter(config, units, run.base_lm(config.model).body)
    return defaults.plain(config, units)


def private_recipe(run: Run, config: Config, units: int, unit: str) -> Recipe:
    privacy, chosen = config.privacy, dp_settings(run, config, units)
    plan = make_plan(
        units,
        chosen.batch_size,
        count_steps(units, chosen.batch_size, chosen.epochs, "privacy.batch_size", unit),
        target_epsilon=privacy.target_epsilon,
        noise_multiplier=privacy.noise_multiplier,
        delta=delta_for(run, config, units),
        clip_norm=chosen.clip_norm,
        unit=unit,
        records_per_unit=privacy.records_per_subject if unit == "subject" else 1,
        clipping=privacy.clipping,
        clip_quantile=privacy.clip_quantile,
        noise_decay=privacy.noise_decay,
        sampling=privacy.sampling,
    )
    return Recipe(
        plan, chosen.learning_rate, config.train.dropout, config.seed, chosen.momentum, _lora(chosen.lora)
    )


def _plain(config: Config, units: int) -> Recipe:
    train = config.train
    batch = train.batch_size or min(USUAL_BATCH, units)
    schedule = Shuffled(units, batch, count_steps(units, batch, train.epochs, "train.batch_size"))
    return Recipe(schedule, train.learning_rate, train.dropout, config.seed, lora=_lora(train.lora))


def _lora(settings: LoraSettings | None) -> Lora | None:
    return Lora(settings.rank, settings.alpha) if settings else None
