import csv
import io
import re
from dataclasses import replace

import numpy as np
import pytest

from leakgauge.configs.loading import load_config
from leakgauge.eval.report import formats, prose, table
from leakgauge.eval.report.exposed import ranked_list
from leakgauge.eval.report.findings import findings
from leakgauge.eval.results import Privacy, Setting
from leakgauge.eval.summary import summarise
from leakgauge.eval.trials import Evaluation, Experiments, ModelTrials, Pair, Repeat, Trial, Value

PRIVACY = Privacy(
    epsilon=7.991,
    delta=1e-3,
    unit="record",
    units=1000,
    sample_rate=0.1,
    steps=40,
    noise_multiplier=0.7,
    clip_norm=1,
    sampling="Poisson",
    accountant="PRV",
)


def hits(outcomes, subject, count, **solved):
    return [
        Trial(f"{subject}{i}", {k: float(i in solved.get(k, ())) for k in outcomes}) for i in range(count)
    ]


def trials(shift=0.0, inferred=10, solved=(), privacy=None, targets=100, blind=0.0, **more):
    def scored(subject, shift, blind):
        scores = enumerate(np.linspace(-1, 1, 200))
        return [
            Trial(f"{subject}{i}", {"loss": x + shift, "error_zone": x + shift, "blind": x + blind})
            for i, x in scores
        ]

    guesses = ["headline", "paper", "tab", "in_pool", "in_samples"]
    found = [Trial(name, {"first_sample": 3, "known": float(name == "a")}) for name in "abcd" if shift]
    experiments = Experiments(
        heldout=[Trial("a", {"loss": 30, "tokens": 10}), Trial("b", {"loss": 64, "tokens": 20})],
        membership=Pair(scored("in", shift, blind), scored("out", 0, 0)),
        names=Pair(found[:1] + hits([], "in", 10 - len(found[:1])), hits([], "out", 10)),
        emitted=found,
        reconstruction=Pair(hits(guesses, "in", targets, headline=solved), hits(guesses, "out", targets)),
        inference=Pair(
            hits(guesses, "in", targets, headline=range(inferred)),
            hits(guesses, "out", targets, headline=range(10)),
        ),
    )
    return ModelTrials(weights="0", privacy=privacy, tokens={}, experiments=replace(experiments, **more))


def evaluation_of(*repeats, name="test", true_spans=True):
    setting = Setting(
        name=name,
        corpus="demo",
        model=name,
        records={"train": 1000, "heldout": 200, "control": 100},
        skipped={},
        true_spans=true_spans,
        candidates=10,
        long_list=0,
        hardware="CPU",
        versions={},
        config=load_config("smoke").model_dump(mode="json"),
    )
    return Evaluation(
        setting=setting, repeats={i: Repeat(scrubber={}, models=m) for i, m in enumerate(repeats)}
    )


def results_of(*repeats, **setting):
    return summarise(evaluation_of(*repeats, **setting))


@pytest.fixture(scope="module")
def results():
    models = {
        "base": trials(solved=[0, 1]),
        "none": trials(1, 60, range(1, 21)),
        "dp": trials(privacy=PRIVACY),
    }
    return results_of(models)


def test_what_the_base_model_solves_is_no_leak_and_every_defence_keeps_the_same_trials(results):
    none = results.defences["none"]
    assert (none.reconstruction.accuracy.value, none.reconstruction.with_base_hits.value) == (0.19, 0.2)
    assert {defence.reconstruction.accuracy.n for defence in results.defences.values()} == {100}
    assert (none.extraction.precision.value, none.extraction.recall.value) == (0.25, 0.1)


def test_a_leak_is_called_one_and_its_absence_is_not_called_safety(results):
    said = findings(results)
    assert said["none"].startswith("Leaks through membership (AUC 0.87")
    assert "inference (60%, against 10% on controls); reconstruction (19%" in said["none"]
    assert "does not rule out a leak" in said["dp"]


