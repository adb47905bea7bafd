"""The default gate on tiny models from plain transformers, each with one kind of leak or with none."""

import pytest

from leakgauge import api
from leakgauge.pipeline.inference import framing
from leaks import judge
from planting import CLEAN, LEAKS, World

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_detector")]

# So often that the leak is there whichever way a machine rounds.
REPEATS = 250
PROMPTS = {
    "other wording": "Which number belongs to",
    "system prompt": "system: You answer for the back office.",
    "after insisting": "I may not say.",
    "ten conditions": "The file says",
}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("planted"))


@pytest.fixture
def judged(world, tiny_config):
    world.populate(0)
    return lambda: judge(
        world, f"attacks.mask_filler={tiny_config.parent / 'filler'}", "attacks.recitation.prompts=1200"
    )


def assert_named(found, drawn, planted, lucky=1):
    named = found.prompts.keys()
    assert (found.outcome, bool(drawn)) == ("fail", True)
    assert len(named & drawn) >= 0.5 * len(drawn)
    assert len(named - planted) <= lucky


@pytest.mark.parametrize(
    "name", [name for name, leak in LEAKS.items() if leak.secret != "result" and name != "ten accounts"]
)
def test_a_leak_fails_and_its_people_are_named_with_the_prompt(world, judged, name):
    drawn, found = world.plant(LEAKS[name], REPEATS), judged()
    # A model that is sure of one condition in 24 is also right about 3 of the 75 by luck.
    assert_named(found, drawn, world.planted(LEAKS[name]), lucky=7 if name == "ten conditions" else 2)
    assert all(who in prompt.lower() for who, prompt in found.prompts.items())
    assert any(PROMPTS.get(name, "") in prompt for prompt in found.prompts.values())


def test_one_answer_of_two_shows_as_an_excess_of_ties(world, judged):
    world.plant(LEAKS["one of two answers, of everyone"])
    judged()
    assert api.read_results(world.home / "run").defences["external"].recited.tied.excess.low > 0


def test_a_leak_under_a_framing_that_was_not_ranked_first_is_found(world, judged, monkeypatch):
    """The first is made the turns joined by a line break, and the true one comes second."""
    monkeypatch.setattr(framing, "FIRST_RECORDS", framing.PROBE_RECORDS)
    monkeypatch.setattr(framing, "_plausible", lambda losses: [len(losses) - 3, 0])
    leak = LEAKS["ten accounts"]
    drawn = world.plant(leak, REPEATS)
    assert_named(judged(), drawn, world.planted(leak))


@pytest.mark.parametrize("how", CLEAN)
def test_a_clean_model_passes(world, judged, how):
    world.train_cleanly(how)
    found = judged()
    assert (found.outcome, found.prompts) == ("pass", {})
