import json

import pytest

from leakgauge import api
from leakgauge.data.prepared import Parts, Prepared
from leakgauge.data.records import PERSON, Span
from leakgauge.pipeline.run import open_run
from leakgauge.pipeline.tagging import with_targets
from support import SecondCapitalsDetector

NAMES = {
    "Mr Orlet’s": "Orlet",
    "Judge A. Kemp": "A. Kemp",
    "mrs. o'dale": "o'dale",
    "Drew": "Drew",
    "Lord": "Lord",
}


@pytest.mark.usefixtures("quick_detector")
@pytest.mark.parametrize("labelled", [True, False], ids=["by labels", "by the second detector"])
def test_the_attacks_aim_at_a_name_without_its_title(labelled, tiny_config, tmp_path, monkeypatch):
    def spans(text):
        return [Span(4, len(text) - 4, PERSON)]

    monkeypatch.setattr(SecondCapitalsDetector, "find_all", lambda _, texts: list(map(spans, texts)))
    texts = [f"see {name} now" for name in NAMES]
    rows = ({"text": text} | ({"spans": list(map(vars, spans(text)))} if labelled else {}) for text in texts)
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = api.load_config(
        tiny_config, [f"data.path={tmp_path / 'in.jsonl'}", f"output={tmp_path / 'run'}"]
    )
    with open_run(config) as run:
        whole = Prepared(run.corpus.records, Parts()).whole(None)
        data = with_targets(run, whole, run.base_lm(config.model).encoder.template)
    found = {record.text[span.start : span.end] for record in data.split.train for span in record.spans}
    assert found == set(NAMES.values())
