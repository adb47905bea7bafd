"""What training guarantees of a model, and what its one-run audit found."""

import math

import numpy as np

from leakgauge.eval.audit import bounds
from leakgauge.eval.metrics.results import Epochs, Facts, Privacy, RecipeFacts, Roc
from leakgauge.eval.redaction import public_name
from leakgauge.pipeline.jobs import Job
from leakgauge.pipeline.privacy import accounting, renyi
from leakgauge.pipeline.privacy.bounds import max_tpr
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.recipes import delta_for
from leakgauge.pipeline.trained import Trained
from leakgauge.pipeline.training import loop
from leakgauge.pipeline.training.history import History
from leakgauge.pipeline.training.recipe import Recipe

CEILING_FPRS = np.geomspace(1e-5, 1, 51).tolist()


def facts_of(job: Job, trained: Trained) -> Facts:
    """From the plan that was stored with the model and the steps really taken, not from today's settings."""
    plan, steps = trained.plan, trained.history.steps
    facts = Facts(
        model=public_name(str(job.base_lm)),
        weights_sha256=trained.weights,
        scrub=job.style,
        recipe=_recipe(job.recipe, steps),
        epochs=_epochs(trained.history),
    )
    if trained.coins:
        delta = plan.delta if plan else delta_for(job.run, job.config, job.recipe.schedule.units)
        facts.audit = bounds.one_run(trained.coins.included, trained.coins.gains, delta)
    if plan:
        facts.roc_ceiling = Roc(fpr=CEILING_FPRS, tpr=max_tpr(plan, steps, CEILING_FPRS))
        facts.privacy = privacy_of(plan, steps, trained.trainer, job.withdrawn(trained))
    return facts


def privacy_of(
    plan: PrivacyPlan, steps: int, trainer: int = loop.VERSION, withdrawn: str | None = None
) -> Privacy:
    return Privacy(
        epsilon=plan.epsilon(steps),
        delta=plan.delta,
        unit=plan.unit,
        units=plan.units,
        sample_rate=plan.sample_rate,
        steps=steps,
        noise_multiplier=plan.noise_multiplier,
        clip_norm=plan.clip_norm,
        sampling="fixed" if plan.is_fixed else "Poisson",
        accountant=renyi.ACCOUNTANT if plan.is_fixed else accounting.ACCOUNTANT,
        records_per_unit=plan.records_per_unit,
        clipping=plan.clipping,
        noise_decay=plan.noise_decay,
        max_tpr_at_1pct_fpr=max_tpr(plan, steps, [0.01])[0],
        trainer=trainer,
        withdrawn=withdrawn,
    )


def _recipe(recipe: Recipe, steps: int) -> RecipeFacts:
    return RecipeFacts(
        steps=steps,
        batch_size=recipe.schedule.batch_size,
        epochs=steps * recipe.schedule.batch_size / recipe.schedule.units,
        learning_rate=recipe.learning_rate,
        momentum=recipe.momentum,
        dropout=recipe.dropout,
        lora_rank=recipe.lora.rank if recipe.lora else None,
        lora_alpha=recipe.lora.alpha if recipe.lora else None,
    )


def _epochs(history: History) -> Epochs | None:
    if history.best_heldout is None or history.last_heldout is None:
        return None
    overfit = math.exp(max(history.last_heldout - history.best_heldout, 0))
    return Epochs(
        control_loss=history.validations, best=int(np.argmin(history.validations)) + 1, overfit=overfit
    )
