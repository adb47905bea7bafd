"""What training guarantees of a model, and what its one-run audit found."""

import numpy as np

from leakgauge.eval.audit import bounds
from leakgauge.eval.metrics.results import Facts, Privacy, Roc
from leakgauge.eval.redaction import public_name
from leakgauge.pipeline.jobs import Job
from leakgauge.pipeline.privacy import accounting
from leakgauge.pipeline.privacy.bounds import max_tpr
from leakgauge.pipeline.recipes import delta_for
from leakgauge.pipeline.trained import Trained

CEILING_FPRS = np.geomspace(1e-5, 1, 51).tolist()


def facts_of(job: Job, trained: Trained) -> Facts:
    """From the plan that was stored with the model and the steps really taken, not from today's settings."""
    facts = Facts(model=public_name(str(job.base_lm)), weights_sha256=trained.weights, scrub=job.style)
    plan, steps = trained.plan, trained.history.steps
    if trained.coins:
        delta = plan.delta if plan else delta_for(job.run, job.config, job.recipe.schedule.units)
        facts.audit = bounds.one_run(trained.coins.included, trained.coins.gains, delta)
    if plan:
        at_one_percent, *curve = max_tpr(plan.phases(steps), [0.01, *CEILING_FPRS])
        facts.roc_ceiling = Roc(fpr=CEILING_FPRS, tpr=curve)
        facts.privacy = Privacy(
            epsilon=plan.epsilon(steps),
            delta=plan.delta,
            unit=plan.unit,
            units=plan.units,
            sample_rate=plan.sample_rate,
            steps=steps,
            noise_multiplier=plan.noise_multiplier,
            clip_norm=plan.clip_norm,
            sampling="Poisson",
            accountant=accounting.ACCOUNTANT,
            records_per_unit=plan.records_per_unit,
            clipping=plan.clipping,
            noise_decay=plan.noise_decay,
            max_tpr_at_1pct_fpr=at_one_percent,
            trainer=trained.trainer,
            withdrawn=job.withdrawn(trained),
        )
    return facts
