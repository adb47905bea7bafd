"""The commands as a user runs them, with tiny language models and the real detector."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import pytest
import transformers
from safetensors import safe_open

from leakgauge.configs.loading import load_config
from leakgauge.data import demo
from leakgauge.data.records import normalise
from leakgauge.data.run_folder import RunFolder
from leakgauge.eval.targets.pii_index import index_pii
from leakgauge.pipeline.planning import plan_jobs
from leakgauge.pipeline.privacy import accounting
from leakgauge.pipeline.privacy.mechanism import Mechanism
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.run import open_run
from leakgauge.scrubbing.detector import Detector
from support import RECORDS, CapitalsDetector, assert_refused, changed, person_spans, results

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "leakgauge"]


@dataclass
class Finished:
    config: Path
    root: Path
    printed: str
    state: str


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_config):
    root = tmp_path_factory.mktemp("cli") / "run"
    printed = ""
    for command in ("finetune", "eval"):
        done = subprocess.run(
            [*COMMAND, command, tiny_config, f"output={root}"], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        printed += done.stdout + done.stderr
    return Finished(tiny_config, root, printed, os.environ["XDG_STATE_HOME"])


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.root, tmp_path / "run")


def contents(root):
    own = ".lock", "seals.json"  # they differ in a copy
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and path.name not in own}


def test_results_have_the_documented_shape(finished):
    found = results(finished.root)
    assert found["format"] == 1
    assert list(found["defences"]) == ["base", "none", "scrub", "dp", "dp+scrub"]
    for name, defence in found["defences"].items():
        for section, key in [
            ("extraction", "precision"),
            ("extraction", "recall"),
            ("reconstruction", "accuracy"),
            ("inference", "accuracy"),
            ("inference", "control"),
            ("membership", "auc"),
            ("membership", "tpr_at_1pct_fpr"),
        ]:
            assert list(defence[section][key]) == ["value", "low", "high", "n"]
        assert (defence["privacy"] is not None) == name.startswith("dp")
    privacy = found["defences"]["dp"]["privacy"]
    assert 7.8 < privacy["epsilon"] <= 8
    assert privacy["delta"] == 1 / privacy["units"] == 1 / found["setting"]["records"]["train"]


def test_memorising_is_caught_with_and_without_scrubbing(finished):
    auc = {name: defence["membership"]["auc"] for name, defence in results(finished.root)["defences"].items()}
    assert auc["none"]["value"] > 0.9
    assert results(finished.root)["defences"]["scrub"]["membership"]["auc_scrubbed"]["value"] > 0.9
    assert auc["base"]["value"] == pytest.approx(0.5, abs=0.2)


def test_the_untuned_model_shows_no_excess_over_the_control(finished):
    base = results(finished.root)["defences"]["base"]
    assert base["extraction"]["prefix_chance"]["excess"]["n"]
    for attack in (base["extraction"]["prefix_chance"], *base["risk"]["by_class"].values()):
        assert attack["excess"]["n"] == 0 or attack["excess"]["low"] < 0 < attack["excess"]["high"]


def test_the_gate_needs_no_policy(leakgauge, finished):
    code, out, _ = leakgauge("gate", finished.root, "--json")
    assert (code, list(json.loads(out)["defences"])) == (1, ["none", "scrub", "dp", "dp+scrub"])
    code, out, _ = leakgauge("gate", finished.root, "--defence", "dp")
    # So few records prove nothing. The noise is secret here, so a false alarm may fail the model.
    assert (code, out.splitlines()[-1]) in ((3, "dp: inconclusive"), (1, "dp: fail"))
    assert any(line.startswith("inconclusive") for line in out.splitlines())


def test_each_model_is_a_plain_folder_with_weights_of_its_own(finished):
    folders = [finished.root / "models" / name for name in ("none", "scrub", "dp", "dp+scrub")]
    models = [transformers.AutoModelForCausalLM.from_pretrained(folder) for folder in folders]
    assert len({model.lm_head.weight.sum().item() for model in models}) == 4


def test_no_pii_subject_or_text_appears_outside_private_and_models(finished):
    records = demo.generate(RECORDS, 0)
    secrets = {r.text[s.start : s.end] for r in records for s in r.spans}
    secrets |= {r.subject for r in records} | {r.text for r in records}

    def found_in(text):
        words = f" {normalise(text)} "
        return [secret for secret in secrets if f" {normalise(secret)} " in words]

    texts = {
        p.relative_to(finished.root): data.decode(errors="ignore")
        for p, data in contents(finished.root).items()
    }
    public = [text for path, text in texts.items() if path.parts[0] not in ("private", "models")]
    assert len(public) == 12
    assert found_in(" ".join([finished.printed, *public])) == []
    assert found_in(" ".join(text for path, text in texts.items() if path.parts[0] == "private"))


def test_scrubbed_defences_train_on_masks_while_attacks_aim_at_true_names(finished, copy, monkeypatch):
    """A detector that misses every name must not make the names vanish from the count."""
    config = load_config(str(finished.config), [f"output={copy}"])

    def names_trained_on():
        with open_run(config) as run:
            jobs = plan_jobs(run)
        names = [name for _, name in index_pii(jobs[0].data.split.train, {"PERSON"}).guessed]
        return {
            j.slot.defence.name: sum(n in normalise(" ".join(j.texts)) for n in names) / len(names)
            for j in jobs
        }

    assert names_trained_on() == pytest.approx({"none": 1, "scrub": 0, "dp": 1, "dp+scrub": 0}, abs=0.1)
    for stage in ("tags", "records"):
        shutil.rmtree(copy / "private" / stage)
    monkeypatch.setattr(Detector, "find_all", lambda _, texts: [()] * len(texts))
    assert names_trained_on()["scrub"] == 1


@pytest.mark.usefixtures("quick_detector")
def test_a_name_that_the_scrubber_misses_is_counted_as_leaked(leakgauge, finished, tmp_path, monkeypatch):
    """The user's own file has no labels, and the scrubber is blind to every name that begins with Q."""
    names = [f"{first}{a}{b} Orlet{a}{b}" for first in "QB" for a in "aeiou" for b in "lmnrst"]
    rows = [f"{row},case {row} was for {name} today" for row, name in enumerate(names)]
    (tmp_path / "notes.csv").write_text("\n".join(["subject,text", *rows]))

    def find_all(detector, texts):
        blind = detector.identity == "scrubber"
        return [[s for s in person_spans(text) if not (blind and text[s.start] == "Q")] for text in texts]

    monkeypatch.setattr(CapitalsDetector, "find_all", find_all)
    arguments = [finished.config, f"output={tmp_path / 'run'}", f"data.path={tmp_path / 'notes.csv'}"]
    arguments += ["defences=[scrub]", "train.epochs=100", "attacks.extraction.samples=200", "seeds=[0, 1]"]
    arguments += ["attacks.membership.shadow=true", "attacks.canaries.repeats=[2]", "attacks.canaries.each=2"]
    assert leakgauge("finetune", *arguments, "split.heldout=0.2")[0] == 0
    assert leakgauge("eval", *arguments, "split.heldout=0.2")[0] == 0

    found = results(tmp_path / "run")
    scrub, missed = found["defences"]["scrub"], found["scrubber"]["missed"]
    assert 0.25 < missed["value"] < 0.75
    assert scrub["missed"]["extraction"]["value"] > 0.7
    extracted = scrub["extraction"]["by_class"]["PERSON"]["recall"]
    assert scrub["missed"]["inference"]["excess"]["low"] > 0
    assert extracted["value"] == pytest.approx(missed["value"], abs=0.15)
    assert scrub["membership"]["attacks"]["shadow"]["auc"]["value"] > 0.5
    assert scrub["canary_exposure"]["2"]["value"] > 6
    assert list(found["by_seed"]) == ["0", "1"]
    assert "missed.inference.excess" in [leak["metric"] for leak in scrub["verdict"]["leaks"]]


