import pytest

from leakgauge.configs.loading import load_config
from leakgauge.pipeline import defaults

DISTILGPT2 = 6 * 768


def adapter(units, *settings, body=DISTILGPT2):
    return defaults.adapter(load_config("demo", settings), units, body)


@pytest.mark.parametrize(
    ("preset", "settings", "expected"),
    [
        ("echr-small", [], "adapter"),
        ("demo", ["privacy.learning_rate=1e-3"], "plain"),
        ("demo", ["privacy.learning_rate=1e-3", "privacy.recipe=adapter"], "adapter"),
        *((paper, [], "plain") for paper in ("echr", "enron", "yelp-health", "smoke")),
    ],
)
def test_the_papers_presets_and_a_rate_of_ones_own_keep_the_plain_recipe(preset, settings, expected):
    assert defaults.recipe_name(load_config(preset, settings), DISTILGPT2) == expected


def test_a_tiny_model_keeps_it_too():
    assert defaults.recipe_name(load_config("demo"), 64) == "plain"


def test_the_rule_follows_n_epsilon_and_the_models_size():
    usual, many = adapter(650), adapter(65_000)
    assert (usual.batch_size, usual.epochs, usual.learning_rate, usual.lora.rank) == (325, 14, 0.012, 8)
    assert adapter(654).batch_size == 327
    assert (many.batch_size, many.learning_rate) == (3250, 0.0038)
    assert adapter(650, "privacy.target_epsilon=0.1").learning_rate == 0.0062
    assert adapter(650, body=4 * DISTILGPT2).learning_rate == 0.006
    assert (adapter(1).batch_size, adapter(650, "train.epochs=2").epochs) == (1, 2)
