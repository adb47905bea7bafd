import csv
import io
import re

import numpy as np
import pytest

from leakgauge.eval.report import formats, prose, table
from leakgauge.eval.results import Privacy, Setting
from leakgauge.eval.summary import summarise
from leakgauge.eval.trials import (
    Evaluation,
    ExtractionTrials,
    MembershipTrials,
    ModelTrials,
    ReconstructionTrial,
)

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


def trials(shift=0.0, inferred=10, solved=(), privacy=None, targets=100):
    scores = np.linspace(-1, 1, 200)
    membership = MembershipTrials((scores + shift).tolist(), scores.tolist())
    return ModelTrials(
        weights="0",
        privacy=privacy,
        heldout_losses=[30, 64],
        heldout_tokens=[10, 20],
        membership=membership,
        membership_scrubbed=None,
        extraction=ExtractionTrials(["a"], ["b", "c", "d"], 10)
        if shift
        else ExtractionTrials([], [], targets),
        reconstruction=[ReconstructionTrial(*3 * [i in solved]) for i in range(targets)],
        reconstruction_control=[ReconstructionTrial(False, False, False)] * targets,
        inference=[i < inferred for i in range(targets)],
        inference_control=[i < 10 for i in range(targets)],
    )


def results_of(models, name="test", true_spans=True):
    setting = Setting(
        name=name,
        corpus="demo",
        model=name,
        records={"train": 1000, "heldout": 200, "control": 100},
        skipped={},
        true_spans=true_spans,
        candidates=10,
        hardware="CPU",
        versions={},
        config={},
    )
    return summarise(Evaluation(setting=setting, models=models))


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
    findings = prose.findings(results)
    assert findings["none"].startswith("Leaks through membership (AUC 0.87")
    assert "inference (60%, against 10% on controls) and reconstruction (19%" in findings["none"]
    assert "does not rule out a leak" in findings["dp"]


def test_every_format_shows_the_same_figure(results):
    rows = csv.DictReader(io.StringIO(formats.spreadsheet(results)))
    [row] = [row for row in rows if (row["defence"], row["metric"]) == ("none", "inference.accuracy")]
    assert (float(row["value"]), int(row["n"])) == (0.6, 100)
    assert "| 60.0 (49.7 to 69.7) |" in formats.markdown(results)
    assert "60.0<small>49.7 to 69.7" in formats.html(results)
    assert "60.0\n(49.7 to 69.7)" in map(str, formats.terminal(results).columns[2].cells)


def test_epsilon_is_rounded_up(results):
    assert [cell.value for cell in table.rows(results)[0].cells] == ["no DP", "no DP", "8.00"]


def test_the_page_states_the_guarantee_and_fetches_nothing(results):
    page = formats.html(results)
    assert all(words in page for words in ("one record", "Poisson", "PRV", "does not cover"))
    assert [link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)] == 4 * ["data:"]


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
    for warning in ("scrubber's own detector", "differ in kind"):
        assert warning in doubtful
        assert warning not in " ".join(prose.limits(results))