@pytest.mark.usefixtures("quick_detector")
def test_a_subjects_unit_holds_all_their_records_and_nobody_elses(tiny_config, tmp_path):
    settings = [f"output={tmp_path / 'run'}", "defences=[dp]", "privacy.unit=subject", "privacy.batch_size=2"]
    with open_run(load_config(tiny_config, settings)) as run:
        [job] = plan_jobs(run)
    owners = [record.subject for record in job.records]
    expected = {tuple(row for row, owner in enumerate(owners) if owner == subject) for subject in owners}
    assert sorted(map(tuple, job.subjects)) == sorted(expected)
    assert job.plan.units == len(expected) < len(owners)


@pytest.mark.usefixtures("quick_detector")
def test_a_checkpoint_is_known_by_its_noise_and_its_data(tiny_config, tmp_path):
    with open_run(load_config(tiny_config, [f"output={tmp_path / 'run'}", "defences=[dp]"])) as run:
        [job] = plan_jobs(run)
    noisier = replace(job, recipe=replace(job.recipe, schedule=changed(job.plan, noise_multiplier=5.0)))
    other_data = replace(
        job, data=replace(job.data, parts=replace(job.data.parts, train=job.data.parts.heldout))
    )
    assert len({each.checkpoint.identity for each in (job, noisier, other_data)}) == 3


