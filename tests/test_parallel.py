import os
from concurrent.futures.process import BrokenProcessPool

import pytest
import torch

from leakgauge.configs import schema
from leakgauge.data import demo
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import parallel
from leakgauge.scrubbing.detector import Detector
from support import CPU

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def on_two_cores(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(parallel, "MIN_ITEMS_A_PROCESS", parallel.CHUNKS_A_PROCESS)


@pytest.mark.usefixtures("on_two_cores")
def test_other_processes_do_the_work_in_order_and_a_dead_one_is_an_error():
    found = parallel.map_range(lambda at: (at, os.getpid()), 50)
    assert [at for at, _ in found] == list(range(50))
    assert os.getpid() not in {process for _, process in found}
    with pytest.raises(BrokenProcessPool):
        parallel.map_range(lambda at: at == 30 and os._exit(0), 50)


def test_the_rules_find_the_same_on_two_cores_and_still_fail_closed(request, monkeypatch):
    detector, texts = Detector(schema.DetectorSettings(), CPU), [r.text for r in demo.generate(20, 0)]
    expected = detector.find_all(texts)
    request.getfixturevalue("on_two_cores")
    assert detector.find_all(texts) == expected
    monkeypatch.setattr(detector.recognisers, "find", lambda text: [] if text != texts[13] else 1 / 0)
    with pytest.raises(LeakgaugeError, match="ZeroDivisionError"):
        detector.find_all(texts)
