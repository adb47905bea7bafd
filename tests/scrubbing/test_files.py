"""`leakgauge scrub`, with a detector that calls any two capitalised words a person."""

import csv
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import CapitalsDetector

ROWS = [{"id": "007", "Text": "we met Ann Orlet;\nthen left"}, {"id": "008", "Text": "nobody came"}]
SCRUBBED = [ROWS[0] | {"Text": "we met [MASK];\nthen left"}, ROWS[1]]


@pytest.fixture(autouse=True)
def _detector(monkeypatch, tmp_path):
    monkeypatch.setattr("leakgauge.scrubbing.files.Detector", lambda *_: CapitalsDetector())
    monkeypatch.chdir(tmp_path)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def read_lines(path):
    return list(map(json.loads, path.read_text().splitlines()))


def test_a_table_keeps_its_separator_and_its_other_columns(leakgauge, tmp_path):
    (tmp_path / "in.csv").write_text('id;Text\n007;"we met Ann Orlet;\nthen left"\n008;nobody came\n')
    assert leakgauge("scrub", "in.csv", "out.csv", "--spans", "spans.jsonl")[0] == 0
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.DictReader(file, delimiter=";")) == SCRUBBED
    spans = [{"start": 7, "end": 16, "label": "PERSON"}]
    assert read_lines(tmp_path / "spans.jsonl") == [{"spans": spans}, {"spans": []}]


def test_parquet_and_folders(leakgauge, tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), "in.parquet")
    (tmp_path / "in/a").mkdir(parents=True)
    (tmp_path / "in/a/1.txt").write_text(ROWS[0]["Text"])
    assert leakgauge("scrub", "in.parquet", "out.parquet")[0] == leakgauge("scrub", "in", "out")[0] == 0
    assert pq.read_table("out.parquet").to_pylist() == SCRUBBED
    assert (tmp_path / "out/a/1.txt").read_text() == SCRUBBED[0]["Text"]


def test_no_cell_becomes_a_formula(leakgauge, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.active.cell(2, 1, "=1+Ann Orlet").data_type = "s"
    book.save("in.xlsx")
    (tmp_path / "in.csv").write_text("text\n=1+Ann Orlet\n- seen today\n")
    assert leakgauge("scrub", "in.xlsx", "out.xlsx")[0] == leakgauge("scrub", "in.csv", "out.csv")[0] == 0
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+[MASK]", "s")
    assert (tmp_path / "out.csv").read_text().splitlines() == ["text", "'=1+[MASK]", "- seen today"]


def test_labels_give_recall_and_precision_and_a_span_counts_only_whole(leakgauge, tmp_path):
    text = "Ann Orlet met Bo Kemp junior at Orlet Hall"
    spans = [{"start": start, "end": end, "label": "PER"} for start, end in ((0, 9), (14, 28))]
    write_lines(tmp_path / "in.jsonl", [{"text": text, "spans": spans}])
    out = leakgauge("scrub", "in.jsonl", "out.jsonl")[1]
    assert [line.split() for line in out.splitlines() if "PERSON" in line] == [
        ["PERSON", "50.0%", "2"],
        ["PERSON", "66.7%", "6"],
    ]


@pytest.mark.parametrize(
    ("last_line", "destination", "message"),
    [
        ('{"text": "cut', "out.jsonl", "line 3"),
        ("", "in.jsonl", "overwrite"),
        ("", "out.csv", "End the name"),
    ],
)
def test_a_refusal_writes_nothing(leakgauge, tmp_path, last_line, destination, message):
    write_lines(source := tmp_path / "in.jsonl", ROWS)
    source.write_text(content := source.read_text() + last_line)
    code, _, err = leakgauge("scrub", source, destination)
    assert (code, message in err) == (2, True)
    assert (list(tmp_path.iterdir()), source.read_text()) == ([source], content)


def chat_rows(name):
    call = {"id": "c", "function": {"name": "find", "arguments": json.dumps({"who": name, "n": 1})}}
    parts = [{"type": "text", "text": f"I am {name}"}, {"type": "image_url", "image_url": {"url": "a.png"}}]
    turns = [
        {"role": "user", "name": name, "content": parts},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    return [
        {"id": 1, "messages": turns},
        {"system": f"for {name}", "conversations": [{"from": "human", "value": name}]},
        {"instruction": "greet", "input": name, "output": f"hello {name}", "history": [[name, "yes"]]},
    ]


def test_a_chat_is_written_back_in_its_own_shape(leakgauge, tmp_path):
    write_lines(tmp_path / "in.jsonl", chat_rows("Ann Orlet"))
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["messages"], [json.dumps(chat_rows("Ann Orlet")[0]["messages"])]])
    assert leakgauge("scrub", "in.jsonl", "out.jsonl")[0] == leakgauge("scrub", "in.csv", "out.csv")[0] == 0
    assert read_lines(tmp_path / "out.jsonl") == chat_rows("[MASK]")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert json.loads(next(csv.DictReader(file))["messages"]) == chat_rows("[MASK]")[0]["messages"]