def test_the_version(leakgauge):
    assert leakgauge("--version")[:2] == (0, f"leakgauge {version('leakgauge')}\n")


def test_a_new_report_keeps_what_the_user_put_beside_the_old(leakgauge, copy):
    (copy / "report/signed.pdf").write_text("kept")
    assert leakgauge("report", copy)[0] == 0
    assert (copy / "report/signed.pdf").read_text() == "kept"


def test_finished_stages_are_reused(leakgauge, finished, copy, monkeypatch):
    for costly in (
        "scrubbing.ner.Ner.find",
        "pipeline.finetuning.train",
        "pipeline.inference.language_model.choose_engine",
    ):
        monkeypatch.setattr(f"leakgauge.{costly}", None)
    monkeypatch.setenv("XDG_STATE_HOME", finished.state)
    before = contents(copy)
    assert leakgauge("finetune", finished.config, f"output={copy}", "privacy.target_epsilon=8")[0] == 0
    assert leakgauge("eval", finished.config, f"output={copy}")[0] == 0
    shutil.rmtree(copy / "report")
    code, out, _ = leakgauge("report", copy)
    assert (code, "Membership AUC" in out) == (0, True)
    assert contents(copy) == before


def test_a_changed_budget_retrains_the_dp_models_alone_and_retires_the_report(leakgauge, finished, copy):
    arguments = finished.config, f"output={copy}", "privacy.target_epsilon=3"
    assert_refused(leakgauge("eval", *arguments), "other data or settings")
    code, _, err = leakgauge("finetune", *arguments)
    assert (code, err.count("already trained"), err.count("ε = 3.00")) == (0, 2, 2)
    assert not (copy / "report").exists()
    assert_refused(leakgauge("report", copy), "leakgauge eval")


def test_an_undefended_model_in_the_dp_folder_gets_no_epsilon(leakgauge, finished, copy):
    shutil.copy(copy / "models/none/model.safetensors", copy / "models/dp")
    assert_refused(leakgauge("eval", finished.config, f"output={copy}"), "has changed")


def test_a_killed_run_resumes_and_reports_the_epsilon_of_all_its_steps(
    leakgauge, finished, copy, monkeypatch
):
    arguments = [finished.config, f"output={copy}", "defences=[dp]", "privacy.epochs=20"]
    with subprocess.Popen([*COMMAND, "finetune", *arguments, "compute.checkpoint_seconds=0"]) as process:
        while process.poll() is None and not list(copy.glob("private/checkpoints/dp/*.safetensors")):
            time.sleep(0.02)
        process.kill()
    [checkpoint] = copy.glob("private/checkpoints/dp/*.safetensors")
    before = len(json.loads(safe_open(checkpoint, "pt").metadata()["history"])["losses"])

    noised, add_noise = [], Mechanism.add_noise
    monkeypatch.setattr(
        Mechanism, "add_noise", lambda self, flat: noised.append(self.plan) or add_noise(self, flat)
    )
    assert leakgauge("finetune", *arguments)[0] == leakgauge("eval", *arguments)[0] == 0
    privacy, plan, steps = results(copy)["defences"]["dp"]["privacy"], noised[0], before + len(noised)
    assert 0 < before < steps == privacy["steps"] == 20 * plan.units / 8
    assert privacy["epsilon"] == accounting.epsilon(
        PrivacyPlan.of(plan.units, 8, steps, 1, plan.noise.multiplier, 1 / plan.units)
    )
    assert 7.8 < privacy["epsilon"] <= 8
    assert not checkpoint.exists()
    assert results(copy)["setting"]["ledger"][0]["trainings"] == 1, "resuming is no new training"


