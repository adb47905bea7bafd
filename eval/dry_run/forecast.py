"""`--dry-run`: what a run would do, what it would take, and the smallest leak that it could find."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import starmap
from pathlib import Path

from leakgauge.configs import schema
from leakgauge.configs.schema import EXTERNAL, Config
from leakgauge.data.splitting import Split
from leakgauge.eval.dry_run import pace
from leakgauge.eval.dry_run.pace import TrainingPace
from leakgauge.eval.dry_run.survey import Survey
from leakgauge.eval.dry_run.traffic import Traffic, traffic
from leakgauge.eval.dry_run.workload import Role, TokenCosts, Workload
from leakgauge.eval.metrics import power
from leakgauge.eval.targets import budgets
from leakgauge.pipeline.capacity import Demand
from leakgauge.pipeline.finetuning import describe
from leakgauge.pipeline.jobs import monitored_records
from leakgauge.pipeline.models import frozen, memory
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.recipes import defences_of, plan_recipe
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.selection import select
from leakgauge.pipeline.training.recipe import Lora, Recipe
from leakgauge.runtime import pretrained
from leakgauge.runtime.text import CHARS_A_TOKEN, aligned

# For a token, against the first detector: the second, and the mask filler.
SECOND_DETECTOR, MASK_FILLER = 1.6, 1.7
# Importing the libraries, loading the detectors and writing the reports.
FIXED_SECONDS = 25
# Checking and saving a model take about as long as training on so many tokens.
SET_UP_TOKENS = 2000
# A pass that trains nothing, against one that does.
VALIDATION = 0.35
# The libraries and the first detector. The second is as large as that, and is gone before any attack.
ATTACKS_RESIDENT_BYTES, SECOND_DETECTOR_BYTES = 2e9, 2.5e9


@dataclass(frozen=True)
class Forecast:
    """For a run from the start, in one process. `detectable` assumes independent trials, and enough PII.

    `minutes` is empty if a training does not fit, or if its weights would take long to download.
    """

    records: dict[str, int]
    subjects: str
    plans: dict[str, str]
    ledger: list[str]
    hardware: str
    minutes: dict[str, float]
    fits: bool
    fit: dict[str, str]
    """For each defence: the least memory that its training needs, and what to change if that is too much."""
    memory_bytes: float
    disk_bytes: float
    detectable: dict[str, float]

    def __str__(self) -> str:
        stages = ", ".join(f"{stage} {minutes:,.0f}" for stage, minutes in self.minutes.items())
        time = f"about {math.ceil(sum(self.minutes.values())):,} min on {self.hardware} ({stages})"
        untimed = "known once `leakgauge download` has fetched the model" if self.fits else "not known"
        lines = [
            ("records", ", ".join(f"{count:,} {part}" for part, count in self.records.items() if count)),
            ("subjects", self.subjects),
            *self.plans.items(),
            *(("ledger", f"would have for this data {total}") for total in self.ledger),
            ("time", time if self.minutes else untimed),
            *[("memory", f"about {self.memory_bytes / 1e9:.1f} GB")] * self.fits,
            *(("memory", f"{defence} {fit}") for defence, fit in self.fit.items()),
            ("disk", f"about {self.disk_bytes / 1e9:.1f} GB, apart from the downloaded models"),
            *(
                ("detectable", f"{metric} of {least:.3f} or more")
                for metric, least in self.detectable.items()
            ),
        ]
        return aligned(lines)


def forecast(config: Config) -> Forecast | Traffic:
    """It reads the data and times the models. It writes nothing, and spends no privacy."""
    run, seeds = next(Run.of(config).repeats()), len(config.seeds) or 1
    config = run.config
    data = select(run)
    split = data.split
    if not config.model_source.has_weights:
        return traffic(run, Survey.of(run, split))
    defences = defences_of(config) if config.model_source.controls_training else ()
    recipes = {d: plan_recipe(run, d, data)[1] for d in defences}
    private = {
        f"{defence.name} {seed}": recipe.schedule
        for defence, recipe in recipes.items()
        for seed in range(seeds)
        if isinstance(recipe.schedule, PrivacyPlan)
    }
    run.ledger.check(private)
    longest = max(len(record.text) for record in split.train) / CHARS_A_TOKEN
    demands = {d.name: _demand(run.base_lm(config.under(d).model), r, longest) for d, r in recipes.items()}
    models = {run.base_lm(config.model), *(demand.base_lm for demand in demands.values())}
    fits = all(demand.fits for demand in demands.values())
    is_timed = fits and all(map(_is_at_hand, models))
    seconds = _seconds(run, recipes, Survey.of(run, split)) if is_timed else {}
    trained = [demand.trained_bytes for demand in demands.values()]
    return Forecast(
        records={name: len(part) for name, part in vars(split).items()},
        subjects=str(run.source.subjects),
        plans={d.name: describe(recipe) for d, recipe in recipes.items()} or {EXTERNAL: "trained elsewhere"},
        ledger=list(map(str, run.ledger.totals(private))),
        hardware=str(run.base_lm(config.model).hardware if is_timed else run.hardware),
        minutes={stage: seeds * taken / 60 for stage, taken in seconds.items()},
        fits=fits,
        fit={name: str(demand) for name, demand in demands.items()},
        memory_bytes=_peak_bytes(run, split, list(demands.values())),
        # A checkpoint and its draft each hold the trained weights and both moments.
        disk_bytes=seeds * sum(trained) + 6 * max(trained, default=0) + 1e8,
        detectable=dict(_detectable(budgets.resolved(config.attacks), split, seeds)),
    )


def _demand(base_lm: BaseLM, recipe: Recipe, longest: float) -> Demand:
    """`longest` is the most tokens in one record."""
    records = (
        recipe.plan.sampler.records_per_unit if recipe.plan and recipe.plan.sampler.unit == "subject" else 1
    )
    return Demand.of(base_lm, recipe.lora, math.ceil(longest * records))


def _is_at_hand(base_lm: BaseLM) -> bool:
    """A small model is downloaded, to be timed."""
    name, is_small = base_lm.settings.name, not frozen.is_large(base_lm.skeleton)
    return (
        (is_small and not Path(name).exists())
        or bool(base_lm.settings.random)
        or pretrained.has_weights(name)
    )


def _peak_bytes(run: Run, split: Split, demands: list[Demand]) -> float:
    """Of a training, or of the attacks, which hold the untuned model and any whole one that was tuned."""
    base_lm = run.base_lm(run.config.model)
    untuned = sum(memory.Weights.held(base_lm.skeleton, base_lm.settings.frozen_weights))
    tuned = max((demand.trained_bytes for demand in demands), default=4 * base_lm.skeleton.num_parameters())
    least = max([ATTACKS_RESIDENT_BYTES + untuned + tuned, *(demand.least_bytes for demand in demands)])
    tagging = ATTACKS_RESIDENT_BYTES + SECOND_DETECTOR_BYTES * (split.train[0].spans is None)
    return max(least + run.hardware.batch_bytes(int(least)), tagging)


def _seconds(run: Run, recipes: dict[schema.Defence, Recipe], survey: Survey) -> dict[str, float]:
    """For each stage, under one seed."""
    config, split, texts = run.config, survey.split, [record.text for record in survey.records]

    @cache
    def training(model: schema.ModelSettings, lora: Lora | None, is_private: bool) -> TrainingPace:
        return pace.of_training(config, run.base_lm(model), texts, lora, is_private)

    @cache
    def costs(model: schema.ModelSettings) -> tuple[TokenCosts, float]:
        return pace.of_attacks(run.base_lm(model), texts, survey.seconds_a_character)

    @cache
    def workload(model: schema.ModelSettings) -> Workload:
        return survey.workload(run.base_lm(model).encoder)

    def attacks(model: schema.ModelSettings, role: Role, is_first: bool = False) -> float:
        a_token, loading = costs(model)
        return loading + sum(workload(model).times(a_token, role, is_first).values())

    def trained(defence: schema.Defence, recipe: Recipe) -> float:
        own = training(config.under(defence).model, recipe.lora, bool(recipe.plan))
        watched = (
            0
            if recipe.plan
            else sum(min(len(p), monitored_records(len(split.train))) for p in (split.control, split.heldout))
        )
        epochs = recipe.schedule.steps * recipe.schedule.batch_size / recipe.schedule.units
        records = VALIDATION * epochs * watched + SET_UP_TOKENS * CHARS_A_TOKEN / survey.characters
        return _training(recipe, own, len(split.train)) + records * own.record

    tuned = [(config.under(d).model, Role(True, bool(d.scrub), bool(d.privacy))) for d in recipes]
    tuned = tuned or [(config.model, Role())]
    untuned = dict.fromkeys([config.model, *(model for model, _ in tuned)])
    everyone = len(split.train) + len(split.heldout) + len(split.control)
    return {
        "tagging": survey.seconds_a_character
        * survey.characters
        * (everyone + SECOND_DETECTOR * survey.unlabelled),
        "training": sum(starmap(trained, recipes.items())) + FIXED_SECONDS * bool(recipes),
        "attacks": FIXED_SECONDS
        + MASK_FILLER * costs(config.model)[0].tagged * workload(config.model).filled_tokens
        + sum(attacks(model, Role(is_tuned=False)) for model in untuned)
        + sum(attacks(model, role, is_first=not at) for at, (model, role) in enumerate(tuned)),
    }


def _training(recipe: Recipe, pace: TrainingPace, records: int) -> float:
    schedule, a_unit = recipe.schedule, 1.0
    if isinstance(schedule, PrivacyPlan):
        a_unit = min(max(records / schedule.units, 1), schedule.sampler.records_per_unit)
    return schedule.steps * (pace.step + schedule.batch_size * a_unit * pace.record)


def _detectable(attacks: schema.AttackSettings, split: Split, seeds: int) -> Iterator[tuple[str, float]]:
    if split.heldout:
        members, others = (
            min(len(part), attacks.membership.records) for part in (split.train, split.heldout)
        )
        yield "membership.auc", power.least_auc(members, others)
    most = min(len(split.train), len(split.unseen or split.train))
    for metric, targets, chance in (
        ("inference.excess", attacks.inference.targets, 1 / attacks.inference.candidates),
        ("reconstruction.excess", attacks.reconstruction.targets, 0.0),
    ):
        trials = min(seeds * targets, most)
        yield metric, power.least_excess(trials, trials, chance)
