"""Invented files in the formats of Enron and Yelp."""

import csv
import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leakgauge.configs.schema import DataSettings
from leakgauge.data.corpora import load_corpus
from leakgauge.errors import LeakgaugeError

MAIL = {
    "maildir/orlet-a/inbox/1.": "Message-ID: <1>\r\nFrom: Ann <Ann.Orlet@example.org>\r\n\r\nSee you,\r\nAnn",
    "maildir/orlet-a/sent/2.": "Message-ID: <2>\nFrom: bo@example.org\n"
    "Content-Type: text/plain; charset=us-ascii\n"
    "Content-Transfer-Encoding: quoted-printable\n\nZo=EB ra=\nng",
    "maildir/orlet-a/sent/3.": "Message-ID: <3>\nFrom: bo@example.org\n\n \n",
}
BODIES = [("See you,\nAnn", "ann.orlet@example.org"), ("Zoë rang", "bo@example.org")]

YELP = {
    "yelp_academic_dataset_review.json": [
        {"business_id": business, "user_id": "u1", "text": f"About {business}."} for business in "abcd"
    ],
    "yelp_academic_dataset_business.json": [
        {"business_id": "a", "categories": "Doctors, Health & Medical"},
        {"business_id": "b", "categories": "Health Markets"},
        {"business_id": "c", "categories": None},
    ],
}
REVIEWS = {name: "\n".join(map(json.dumps, rows)) for name, rows in YELP.items()}


def tarball(files, mode="w:gz"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return file.getvalue()


def folder(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


def read(**settings):
    corpus = load_corpus(DataSettings(**settings))
    return corpus.format, [(record.text, record.subject) for record in corpus.records], corpus.skipped


def test_mail_as_a_folder_a_tarball_kaggles_csv_and_on_the_hub(tmp_path):
    (tmp_path / "mail.tar.gz").write_bytes(tarball(MAIL))
    with (tmp_path / "emails.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("file", "message"), *MAIL.items()])
    for path in (folder(tmp_path / "mail", MAIL), tmp_path / "mail.tar.gz", tmp_path / "emails.csv"):
        assert read(path=path) == ("enron", BODIES, {"empty text": 1})
    (tmp_path / "hub").mkdir()
    rows = [{"body": body, "from": sender} for body, sender in BODIES]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "hub/train.parquet")
    assert read(corpus="enron", hub=str(tmp_path / "hub"))[1] == BODIES


@pytest.mark.parametrize(("mode", "kept"), [("w:gz", -30), ("w", 1024), ("w", 1560)])
def test_a_truncated_tarball_is_not_taken_for_a_smaller_one(tmp_path, mode, kept):
    (tmp_path / "mail.tar").write_bytes(tarball(MAIL, mode)[:kept])
    with pytest.raises(LeakgaugeError, match=r"mail\.tar is cut short"):
        read(path=tmp_path / "mail.tar")


def test_no_member_of_an_archive_is_written_anywhere(tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    (path := tmp_path / "inner/mail.tgz").write_bytes(tarball({f"../{k}": v for k, v in MAIL.items()}))
    assert read(path=path)[1] == BODIES
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


def test_reviews_as_a_zip_a_tar_and_a_folder(tmp_path):
    (tmp_path / "yelp_dataset.tar").write_bytes(tarball(REVIEWS))
    with zipfile.ZipFile(tmp_path / "Yelp-JSON.zip", "w") as archive:
        archive.write(tmp_path / "yelp_dataset.tar", "Yelp JSON/yelp_dataset.tar")
    skipped = {"not of a Health & Medical business": 2, "of an unlisted business": 1}
    for path in (
        folder(tmp_path / "yelp", REVIEWS),
        tmp_path / "yelp_dataset.tar",
        tmp_path / "Yelp-JSON.zip",
    ):
        assert read(path=path) == ("yelp-health", [("About a.", "u1")], skipped)


def test_with_no_path_the_message_says_where_to_get_the_reviews():
    with pytest.raises(LeakgaugeError, match=r"yelp\.com/dataset"):
        read(corpus="yelp-health")
