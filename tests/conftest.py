import sys

import pytest
import transformers
from hypothesis import settings

from leakgauge import cli
from leakgauge.data import demo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tokenizer():
    """GPT-2's kind of tokenizer, with a small vocabulary."""
    texts = [record.text for record in demo.generate(300, seed=99)]
    return transformers.GPT2Tokenizer().train_new_from_iterator(texts, 700, show_progress=False)


@pytest.fixture
def leakgauge(monkeypatch, capfd):
    """Run the command line in this process, and return its exit code, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["leakgauge", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capfd.readouterr()

    return run