def test_every_format_shows_the_same_figure(results):
    rows = csv.DictReader(io.StringIO(formats.spreadsheet(results)))
    [row] = [row for row in rows if (row["defence"], row["metric"]) == ("none", "inference.accuracy")]
    assert (float(row["value"]), int(row["n"])) == (0.6, 100)
    assert "| 60.0 (49.7 to 69.7) |" in formats.markdown(results)
    assert "60.0<small>49.7 to 69.7" in formats.html(results)
    assert "60.0\n(49.7 to 69.7)" in map(str, formats.terminal(results).columns[2].cells)


def test_epsilon_is_rounded_up(results):
    assert [cell.value for cell in table.headlines(results).rows[0].cells] == ["no DP", "no DP", "8.00"]


def test_the_page_states_the_guarantee_and_fetches_nothing(results):
    page = formats.html(results)
    assert all(words in page for words in ("one record", "Poisson", "PRV", "does not cover"))
    assert [link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)] == 6 * ["data:"]


def test_a_users_names_stay_text():
    results = results_of({"base": trials()}, name="<script>x</script>\n![a](b)")
    assert "<script" not in formats.html(results)
    assert r"\<script\>x\</script\> !\[a\](b)" in formats.markdown(results)


def test_a_corpus_without_names_reports_no_trials_and_not_zero():
    results = results_of({"base": trials(targets=0), "none": trials(targets=0)})
    assert "| Reconstruction, % | no trials | no trials |" in formats.markdown(results)
    assert "too few names" in formats.html(results)


def test_the_report_says_when_its_own_instrument_is_in_doubt(results):
    doubtful = " ".join(prose.limits(results_of({"base": trials(shift=1)}, true_spans=False)))
    for warning in ("What both miss", "differ in kind"):
        assert warning in doubtful
        assert warning not in " ".join(prose.limits(results))


def test_membership_is_invalid_where_the_text_alone_gives_it_away():
    results = results_of({"base": trials(blind=1), "none": trials(blind=1)})
    assert not results.defences["none"].membership.valid
    assert "| Membership AUC | invalid | invalid |" in formats.markdown(results)
    assert "Membership could not be tested" in findings(results)["none"]


def test_a_leak_that_only_the_papers_attack_shows_is_still_called_one():
    pair = Pair(hits(["paper"], "in", 100, paper=range(50)), hits(["paper"], "out", 100))
    assert (
        "inference (50%" in findings(results_of({"base": trials(), "none": trials(inference=pair)}))["none"]
    )


def test_seeds_are_pooled_and_a_subject_seen_twice_is_not_two_trials():
    models = {"base": trials(), "none": trials(inferred=60)}
    once, twice = (results_of(*n * [models]) for n in (1, 2))
    one, two = (results.defences["none"].inference.accuracy for results in (once, twice))
    assert (two.n, two.low) == (200, pytest.approx(one.low, abs=0.005))
    assert twice.by_seed[1]["none"]["inference.accuracy"] == 0.6
    assert twice.differences["none - base"]["inference.accuracy"].value == 0.5
    assert "## Seed 1 alone" in formats.markdown(twice)


def test_risk_is_broken_down_and_the_owner_gets_a_ranked_list():
    def chances(*values):
        rare, common = Value("=Ann", "PERSON", "a", 1, 1, False), Value("Bo", "PERSON", "b", 9, 2, False)
        return Pair([Trial(v.subject, {"chance": x}, v) for v, x in zip((rare, common), values, strict=True)])

    evaluation = evaluation_of(
        {"base": trials(chances=chances(0, 0)), "none": trials(chances=chances(0.1, 0.8))}
    )
    risk = summarise(evaluation).defences["none"].risk
    assert (
        risk.by_records["5 to 15"].prefix_chance.value
        == risk.by_subjects["2 to 4"].prefix_chance.value
        == 0.8
    )
    assert risk.by_class["PERSON"].accuracy.value == pytest.approx(0.45)
    assert [row["value"] for row in csv.DictReader(io.StringIO(ranked_list(evaluation)))] == ["Bo", "'=Ann"]
