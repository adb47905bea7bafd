"""What users wait for: the libraries that a command loads, and the progress that it shows."""

import os
import subprocess
import sys

import pytest

from leakgauge import api
from leakgauge.runtime import progress

LOADS = """
import sys
from leakgauge import api, cli
api.gate
try:
    cli.main()
finally:
    print([name for name in ("torch", "scipy.stats", "pyarrow", "faker") if name in sys.modules])
"""


def heavy_libraries(*arguments):
    done = subprocess.run([sys.executable, "-c", LOADS, *map(str, arguments)], capture_output=True, text=True)
    return done.returncode, done.stdout.splitlines()[-1]


@pytest.mark.usefixtures("quick_detector")
def test_the_gate_loads_no_model_unless_its_files_were_touched(tiny_config, tmp_path, capfd):
    config = api.load_config(tiny_config, [f"output={tmp_path}", "defences=[none]", "train.epochs=1"])
    api.finetune(config)
    api.evaluate(config)
    assert len(capfd.readouterr().err.partition("Choosing targets")[2].splitlines()) < 5
    outcome = api.gate(tmp_path).outcome
    assert heavy_libraries("gate", tmp_path) == (outcome, "[]")

    weights = tmp_path / "models/none/model.safetensors"
    stored, before = weights.read_bytes(), weights.stat()
    weights.write_bytes(stored)
    assert api.gate(tmp_path).outcome == outcome
    weights.write_bytes(stored[:-4] + bytes(4))
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(api.LeakgaugeError, match="has changed"):
        api.gate(tmp_path)


def test_a_wrong_path_is_reported_before_torch_is_loaded(tmp_path):
    given = f"data.path={tmp_path}", "model.name=gpt2", f"external.checkpoint={tmp_path / 'missing'}"
    assert heavy_libraries("eval", "own", *given) == (2, "[]")


def test_the_time_left_goes_by_the_parts_that_were_not_cached(monkeypatch, capfd):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.showing(progress.Meter(100, cached_within=1)) as bar:
        bar.begin("cached", 50)
        bar.begin("first", 10)
        now[0] += 20
        bar.begin("second", 40)
        for _ in progress.track(range(2), "an inner label"):
            now[0] += 40
    assert capfd.readouterr().err == "  second: 80%, 0:00:40 left\n"
