"""How each defence is to be trained. It needs the split's sizes alone, so bad settings are refused early."""

import math
from collections.abc import Sequence
from dataclasses import replace

from leakgauge.configs.schema import SHADOW, Config, Defence
from leakgauge.data.prepared import Prepared
from leakgauge.data.records import Record
from leakgauge.pipeline import defaults
from leakgauge.pipeline.independence import require_independent, unit_of
from leakgauge.pipeline.privacy.accounting import calibrated, make_plan
from leakgauge.pipeline.privacy.plan import count_steps
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.training.recipe import Hyperparameters, Recipe, Shuffled

MAX_OWN_DELTA = 1e-5


def defences_of(config: Config) -> list[Defence]:
    """All that are trained: the config's own, and the membership attack's shadow model if it has one."""
    shadow = [Defence.model_construct(name=SHADOW)] if config.attacks.membership.shadow else []
    return [*config.defences, *shadow]


def plan_recipe(run: Run, defence: Defence, data: Prepared) -> tuple[Hyperparameters, Recipe]:
    """N counts the canaries too, and every place of the audit's, whether or not its coin fills it."""
    require_independent(run, defence)
    config = run.config.under(defence)
    audited = config.audit.canaries if config.audit else 0
    if not defence.privacy:
        units = len(data.split.shadow) if defence.name == SHADOW else len(data.training(None)) + audited
        chosen = defaults.ordinary(config, units)
        steps = count_steps(units, chosen.batch_size, chosen.epochs, "train.batch_size")
        return chosen, chosen.recipe(
            Shuffled(units, chosen.batch_size, steps), config.train.dropout, config.seed
        )
    unit = unit_of(run, config)
    units = count_units(data.training(unit), unit) + audited
    expected = expected_units(config, data, unit) + len(data.parts.planted) + audited
    chosen = dp_hyperparameters(run, config, expected if run.source.is_own else units)
    return chosen, private_recipe(run, config, chosen, units, unit)


def count_units(records: Sequence[Record], unit: str | None) -> int:
    return len({record.subject for record in records} if unit == "subject" else records)


def expected_units(config: Config, data: Prepared, unit: str) -> int:
    """The training part's share of all the units.

    Its true size depends on who copies whom. Defaults that followed it would carry that into the shipped
    model, which is trained with the same ones.
    """
    return math.ceil(config.training_share * count_units(data.whole(unit).split.train, unit))


def delta_for(run: Run, config: Config, units: int) -> float:
    """The paper's 1 / N promises next to nothing where N is small, so users' own data gets a smaller δ."""
    delta = config.privacy.target_delta
    if isinstance(delta, float):
        return delta
    return min(1 / units, MAX_OWN_DELTA) if delta is None and run.source.is_own else 1 / units


def dp_hyperparameters(run: Run, config: Config, units: int) -> Hyperparameters:
    body = run.base_lm(config.model).body
    if defaults.recipe_name(config, body) == "adapter":
        return defaults.adapter(config, units, body)
    return defaults.plain(config, units)


def private_recipe(run: Run, config: Config, chosen: Hyperparameters, units: int, unit: str) -> Recipe:
    """A default batch shrinks to fit the units. One that the user gave is an error if it doesn't fit."""
    privacy = config.privacy
    batch = privacy.batch_size or min(chosen.batch_size, units)
    assert chosen.clip_norm
    plan = make_plan(
        units,
        batch,
        count_steps(units, batch, chosen.epochs, "privacy.batch_size", unit),
        target_epsilon=chosen.target_epsilon,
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
    return chosen.recipe(plan, config.train.dropout, config.seed)


def resized(recipe: Recipe, chosen: Hyperparameters, units: int, delta: float) -> Recipe:
    """The same recipe on so many units. Only the steps change, and under DP δ and a calibrated σ."""
    batch = min(chosen.batch_size, units)
    steps = count_steps(units, batch, chosen.epochs, "The batch size")
    if not recipe.plan:
        return chosen.recipe(Shuffled(units, batch, steps), recipe.dropout, recipe.seed)
    plan = replace(recipe.plan.with_sampler(units=units, batch_size=batch), steps=steps, delta=delta)
    return chosen.recipe(calibrated(plan, chosen.target_epsilon), recipe.dropout, recipe.seed)
