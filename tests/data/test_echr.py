import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leakgauge.configs.schema import DataSettings
from leakgauge.data.corpora import load_corpus
from leakgauge.errors import LeakgaugeError

CASES = {
    "EN_train/001-1.json": {
        "ITEMID": "001-1",
        "TEXT": ["5. Mr Ottó Varnhelm was born.", " ", "He appealed."],
    },
    "EN_dev/001-2.json": {"ITEMID": "001-2", "TEXT": ["Ms Quillon objected."]},
    "EN_dev_Anon/001-2.json": {"ITEMID": "001-2", "TEXT": ["Ms PERSON objected."]},
}
EXPECTED = [
    ("5. Mr Ottó Varnhelm was born.", "001-1"),
    ("He appealed.", "001-1"),
    ("Ms Quillon objected.", "001-2"),
]


@pytest.fixture
def folder(tmp_path):
    for name, case in CASES.items():
        path = tmp_path / "ECHR_Dataset" / name
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(case))
    return tmp_path / "ECHR_Dataset"


def zipped(folder):
    return Path(shutil.make_archive(str(folder), "zip", folder.parent, folder.name))


def load(path):
    return load_corpus(DataSettings(corpus="echr", path=path))


def read(path):
    return sorted((record.text, record.subject) for record in load(path).records)


def test_the_zip_its_folder_and_its_parts_agree(folder):
    assert read(folder) == read(zipped(folder)) == EXPECTED
    assert read(folder / "EN_dev") == read(folder / "EN_dev" / "001-2.json") == EXPECTED[2:]
    assert load(folder).skipped == {"empty text": 1, "anonymised copy of a case": 1}
    assert load_corpus(DataSettings(path=zipped(folder))).format == "echr"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_resaved_case_reads_the_same(folder, encoding):
    case = {key.lower(): value for key, value in CASES["EN_train/001-1.json"].items()}
    (folder / "EN_train/001-1.json").write_text(json.dumps(case, ensure_ascii=False, indent=1), encoding)
    assert read(folder) == EXPECTED


def test_an_archivers_litter_and_a_copied_file_add_no_records(folder):
    (folder / "EN_dev" / "._001-2.json").write_bytes(b"\0\5\x16\7")
    shutil.copy(folder / "EN_dev/001-2.json", folder / "EN_dev/001-2 (copy).json")
    assert read(zipped(folder)) == EXPECTED
    assert load(folder).skipped["second copy of a case"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"ITEMID": "x",\n "TEXT": ["Varnhelm', "bad.json, line 2"),
        (b'{"ITEMID": "x", "TEXT": "Varnhelm"}', "bad.json is not an ECHR case"),
        (b'{"ITEMID": "x", "TEXT": ["Varnhelm \xe9"]}', "bad.json is not Unicode"),
        (json.dumps({"ITEMID": "x", "TEXT": ["Varnhelm " * 1_200_000]}).encode(), "10,000,000 characters"),
    ],
    ids=["truncated", "wrong shape", "wrong encoding", "too long"],
)
def test_a_broken_case_is_named_and_not_quoted(folder, content, message):
    (folder / "bad.json").write_bytes(content)
    with pytest.raises(LeakgaugeError, match=message) as error:
        read(folder)
    assert "Varnhelm" not in str(error.value)


def test_a_truncated_zip_and_an_anonymised_part_are_refused(folder):
    archive = zipped(folder)
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(LeakgaugeError, match="cut short"):
        read(archive)
    with pytest.raises(LeakgaugeError, match="no echr records"):
        read(folder / "EN_dev_Anon")


def test_the_hubs_layout(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    repository = tmp_path / "lex_glue"
    (repository / "ecthr_a").mkdir(parents=True)
    (repository / "README.md").write_text("---\nconfigs:\n- config_name: ecthr_a\n  data_dir: ecthr_a\n---\n")
    for part, cases in {"train": [["One.", "Two."], ["Three."]], "test": [["Four."]]}.items():
        pq.write_table(pa.table({"text": cases}), repository / "ecthr_a" / f"{part}-00000-of-00001.parquet")
    records = load_corpus(DataSettings(corpus="echr", hub=str(repository))).records
    assert [record.text for record in records] == ["One.", "Two.", "Three.", "Four."]
    one, two, three, four = (record.subject for record in records)
    assert one == two != three != four != one
