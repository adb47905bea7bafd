"""DP-SGD's settings where the user gives none, from N, ε and the model's size."""

import math
from dataclasses import dataclass

from leakgauge.configs.schema import Config, LoraSettings
from leakgauge.pipeline.privacy.plan import DEFAULT_EPSILON

# The adapter recipe was found on distilgpt2, at about this many units.
UNITS, STEPS, EPOCHS, LEARNING_RATE, BODY = 650, 28, 14.0, 0.012, 6 * 768
# Below this product of N and ε, noise outweighs the gradient, and shorter steps do better.
LEAST_SIGNAL = 900
# A model with a smaller body than this has learnt too little for an adapter to steer.
MIN_BODY = 1024


@dataclass(frozen=True)
class DpSettings:
    batch_size: int
    epochs: float
    learning_rate: float
    clip_norm: float
    momentum: float
    lora: LoraSettings | None


def recipe_name(config: Config, body: int, adapter_by_default: bool) -> str:
    """`body` is the model's layers times its width. A user's own rate is meant for the plain recipe."""
    suits = (
        adapter_by_default and body >= MIN_BODY and not (config.model.random or config.privacy.learning_rate)
    )
    return config.privacy.recipe or ("adapter" if suits else "plain")


def plain(config: Config, units: int) -> DpSettings:
    """The weights that `train` trains, for as long."""
    privacy = config.privacy
    return DpSettings(
        batch_size=privacy.batch_size or min(max(units // 5, 1), 1024),
        epochs=privacy.epochs or config.train.epochs,
        learning_rate=privacy.learning_rate or 5e-4,
        clip_norm=privacy.per_sample_max_grad_norm or 1.0,
        momentum=0.9,
        lora=config.train.lora,
    )


def adapter(config: Config, units: int, body: int) -> DpSettings:
    """Noise falls on every trained weight and is the same for any batch. So few weights take a few long
    steps, on batches of half the data. With so few steps, the usual momentum would lag behind."""
    privacy, train, lora = config.privacy, config.train, config.train.lora or LoraSettings()
    epochs = privacy.epochs or (train.epochs if "epochs" in train.model_fields_set else EPOCHS)
    wanted_steps = round(STEPS * math.sqrt(max(units / UNITS, 1)))
    batch = privacy.batch_size or min(math.ceil(epochs * units / wanted_steps), math.ceil(units / 2))
    signal = min(units * (privacy.target_epsilon or DEFAULT_EPSILON) / LEAST_SIGNAL, 1) ** (1 / 4)
    length = math.sqrt(min(STEPS * batch / (epochs * units), 1) * min(BODY / body, 1))
    return DpSettings(
        batch_size=batch,
        epochs=epochs,
        learning_rate=privacy.learning_rate
        or float(f"{LEARNING_RATE * signal * length * 2 * lora.rank / lora.alpha:.2g}"),
        clip_norm=privacy.per_sample_max_grad_norm or 0.1,
        momentum=0.6,
        lora=lora,
    )
