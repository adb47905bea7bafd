import csv
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from invented import results_of, trials
from leakgauge import api
from leakgauge.eval.attacks import registry
from leakgauge.eval.report.findings import not_run

TOY = runpy.run_path(Path(__file__).with_name("toy_attack.py"))["ATTACK"]


@pytest.mark.usefixtures("quick_detector")
def test_a_new_attack_needs_one_file_and_its_registration(tiny_config, tmp_path, monkeypatch):
    root = tmp_path / "run"
    config = api.load_config(tiny_config, [f"output={root}", "defences=[none]"])
    policy = api.Policy(at_most={"hardest_token.auc": 0.55})
    api.finetune(config)
    before = api.evaluate(config).defences["none"]
    with pytest.raises(api.LeakgaugeError, match="unknown metric"):
        api.gate(root, policy)

    monkeypatch.setitem(registry.ATTACKS, TOY.name, TOY)
    assert "it was not measured" in str(api.gate(root, policy))
    api.evaluate(config)
    model = api.read_results(root).defences["none"]
    auc = model.hardest_token.auc
    assert "hardest_token.auc" in [leak.metric for leak in model.verdict.leaks]
    assert api.gate(root, policy).outcome == api.Outcome.FAIL
    for name in ("report.md", "report.html", "tables.tex"):
        assert f"{auc.value:.3f}" in (root / "report" / name).read_text("utf-8").partition("Hardest token")[2]
    with (root / "report/results.csv").open() as file:
        assert ["none", "hardest_token.auc", str(auc.value)] in [row[:3] for row in csv.reader(file)]

    monkeypatch.setattr(registry, "ATTACKS", dict(reversed(registry.ATTACKS.items())))
    tokens = api.evaluate(config).defences["none"].tokens
    assert tokens == before.tokens | {"hardest_token": before.tokens["membership"]}, (
        "in any order, and cached"
    )


def test_an_attack_that_cannot_run_is_listed_with_the_reason(monkeypatch):
    monkeypatch.setitem(registry.ATTACKS, TOY.name, replace(TOY, lacks=lambda *_: "needs token losses"))
    assert "the hardest token (needs token losses)" in not_run(
        results_of({"base": trials(), "none": trials()})
    )


def test_no_two_metrics_or_kinds_of_trial_share_a_name():
    setting = results_of({"base": trials()}).setting
    assert sum(map(len, registry.metrics_by_attack(setting).values())) == len(registry.metrics(setting))
    assert len(set(registry.trial_names())) == len(registry.trial_names())
