"""`leakgauge audit`: every adversary against one claim."""

import math
from typing import Any

from leakgauge.errors import LeakgaugeError
from leakgauge.eval.audit import bounds, gradient_adversaries, input_adversaries
from leakgauge.eval.audit.crowd import crowd
from leakgauge.eval.audit.game import Rules, Trials
from leakgauge.eval.audit.outcome import AuditOutcome, Bound, PerStep
from leakgauge.pipeline.privacy import accounting
from leakgauge.pipeline.privacy.guarantee import MAX_EPSILON
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.runtime.hardware import Hardware

# Several steps at a rate below 1, so that the sampler and the composition are audited too.
STEPS, ONE_IN = 4, 2
# At an effort of 1. A training of the last two games is thousands of trials.
TRAININGS = {"poisons": 1000, "every_layer": 2000, "crowd": 1600, "gradient": 100, "malicious_dataset": 1500}
MIN_EFFORT, MAX_EFFORT = 0.01, 20
# That of the paper's presets.
PRESET_DROPOUT = 0.1


def audit(
    epsilon: float = 4.0,
    delta: float = 1e-5,
    *,
    effort: float = 1.0,
    clipping: str = "fixed",
    noise_decay: float = 1.0,
    sampling: str = "poisson",
    dropout: float = PRESET_DROPOUT,
    precision: str = "auto",
    fast: bool = True,
    test_seed: int | None = None,
) -> AuditOutcome:
    """Calibrate the noise to (ε, δ) as `finetune` would, and try to refute it. `effort` scales the work."""
    if not MIN_EFFORT <= effort <= MAX_EFFORT:
        raise LeakgaugeError(f"The effort must be between {MIN_EFFORT:g} and {MAX_EFFORT:g}.")
    if not 0 <= dropout < 1:
        raise LeakgaugeError("The dropout rate must be at least 0, and below 1.")
    options: dict[str, Any] = {"clipping": clipping, "noise_decay": noise_decay, "sampling": sampling}
    plan = accounting.make_plan(ONE_IN, 1, STEPS, target_epsilon=epsilon, delta=delta, **options)
    rules = Rules(plan, options, dropout, Hardware.detect(precision=precision), fast, test_seed)
    count = {game: math.ceil(effort * trainings) for game, trainings in TRAININGS.items()}

    games = {"api": input_adversaries.api(rules, count["poisons"])}
    games["static_poison"], games["intermediate_poison"] = input_adversaries.static_and_intermediate(
        rules, count["poisons"]
    )
    games["adaptive_poison"] = input_adversaries.adaptive(rules, count["poisons"])
    games["gradient"] = gradient_adversaries.gradient(rules, count["gradient"])
    games["malicious_dataset"], steps = gradient_adversaries.malicious_dataset(
        rules, count["malicious_dataset"]
    )
    return AuditOutcome(
        epsilon=epsilon,
        delta=delta,
        noise_multiplier=rules.plan.noise.multiplier,
        sample_rate=rules.plan.sampler.rate,
        steps=rules.plan.steps,
        dropout=dropout,
        hardware=str(rules.hardware),
        crowd=bound(crowd(rules, epsilon, count["crowd"]), delta),
        adversaries={name: bound(trials, delta) for name, trials in games.items()},
        every_layer=bound(gradient_adversaries.every_layer(rules, count["every_layer"]), delta),
        per_step=per_step(steps, rules.plan),
    )


def bound(trials: Trials, delta: float) -> Bound:
    errors = bounds.distinguish(*trials, lambda errors: errors.epsilon(delta))
    return Bound(
        epsilon_lower=float(errors.epsilon(delta)),
        ceiling=float(errors.perfect().epsilon(delta)),
        trials=errors.ins + errors.outs,
    )


def per_step(steps: Trials, plan: PrivacyPlan) -> PerStep:
    """The plan's ε, were its noise as small as one step's errors allow. A correct step has μ = 1 / σ."""
    errors = bounds.distinguish(*steps, bounds.Errors.mu)
    mu = float(errors.mu())
    spent = min(accounting.epsilon(plan.with_noise(multiplier=1 / mu)) if mu else 0, MAX_EPSILON)
    return PerStep(epsilon_lower=max(spent - accounting.MAX_SLACK, 0), mu=mu, trials=errors.ins + errors.outs)
