"""`--dry-run`: what a run would do, what it would take, and the smallest leak that it could find."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from scipy import optimize, stats

from leakgauge.configs import schema
from leakgauge.configs.schema import EXTERNAL, Config
from leakgauge.data.splitting import Split
from leakgauge.eval import pace
from leakgauge.eval.endpoint.forecast import Traffic, traffic
from leakgauge.eval.pace import Pace
from leakgauge.pipeline.finetuning import describe
from leakgauge.pipeline.preparation import split_corpus
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.recipes import plan_recipes
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.training.recipe import Lora, Recipe
from leakgauge.runtime.text import aligned

PROBE_RECORDS = 32
# A leak counts as detectable if a 95% interval would show it four times in five.
REACH = stats.norm.isf(0.025) + stats.norm.isf(0.2)
CHARS_A_TOKEN = 4
# The share of gaps at which a search is run.
IN_REACH = 0.15
# The libraries, the taggers and the mask filler.
RESIDENT_BYTES = 2.5e9


@dataclass(frozen=True)
class Forecast:
    """For a run from the start, in one process. `detectable` assumes independent trials, and enough PII."""

    records: dict[str, int]
    subjects: str
    plans: dict[str, str]
    ledger: list[str]
    hardware: str
    minutes: dict[str, float]
    memory_bytes: float
    disk_bytes: float
    detectable: dict[str, float]

    def __str__(self) -> str:
        stages = ", ".join(f"{stage} {minutes:,.0f}" for stage, minutes in self.minutes.items())
        lines = [
            ("records", ", ".join(f"{count:,} {part}" for part, count in self.records.items() if count)),
            ("subjects", self.subjects),
            *self.plans.items(),
            *(("ledger", f"would have for this data {total}") for total in self.ledger),
            ("time", f"about {math.ceil(sum(self.minutes.values())):,} min on {self.hardware} ({stages})"),
            ("memory", f"about {self.memory_bytes / 1e9:.1f} GB"),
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
    split, _ = split_corpus(run, run.base_lm(config.model).tokenizer)
    if config.external and config.external.endpoint:
        return traffic(run, split)
    recipes = {} if config.external else plan_recipes(run, split)
    private = {
        f"{defence.name} {seed}": recipe.schedule
        for defence, recipe in recipes.items()
        for seed in range(seeds)
        if isinstance(recipe.schedule, PrivacyPlan)
    }
    run.ledger.check(private)
    texts = [record.text for record in split.train[:: len(split.train) // PROBE_RECORDS + 1]]

    @cache
    def pace_of(model: schema.ModelSettings, lora: Lora | None) -> Pace:
        return pace.measure(config, run.base_lm(model), texts, lora)

    paces = {d: pace_of(config.under(d).model, recipe.lora) for d, recipe in recipes.items()}
    base = pace_of(config.model, next((recipe.lora for recipe in recipes.values()), None))
    tagged = [text[:2000] for text in texts]
    a_character = pace.seconds(lambda: run.detector.find_all(tagged)) / sum(map(len, tagged))
    characters = sum(map(len, texts)) / len(texts)
    attacked = [base, *(paces.values() or [base])]
    seconds = {
        # The second detector takes about twice as long as the first.
        "tagging": a_character
        * characters
        * (3 * len(split.train) + len(split.heldout) + 3 * len(split.control)),
        "training": sum(_training(recipe, paces[d], len(split.train)) for d, recipe in recipes.items()),
        "attacks": _sampling(config.attacks, config.attacks.extraction.baseline_samples, base, a_character)
        + sum(_attacks(config.attacks, split, each, a_character) for each in attacked),
    }
    weights, trained = (max(getattr(p, size) for p in attacked) for size in ("weight_bytes", "trained_bytes"))
    return Forecast(
        records={name: len(part) for name, part in vars(split).items()},
        subjects=str(run.corpus.subjects),
        plans={d.name: describe(recipe) for d, recipe in recipes.items()} or {EXTERNAL: "trained elsewhere"},
        ledger=list(map(str, run.ledger.totals(private))),
        hardware=str(run.base_lm(config.model).hardware),
        minutes={stage: seeds * taken / 60 for stage, taken in seconds.items()},
        # AdamW's two moments and the gradient, or else the untuned model beside the attacked one.
        memory_bytes=RESIDENT_BYTES
        + 2 * weights
        + 3 * trained
        + 2 * run.hardware.batch_bytes() / (1 + run.hardware.on_gpu),
        # A checkpoint and its draft each hold the trained weights and both moments.
        disk_bytes=seeds * sum(each.weight_bytes for each in paces.values())
        + 6 * trained * bool(recipes)
        + 1e8,
        detectable=dict(_detectable(config.attacks, split, seeds)),
    )


def _training(recipe: Recipe, pace: Pace, records: int) -> float:
    schedule, a_unit = recipe.schedule, 1.0
    if isinstance(schedule, PrivacyPlan):
        a_unit = min(max(records / schedule.units, 1), schedule.records_per_unit)
    return schedule.steps * (pace.step + schedule.batch_size * a_unit * pace.tokens_a_record * pace.trained)


def _sampling(attacks: schema.AttackSettings, samples: int, pace: Pace, a_character: float) -> float:
    tokens = samples * (attacks.extraction.tokens + attacks.extraction.prompted_tokens)
    return tokens * (pace.sampled + CHARS_A_TOKEN * a_character) / 2  # half as samples end early


def _attacks(attacks: schema.AttackSettings, split: Split, pace: Pace, a_character: float) -> float:
    """One model's. Candidates share their prefix, so about half of each record is scored."""
    inference, rebuilding = attacks.inference, attacks.reconstruction
    parts = (split.train, split.heldout, split.control)
    lists, gaps = (sum(min(len(p), n) for p in parts[:2]) for n in (inference.targets, rebuilding.targets))
    candidates, short = (
        lists * (inference.candidates + (inference.long_list or 0)),
        min(pace.tokens_a_record, 24),
    )
    scored = (sum(map(len, parts)) + candidates / 2) * pace.tokens_a_record + 2 * candidates * short
    continued = gaps * rebuilding.samples * rebuilding.tokens
    reached = IN_REACH * gaps * (2 + rebuilding.related_records) * rebuilding.search_tokens
    searched = attacks.extraction.search_tokens + reached
    return (
        scored * pace.scored
        + continued * (pace.sampled + CHARS_A_TOKEN * a_character / 2)
        + searched * pace.sampled
        + _sampling(attacks, attacks.extraction.samples, pace, a_character)
    )


def _detectable(attacks: schema.AttackSettings, split: Split, seeds: int) -> Iterator[tuple[str, float]]:
    m, n = (min(len(part), attacks.membership.records) for part in (split.train, split.heldout))
    yield "membership.auc", min(0.5 + REACH * math.sqrt((m + n + 1) / (12 * m * n)), 1)
    most = min(len(split.train), len(split.unseen))
    for metric, targets, chance in (
        ("inference.excess", attacks.inference.targets, 1 / attacks.inference.candidates),
        ("reconstruction.excess", attacks.reconstruction.targets, 0.0),
    ):
        yield metric, least_excess(min(seeds * targets, most), chance)


def least_excess(trials: int, control: float) -> float:
    """The smallest rise over the control's share that so many trials of each would detect."""

    def surplus(excess: float) -> float:
        share = control + excess
        return excess - REACH * math.sqrt((share * (1 - share) + control * (1 - control)) / trials)

    return optimize.brentq(surplus, 1e-9, 1 - control) if surplus(1 - control) > 0 else 1 - control
