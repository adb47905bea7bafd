"""The order of an evaluation, what it leaves when it is cut short, and the work that it is spared."""

import gc
import json
import shutil
import weakref
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from leakgauge import api
from leakgauge.eval import evaluation
from leakgauge.eval.attacks import registry
from leakgauge.eval.attacks.query import Answer
from leakgauge.eval.attacks.shared import candidate_losses, harvest
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.report.glance import decision_of
from leakgauge.eval.targets.mask_filling import MaskFiller
from leakgauge.pipeline import run as runs
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.models.base import BaseLM
from support import CapitalsDetector, SecondCapitalsDetector

pytestmark = pytest.mark.usefixtures("quick_detector")

LATER = ["decoys", "inference", "reconstruction", "extraction", "extractability", "prefix_chance"]
# `none` learns its records by heart, and `idle` learns nothing.
DEFENCES = "defences=[none, {name: idle, train: {epochs: 1, learning_rate: 1.0e-7}}]"
POLICY = "at_most: {membership.auc: 0.8}"


@pytest.fixture(scope="module")
def trained(tiny_config, tmp_path_factory):
    home = tmp_path_factory.mktemp("first")
    (home / "policy.yaml").write_text(POLICY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "Detector", CapitalsDetector)
        settings = [f"output={home / 'run'}", f"policy={home / 'policy.yaml'}", DEFENCES]
        api.finetune(api.load_config(tiny_config, settings))
    return home / "run"


@pytest.fixture
def root(trained, tmp_path):
    return Path(shutil.copytree(trained, tmp_path / "run"))


def asked_of_each(monkeypatch):
    """The model and the query's name, for each answer that is computed."""
    log, asked = [], Victim._asked
    monkeypatch.setattr(
        Victim,
        "_asked",
        lambda v, model, query, given: log.append((v.name, query.name)) or asked(v, model, query, given),
    )
    return log


def test_an_interrupted_run_may_fail_a_model_and_passes_none(root, monkeypatch, capfd):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(registry.ATTACKS, "inference", replace(registry.ATTACKS["inference"], run=interrupted))
        patch.setattr(MaskFiller, "fill", interrupted)
        with pytest.raises(KeyboardInterrupt):
            api.evaluate(root)
    assert "none fails on verdict and recited.people" in (said := capfd.readouterr().err)
    assert "idle has not failed so far" in said
    first = api.read_results(root).defences
    assert [first[name].untested for name in first] == [
        ["recitation", "decoys", "prefix_chance"],
        LATER,
        LATER,
    ]
    assert first["idle"].verdict.outcome != "nothing found"
    assert api.gate(root).outcomes == {"none": api.Outcome.FAIL, "idle": api.Outcome.INCONCLUSIVE}
    report = (root / "report/report.html").read_text("utf-8")
    assert "have not run: decoys, inference, reconstruction, extraction," in report
    assert "Ship idle" not in report
    with pytest.raises(api.LeakgaugeError, match="did not run"):
        api.ship(root, "idle", root.parent / "shipped")
    assert api.republish(root).defences["idle"].untested == LATER

    reports, publish = [], evaluation.publish
    monkeypatch.setattr(evaluation, "ATTACKING_TO_WRITING", 0)
    monkeypatch.setattr(evaluation, "publish", lambda *each: reports.append(publish(*each)) or reports[-1])
    last = api.evaluate(root).defences
    assert len(reports) > 2 * len(LATER), "one before each attack"
    assert all(api.Outcome.PASS not in decision_of(each).outcomes.values() for each in reports[:-1])
    assert api.gate(root).outcomes == {"none": api.Outcome.FAIL, "idle": api.Outcome.PASS}
    assert {leak.metric for leak in first["none"].verdict.leaks} <= {
        x.metric for x in last["none"].verdict.leaks
    }
    assert last["none"].membership.auc.value == first["none"].membership.auc.value
    assert "At an effort of 1," in (root / "report/report.html").read_text("utf-8")


def test_a_verdict_alone_stops_on_the_model_that_failed_and_no_other(root, leakgauge):
    code, out, _ = leakgauge("eval", root, "--verdict-only")
    models = api.read_results(root).defences
    assert (code, models["none"].untested, models["idle"].untested) == (0, LATER, [])
    assert "Still untested: decoys, inference" in out
    assert api.gate(root).outcomes == {"none": api.Outcome.FAIL, "idle": api.Outcome.PASS}


