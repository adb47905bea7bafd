"""Cases of the European Court of Human Rights. A record is a paragraph; its subject is the case."""

import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO

from leakgauge.data.records import Corpus, Record
from leakgauge.errors import LeakgaugeError

HUB_REPOSITORY = "coastalcph/lex_glue"
MOST_CASE_BYTES = 50_000_000
MOST_PARAGRAPH_CHARS = 100_000

Case = tuple[str, list[str]]


def read_files(path: Path) -> Corpus:
    """The 2019 release: its zip, its folder, or any folder or case file within it."""
    if not path.exists():
        raise LeakgaugeError(f"data.path: {path} does not exist. Give the ECHR zip or its folder.")
    if path.is_dir():
        cases = _folder_cases(path)
    elif path.suffix.lower() == ".json":
        cases = iter([_parse(path.open("rb"), str(path))])
    else:
        cases = _zip_cases(path)
    return _paragraphs(cases, str(path))


def read_hub(repository: str = HUB_REPOSITORY) -> Corpus:
    """LexGLUE's copy. It has no case ids, so a case is known by its row."""
    import datasets

    try:
        parts = datasets.load_dataset(repository, "ecthr_a")
    except Exception as error:  # datasets, its HTTP client and Arrow share no narrower base class
        raise LeakgaugeError(
            f"Cannot load {repository} from the hub ({type(error).__name__}). "
            "Download the ECHR zip and set data.path."
        ) from error
    cases = ((f"{name}-{row}", case["text"]) for name in parts for row, case in enumerate(parts[name]))
    return _paragraphs(cases, repository)


def _folder_cases(folder: Path) -> Iterator[Case]:
    root = folder.resolve()
    for file in sorted(folder.rglob("*")):
        if file.is_file() and _is_case(root.name / file.relative_to(folder)):
            yield _parse(file.open("rb"), str(file))


def _zip_cases(path: Path) -> Iterator[Case]:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in sorted(archive.namelist()):
                if _is_case(PurePath(name)):
                    yield _parse(archive.open(name), f"{name} in {path}")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise LeakgaugeError(
            f"{path} is not a whole, unencrypted zip archive. Give the ECHR zip or its unpacked folder."
        ) from error


def _is_case(path: PurePath) -> bool:
    """The `_Anon` folders repeat cases with the names replaced. Dot files are an archiver's or editor's."""
    repeated = any(part.lower().endswith("_anon") for part in path.parts)
    return path.suffix.lower() == ".json" and not path.name.startswith(".") and not repeated


def _parse(file: IO[bytes], origin: str) -> Case:
    with file:
        content = file.read(MOST_CASE_BYTES + 1)
    if len(content) > MOST_CASE_BYTES:
        raise LeakgaugeError(f"{origin} is over {MOST_CASE_BYTES:,} bytes, too large for a case. Remove it.")
    try:
        case = json.loads(content)
    except json.JSONDecodeError as error:
        raise LeakgaugeError(f"{origin}, line {error.lineno}: not JSON. Mend or remove the file.") from None
    except UnicodeDecodeError:
        raise LeakgaugeError(f"{origin} is not Unicode text. Save it as UTF-8.") from None
    match {key.upper(): value for key, value in case.items()} if isinstance(case, dict) else None:
        case {"ITEMID": str(case_id), "TEXT": list(texts)} if all(isinstance(t, str | None) for t in texts):
            # A JSON escape can spell half a surrogate pair, which no tokenizer accepts.
            return case_id, [(text or "").encode(errors="replace").decode() for text in texts]
    raise LeakgaugeError(f"{origin} is not an ECHR case: it needs ITEMID, and TEXT as a list of paragraphs.")


def _paragraphs(cases: Iterable[Case], origin: str) -> Corpus:
    records = []
    skipped: Counter[str] = Counter()
    seen = set()
    for number, (case_id, paragraphs) in enumerate(cases, 1):
        if (version := (case_id, hash(tuple(paragraphs)))) in seen:
            skipped["second copy of a case"] += len(paragraphs)
            continue
        seen.add(version)
        for paragraph in map(str.strip, paragraphs):
            if len(paragraph) > MOST_PARAGRAPH_CHARS:
                raise LeakgaugeError(
                    f"{origin}: case number {number} has a paragraph of over "
                    f"{MOST_PARAGRAPH_CHARS:,} characters. Split it."
                )
            if paragraph:
                records.append(Record(paragraph, case_id))
            else:
                skipped["empty"] += 1
    if not records:
        raise LeakgaugeError(
            f"{origin} holds no ECHR paragraphs. Give the zip or a folder of case files (not an _Anon one)."
        )
    # Sorted, so that the zip and its folder give the same split however their files are arranged.
    return Corpus(sorted(records, key=lambda record: record.subject), skipped)
