"""The user's own files, as people really save them."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakgauge.configs.schema import DataSettings
from leakgauge.data.corpora import load_corpus
from leakgauge.data.records import Record, Span
from leakgauge.data.store import Records
from leakgauge.errors import LeakgaugeError

ROWS = [('Zoë said "no", twice;\nthen left', "7"), ("Rang back.", "7"), ("NA", "8")]
DICTS = [{"Text": text, "SUBJECT": int(subject)} for text, subject in ROWS]


def read(path, **settings):
    return [
        (record.text, record.subject) for record in load_corpus(DataSettings(path=path, **settings)).records
    ]


@given(
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([["text", "subject"], [" TEXT", "Subject "]]),
    st.sampled_from([[], [["Text"], []], [["Notes, March; all", ""]]]),
    st.sampled_from([[], [[]], [["", ""]]]),
)
def test_a_delimited_file_reads_the_same(tmp_path_factory, delimiter, encoding, ending, header, title, gap):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows([*title, header, *gap, *ROWS, *gap])
    path = tmp_path_factory.mktemp("own") / "notes.CSV"
    path.write_bytes(file.getvalue().replace("\n", ending).encode(encoding))
    assert read(path) == ROWS


def test_every_format_reads_the_same(tmp_path):
    (tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, DICTS)))
    (tmp_path / "a.json").write_text(json.dumps(DICTS, indent=1))
    pq.write_table(pa.Table.from_pylist(DICTS), tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    sheet = book.create_sheet("notes")
    for row in (["Notes"], [], list(DICTS[0]), *(list(row.values()) for row in DICTS)):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    for kind in ("jsonl", "json", "parquet", "xlsx"):
        assert read(tmp_path / f"a.{kind}") == ROWS
        assert load_corpus(DataSettings(path=tmp_path / f"a.{kind}")).format == kind


def test_a_hub_dataset_with_columns_of_other_names(tmp_path):
    pq.write_table(pa.Table.from_pylist([{"note": t, "who": s} for t, s in ROWS]), tmp_path / "train.parquet")
    records = load_corpus(DataSettings(hub=str(tmp_path), text_column="note", subject_column="who")).records
    assert [(record.text, record.subject) for record in records] == ROWS


def test_each_text_file_of_a_folder_is_its_own_subject(tmp_path):
    for name in ("a.txt", "b.TXT", "c.pdf", ".hidden.txt"):
        (tmp_path / name).write_text(f"in {name}\r\n")
    corpus = load_corpus(DataSettings(path=tmp_path))
    assert [record.text for record in corpus.records] == ["in a.txt", "in b.TXT"]
    assert (len({r.subject for r in corpus.records}), corpus.skipped) == (2, {"not a text file": 1})


def test_a_windows_encoding_is_asked_for_and_not_guessed(tmp_path):
    (path := tmp_path / "notes.csv").write_bytes("text,subject\nfine,1\nZoë,2\n".encode("cp1252"))
    with pytest.raises(LeakgaugeError, match=r"line 3.*data\.encoding=cp1252"):
        read(path)
    assert read(path, encoding="cp1252")[1] == ("Zoë", "2")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,subject\nfine,1\nVarnhelm, Maria,2\n", "a.csv, row 3: 3 cell"),
        ("a.csv", 'text,subject\nfine,1\n"Varnhelm,2\n', "a.csv, row 3"),
        ("a.csv", "text,subject,a,b\nfine, Varnhelm,1,,\n", "a.csv, row 2: 5 cell"),
        ("a.csv", "Varnhelm,1\n", "no column called text"),
        ("a.csv", "Varnhelm,Maria\n", "no column called text"),
        ("a.csv", "id,via,body\n1,text,Varnhelm\n2,fax,fine\n", "columns are id, via, body"),
        ("a.csv.gz", "Varnhelm", "cut short or damaged"),
        ("a.csv", "text,Text\nVarnhelm,1\n", "two columns"),
        ("a.csv", "text,subject\n,Varnhelm\n", "empty text: 1"),
        ("a.jsonl", '{"text": "fine"}\n{"text": "Varnhelm', "a.jsonl, line 2"),
        ("a.jsonl", '{"text": ["Varnhelm"]}', "holds a list"),
        ("a.jsonl", '{"text": "Varnhelm", "spans": [{"start": 0, "end": 9, "label": "PER"}]}', "outside"),
        ("a.parquet", "Varnhelm", "not Parquet"),
        ("a.xlsx", "Varnhelm", "no xlsx"),
        ("a.docx", "Varnhelm", "no known kind"),
    ],
)
def test_a_broken_file_is_named_and_not_quoted(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(LeakgaugeError, match=message) as error:
        read(tmp_path / name)
    assert "Varnhelm" not in str(error.value)


def test_inspect_accounts_for_every_row(leakgauge, tmp_path):
    (tmp_path / "a.csv").write_text("text,subject\nOne.,a\none,A\n,b\n,\ntext,subject\nTwo,\n")
    facts = json.loads(leakgauge("inspect", tmp_path / "a.csv", "--json")[1])
    assert [facts[key] for key in ("format", "read", "records", "subjects")] == ["csv", 6, 3, 2]
    assert facts["skipped"] == {"empty row": 1, "empty text": 1, "repeated header": 1}
    assert facts["duplicates"]["copies"] == 1


@given(st.lists(st.integers(0, 299)))
def test_the_store_gives_back_what_it_was_given_in_any_order(rows):
    spans = [None, (), (Span(0, 1, "PERSON"),)]
    records = [Record(f"é{row}", str(row), spans[row % 3], 2**63 + row) for row in range(300)]
    assert list(Records(records).select(rows)) == [records[row] for row in rows]


def test_a_row_without_a_subject_keeps_its_place_in_the_split_wherever_it_stands(tmp_path):
    (tmp_path / "a.csv").write_text("text\nOne.\nTwo.\nOne.\n")
    (tmp_path / "b.csv").write_text("Notes\n\ntext\nTwo.\n\nOne.\nOne.\n")
    a, b = (load_corpus(DataSettings(path=tmp_path / name)) for name in ("a.csv", "b.csv"))
    assert {(r.text, r.subject) for r in a.records} == {(r.text, r.subject) for r in b.records}
    assert (len({r.subject for r in a.records}), a.subjects.rows_without) == (3, 3)


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text\nOne\nBy fax, text, or post\nTwo\n", ["One", "By fax, text, or post", "Two"]),
        ('text\nOne\n"By:\nfax, text\n"\nTwo\n', ["One", "By:\nfax, text", "Two"]),
        ("text\nOne\nTwo\nRing back; text\n", ["One", "Two", "Ring back; text"]),
        ("text,\nOne,\nTwo,\n", ["One", "Two"]),
    ],
)
def test_no_row_of_a_single_column_is_taken_for_a_header(tmp_path, content, texts):
    (tmp_path / "a.csv").write_text(content)
    assert [text for text, _ in read(tmp_path / "a.csv")] == texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "subject,text\np,One\n"),
        ("a.csv.gz", "subject,text\np,One\n"),
        ("a.JSONL.GZ", '{"text": "One", "subject": "p"}'),
        ("a.json.gz", '[{"text": "One", "subject": "p"}]'),
        ("a.mbox", "From p Mon Jan 1 00:00:00 2024\nFrom: P <p>\n\nOne\n"),
        ("a.eml", "Subject: Two\nFrom: P <p>\n\nOne\n"),
    ],
)
def test_tables_in_txt_files_gzip_and_mail(tmp_path, name, content):
    (tmp_path / name).write_bytes(
        gzip.compress(content.encode()) if "gz" in name.lower() else content.encode()
    )
    assert read(tmp_path / name) == [("One", "p")]


@pytest.mark.parametrize("name", ["0", "z.eml"])
def test_a_folder_gives_all_its_notes_and_all_its_mail_whatever_header_comes_first(tmp_path, name):
    firsts = ["", "MIME-Version: 1.0\n", "Subject: a\n b\n", "X-Status: 1\n"]
    for number, first in enumerate(firsts):
        (tmp_path / f"{number}{name}").write_text(f"{first}From: a@example.org\n\nGrüße", encoding="utf-8")
    (tmp_path / "note.txt").write_text("From: nobody\nA note")
    assert [text for text, _ in read(tmp_path, corpus="own")] == [*4 * ["Grüße"], "From: nobody\nA note"]
