"""Cases of the European Court of Human Rights. A record is a paragraph; its subject is the case."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from leakgauge.configs import schema
from leakgauge.data.readers import archives, hub
from leakgauge.data.records import Record, Skipped
from leakgauge.errors import LeakgaugeError

HUB_DATASET, HUB_CONFIG = "coastalcph/lex_glue", "ecthr_a"


def read_files(path: Path) -> Iterator[Record | Skipped]:
    """The 2019 release: its zip, its folder, or any folder or case file within it."""
    seen = set()
    for member in archives.members(path):
        if member.suffix != ".json":
            continue
        case, paragraphs = _parse(member)
        version = case, hash(tuple(paragraphs))
        if any(part.lower().endswith("_anon") for part in (path.resolve().name, *member.name.parts)):
            yield from len(paragraphs) * [Skipped("anonymised copy of a case")]
        elif version in seen:
            yield from len(paragraphs) * [Skipped("second copy of a case")]
        else:
            seen.add(version)
            yield from (Record(paragraph or "", case) for paragraph in paragraphs)


def read_hub(settings: schema.DataSettings) -> Iterator[Record]:
    """LexGLUE's copy. It has no case ids, so a case is known by its row."""
    for row in hub.rows(settings.hub or HUB_DATASET, settings.hub_config or HUB_CONFIG, settings.hub_split):
        yield from (Record(paragraph, row.place) for paragraph in row.cells["text"])


def is_case(content: bytes) -> bool:
    try:
        return "ITEMID" in _fields(content)
    except ValueError:
        return False


def is_case_file(path: Path) -> bool:
    return path.stat().st_size <= archives.MAX_FILE_BYTES and is_case(path.read_bytes())


def _fields(content: bytes) -> dict[str, Any]:
    case = json.loads(content)
    return {key.upper(): value for key, value in case.items()} if isinstance(case, dict) else {}


def _parse(member: archives.Member) -> tuple[str, list[str | None]]:
    origin = member.origin
    try:
        fields = _fields(member.read())
    except json.JSONDecodeError as error:
        raise LeakgaugeError(f"{origin}, line {error.lineno}: not JSON. Mend or remove the file.") from None
    except UnicodeDecodeError:
        raise LeakgaugeError(f"{origin} is not Unicode text. Save it as UTF-8.") from None
    match fields:
        case {"ITEMID": str(case), "TEXT": list(texts)} if all(isinstance(t, str | None) for t in texts):
            return case, texts
    raise LeakgaugeError(f"{origin} is not an ECHR case: it needs ITEMID, and TEXT as a list of paragraphs.")
