import gc
import itertools
import json
import sys

import pytest
import transformers
from hypothesis import settings

import launches
from leakgauge import cli
from leakgauge.configs import schema
from leakgauge.data import demo
from leakgauge.pipeline.privacy.mechanism import Mechanism
from support import RECORDS, CapitalsDetector, SecondCapitalsDetector, tiny_network

gc.set_threshold(cli.ALLOCATIONS_A_COLLECTION)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def ledger_home(tmp_path_factory):
    """No test writes to the user's own ledger or cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("LEAKGAUGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def empty_ledger(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def tokenizer():
    """GPT-2's kind of tokenizer, with a small vocabulary."""
    texts = [record.text for record in demo.generate(300, seed=99)]
    return transformers.GPT2Tokenizer().train_new_from_iterator(texts, 700, show_progress=False)


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory, tokenizer):
    """A YAML file for the whole pipeline on tiny models."""
    home = tmp_path_factory.mktemp("tiny")
    tiny_network(vocabulary=len(tokenizer), width=32, context=128).save_pretrained(home / "model")
    tokenizer.save_pretrained(home / "model")
    words = transformers.AutoTokenizer.from_pretrained(schema.DetectorSettings().vocabulary)
    shape = transformers.BertConfig(
        vocab_size=len(words), hidden_size=12, num_hidden_layers=1, intermediate_size=12
    )
    for part in (words, transformers.BertForMaskedLM(shape)):
        part.save_pretrained(home / "filler")
    settings = {
        "extends": "smoke",
        "model": {"name": str(home / "model"), "random": None},
        "data": {"demo_records": RECORDS},
        "train": {"epochs": 25, "learning_rate": 0.01, "batch_size": 8},
        "privacy": {"epochs": 2, "batch_size": 8},
        "attacks": {
            "mask_filler": str(home / "filler"),
            "extraction": {"samples": 6, "baseline_samples": 8},
            "reconstruction": {"targets": 3, "samples": 2},
        },
    }
    (home / "tiny.yaml").write_text(json.dumps(settings))
    return home / "tiny.yaml"


@pytest.fixture
def quick_detector(monkeypatch):
    """And no plots, which would take as long as the rest of a tiny report."""
    monkeypatch.setattr("leakgauge.eval.report.plots.figures", lambda _: {})
    monkeypatch.setattr("leakgauge.pipeline.run.Detector", CapitalsDetector)
    monkeypatch.setattr("leakgauge.pipeline.run.SecondDetector", SecondCapitalsDetector)


@pytest.fixture
def seeded_noise(monkeypatch):
    """For tests that need a DP model to pass. With secret noise, up to one in twenty raises a false alarm."""
    seeds, start = itertools.count(), Mechanism.__init__
    monkeypatch.setattr(Mechanism, "__init__", lambda self, plan, _=None: start(self, plan, next(seeds)))


@pytest.fixture
def leakgauge(monkeypatch, capfd):
    """Run the command line in this process, and return its exit code, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["leakgauge", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def as_on_a_gpu():
    with launches.gpu_branches():
        yield


@pytest.fixture(params=["cpu", "gpu"], ids="the {}'s way".format)
def either_way(request):
    if request.param == "gpu":
        request.getfixturevalue("as_on_a_gpu")
