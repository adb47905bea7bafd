"""What training guarantees of a model, and what its one-run audit found."""

import math

import numpy as np

from leakgauge.configs.redaction import public_name
from leakgauge.eval.audit import bounds
from leakgauge.eval.metrics.results import Epochs, Facts, Privacy, RecipeFacts, Roc
from leakgauge.pipeline.jobs import Slot
from leakgauge.pipeline.manifest import Guarantee, Manifest
from leakgauge.pipeline.privacy.bounds import max_tpr
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.recipes import delta_for
from leakgauge.pipeline.training import loop
from leakgauge.pipeline.training.history import History
from leakgauge.pipeline.training.recipe import Recipe

CEILING_FPRS = np.geomspace(1e-5, 1, 51).tolist()


def facts_of(slot: Slot, manifest: Manifest) -> Facts:
    """From the model's manifest, and not from today's settings."""
    recipe, plan = manifest.recipe, manifest.recipe.plan
    facts = Facts(
        model=public_name(str(slot.base_lm)),
        weights_sha256=manifest.weights,
        scrub=slot.style,
        recipe=_recipe(recipe, manifest.history.steps),
        epochs=_epochs(manifest.history),
    )
    if manifest.coins:
        delta = plan.delta if plan else delta_for(slot.run, slot.config, recipe.schedule.units)
        facts.audit = bounds.one_run(manifest.coins.included, manifest.coins.gains, delta)
    if plan and manifest.guarantee:
        facts.roc_ceiling = Roc(fpr=CEILING_FPRS, tpr=max_tpr(plan, CEILING_FPRS))
        facts.privacy = privacy_of(plan, manifest.guarantee, manifest.trainer)
    return facts


def privacy_of(plan: PrivacyPlan, guarantee: Guarantee, trainer: int = loop.VERSION) -> Privacy:
    sampler, noise = plan.sampler, plan.noise
    return Privacy(
        epsilon=guarantee.epsilon,
        delta=plan.delta,
        unit=sampler.unit,
        units=sampler.units,
        sample_rate=sampler.rate,
        steps=plan.steps,
        noise_multiplier=noise.multiplier,
        clip_norm=noise.clip_norm,
        sampling=sampler.name,
        accountant=guarantee.accountant,
        records_per_unit=sampler.records_per_unit,
        clipping=noise.clipping,
        noise_decay=noise.decay,
        max_tpr_at_1pct_fpr=max_tpr(plan, [0.01])[0],
        plan=plan,
        trainer=trainer,
        withdrawn=guarantee.withdrawn,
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
