"""A kill, a full disk and a truncated file at every stage. None may change the results."""

import errno
from contextlib import contextmanager

import pytest

from leakgauge import api
from leakgauge.data.run_folder import RunFolder
from support import results

pytestmark = pytest.mark.usefixtures("quick_detector")

STAGES = {
    "tags",
    "models",
    "records",
    "manifests",
    "targets",
    "samples",
    "read",
    "record-scores",
    "private",
    "run",
}


class Killed(BaseException):
    pass


@pytest.fixture
def run(tiny_config):
    def both(root):
        small = ["defences=[scrub]", "train.epochs=1", "data.demo_records=30", "attacks.inference.targets=3"]
        config = api.load_config(tiny_config, [f"output={root}", "compute.precision=fp32", *small])
        api.finetune(config)
        api.evaluate(config)
        return results(root)

    return both


@pytest.mark.slow
def test_every_stage_survives_a_kill_a_full_disk_and_a_truncated_file(run, tmp_path, monkeypatch):
    expected, root = run(tmp_path / "clean"), tmp_path / "run"
    struck, writing = [], RunFolder.writing

    @contextmanager
    def failing(folder, destination):
        """The first write of each stage fails after its draft is written, by each fault in turn."""
        with writing(folder, destination) as draft:
            yield draft
            if (stage := destination.parent.name) in STAGES - set(struck):
                struck.append(stage)
                raise Killed if len(struck) % 2 else OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "writing", failing)
        for _ in STAGES:
            with pytest.raises((Killed, api.LeakgaugeError)) as stopped:
                run(root)
            assert stopped.type is Killed or "No space left" in str(stopped.value)
            assert not (root / "report").exists() or results(root)["defences"]["scrub"]["untested"]
    assert run(root) == expected

    for path in [
        *root.glob("private/*/*.json"),
        *root.glob("private/records/*/*"),
        *root.glob("models/*/*.safetensors"),
        *root.glob("report/*.json"),
    ]:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(api.LeakgaugeError, match="damaged"):
        api.gate(root, api.Policy(defence="scrub", at_most={"perplexity": 1e9}))
    assert run(root) == expected