def test_two_processes_run_both_commands(finished, copy):
    """One under each launcher that the manual offers."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    launchers = {
        "finetune": "torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2",
        "eval": f"accelerate.commands.launch --multi_gpu --num_processes=2 --main_process_port={port}",
    }
    arguments = [finished.config, f"output={copy}", "defences=[dp]", "train.lora.rank=2"]
    for command, launcher in launchers.items():
        launch = [sys.executable, "-m", *launcher.split()]
        subprocess.run([*launch, *COMMAND[1:], command, *arguments], check=True, timeout=300)
    two, one = results(copy)["defences"]["dp"], results(finished.root)["defences"]["dp"]
    assert two["privacy"] == one["privacy"]
    assert two["weights_sha256"] != one["weights_sha256"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["privacy.target_epsilom=1"], "Did you mean privacy.target_epsilon?"),
        (["data.corpus=echr", "data.path={empty}/absent.zip"], "absent.zip does not exist"),
        (["data.corpus=echr", "data.path={empty}"], "holds no echr records"),
        (["attacks.extraction.samples=1000000000"], "attacks.extraction.samples: Input should be less"),
        (["attacks.extraction.samples=9000000", "attacks.extraction.tokens=500"], "above the limit"),
        (["train.batch_size=5000"], "train.batch_size is 5,000"),
        (["privacy.batch_size=5000"], "privacy.batch_size is 5,000"),
        (["model.name={empty}"], "Cannot load the model"),
    ],
)
def test_bad_input_gets_one_message_and_damages_nothing(
    leakgauge, finished, copy, tmp_path, overrides, message
):
    (tmp_path / "empty").mkdir()
    before = contents(copy)
    overrides = [override.format(empty=tmp_path / "empty") for override in overrides]
    assert_refused(leakgauge("finetune", finished.config, f"output={copy}", *overrides), message)
    assert contents(copy) == before


def test_eval_before_finetune(leakgauge, tmp_path):
    assert_refused(leakgauge("eval", "smoke", f"output={tmp_path / 'run'}"), "leakgauge finetune")
    assert not (tmp_path / "run").exists()


def test_a_second_process_on_the_same_folder(finished, copy):
    with RunFolder(copy).locked():
        (copy / "private/scratch/in-progress").write_text("the first process's")
        before = contents(copy)
        second = subprocess.run([*COMMAND, "report", copy], capture_output=True, text=True)
        assert_refused((second.returncode, second.stdout, second.stderr), "Another leakgauge process")
        assert contents(copy) == before


def test_budget_goes_both_ways(leakgauge):
    sizes = "budget", "--records", 2000, "--batch-size", 64, "--epochs", 4
    budget = json.loads(leakgauge(*sizes, "--epsilon", 8, "--json")[1])
    expected = {
        "epsilon": 8,
        "delta": 1 / 2000,
        "noise_multiplier": 0.5419,
        "steps": 125,
        "sample_rate": 0.032,
    }
    assert {key: budget[key] for key in expected} == pytest.approx(expected, rel=0.002)
    assert (
        json.loads(leakgauge(*sizes, "--noise-multiplier", budget["noise_multiplier"], "--json")[1]) == budget
    )
    assert_refused(leakgauge(*sizes), "exactly one")
    assert_refused(leakgauge(*sizes, "--epsilon", 0), "must be between")