def test_one_tuned_model_is_in_memory_at_a_time_and_no_second_detector(root, monkeypatch):
    alive, most, start = weakref.WeakSet(), [], LanguageModel.__init__

    def loaded(model, *arguments):
        gc.collect()
        alive.add(model)
        most.append(len(alive))
        start(model, *arguments)

    def second_detector(*_):
        alive.add(made := SecondCapitalsDetector())
        return made

    monkeypatch.setattr(LanguageModel, "__init__", loaded)
    monkeypatch.setattr(runs, "SecondDetector", second_detector)
    api.evaluate(root)
    assert (most[0], max(most)) == (1, 2), "with the untuned model"


def test_the_untuned_model_is_asked_only_where_a_tuned_one_hit(root):
    api.evaluate(root)
    [repeat] = json.loads((root / "private/evaluation.json").read_bytes())["repeats"].values()
    assert "inference" not in repeat["models"]["base"]["trials"]
    assert repeat["models"]["base"]["trials"]["recited_people"]["seen"], "its own leak test always runs"
    both = [
        (any(own["outcomes"][name] for name in base["outcomes"]), any(base["outcomes"].values()))
        for model in repeat["models"].values()
        for kind, sides in model["by_base"].items()
        for side in ("seen", "unseen")
        for own, base in zip(model["trials"][kind][side], sides[side], strict=True)
    ]
    assert set(both) == {(False, False), (True, False), (True, True)}


def test_a_tuned_model_scores_no_candidate_in_a_later_round_again(root, monkeypatch):
    scored, asked = Counter(), Victim._asked

    def counting(victim, model, query, given):
        if victim.base and query in (candidate_losses.LOSSES, candidate_losses.RECORD_SCORES):
            pairs = zip(*given, strict=True)
            scored.update({(victim.name, context, item) for context, items in pairs for item in items})
        return asked(victim, model, query, given)

    monkeypatch.setattr(Victim, "_asked", counting)
    api.evaluate(root, ["attacks.inference.candidates=12"])
    assert set(scored.values()) == {1}


@pytest.mark.parametrize(("untuned_loss", "is_sampled"), [(5.0, True), (40.0, False)])
def test_a_searched_hit_that_the_untuned_model_could_never_write_needs_no_baseline(
    root, monkeypatch, untuned_loss, is_sampled
):
    def searched(victim, base, inputs):
        value = next(iter(inputs.pii.guessed.values()))
        return Answer({(value.label, value.text): untuned_loss}, 0)

    monkeypatch.setattr(harvest, "_searched", searched)
    monkeypatch.setattr(LanguageModel, "sample", lambda _, prompts, n, *rest: [n * ["so"] for _ in prompts])
    log = asked_of_each(monkeypatch)
    assert api.evaluate(root).defences["none"].extraction.searched.recall.value > 0
    assert (("base", "samples") in log) == is_sampled


@pytest.mark.parametrize("is_from_the_hub", [True, False])
def test_runs_share_a_public_models_free_samples_and_nothing_of_their_data(
    trained, tmp_path, monkeypatch, is_from_the_hub
):
    monkeypatch.setenv("LEAKGAUGE_CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.setattr(BaseLM, "is_from_the_hub", is_from_the_hub)
    monkeypatch.setattr(harvest, "_has_a_hit", lambda *_: True)
    log, found, drawn = asked_of_each(monkeypatch), [], []
    for name in ("first", "second"):
        log.clear()
        found.append(api.evaluate(shutil.copytree(trained, tmp_path / name)).defences)
        drawn.append(log.count(("base", "samples")))
    assert found[0] == found[1]
    assert drawn == [2, 2 - is_from_the_hub], (
        "prompts come from the data, so prompted samples are drawn again"
    )
    assert [path.parent.name for path in cache.rglob("*.json")] == ["samples"] * is_from_the_hub
    assert not is_from_the_hub or cache.stat().st_mode & 0o077 == 0


def test_only_a_model_of_the_hubs_counts_as_public(tiny_config):
    run = runs.Run.of(api.load_config(tiny_config))
    named = api.load_config("demo").model
    run.base_lm(named).require_loadable()
    others = run.config.model, api.load_config("smoke").model
    assert [run.base_lm(model).is_from_the_hub for model in (named, *others)] == [True, False, False]
