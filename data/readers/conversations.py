"""Chats in the layouts that trainers take: OpenAI's messages, ShareGPT, prompt and completion, and Alpaca.

One walk over a row serves both reading it and writing it back with other text.
"""

import ast
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from leakgauge.data import chats
from leakgauge.data.chats import ASSISTANT, NUMBER, PARAGRAPH, PART, STRING, SYNTAX, SYSTEM, TOOL, TOOLS, USER
from leakgauge.data.readers.headers import Layout, fold, is_blank
from leakgauge.errors import LeakgaugeError

LAYOUTS: list[Layout] = [
    ("messages",),
    ("conversations",),
    ("conversation",),
    ("prompt", "completion"),
    ("instruction", "output"),
    ("prompt", "response"),
    ("instruction", "response"),
]
# Columns that add to a request, after a blank line.
INPUTS = ("input", "context")

_ROLES = {name: marker for marker, name in chats.ROLES.items()} | {
    **dict.fromkeys(("human", "customer", "client"), USER),
    **dict.fromkeys(("gpt", "chatgpt", "model", "bot", "ai", "agent", "function_call"), ASSISTANT),
    **dict.fromkeys(("function", "observation", "function_response", "ipython"), TOOL),
}
# Their values say what kind of thing follows, and templates go by them.
_STRUCTURAL = ("type", "tool_call_id", "required")

Visit = Callable[[str, str], str]
"""It gets each field's marker and text, in order, and returns the text to put in its place."""


def holds_turns(cell: Any) -> bool:
    turns = _decoded(cell)
    first = turns[0] if isinstance(turns, list) and turns else None
    return isinstance(first, dict) and not {"role", "from"}.isdisjoint(map(fold, first))


def read_chat(cells: dict[str, Any], layout: Layout, place: str) -> str:
    """Empty if no turn has any text."""
    found: list[tuple[str, str]] = []

    def note(marker: str, text: str) -> str:
        found.append((marker, chats.as_content(text)))
        return text

    _Walk(note, place).row(cells, layout)
    is_empty = all(marker == SYNTAX or not text.strip() for marker, text in found)
    return "" if is_empty else "".join(marker + text for marker, text in found)


def with_chat(cells: dict[str, Any], layout: Layout, place: str, chat: str) -> dict[str, Any]:
    """The chat's columns in their own shape, with the fields of `chat`: what `read_chat` gave, edited.

    What was never read, such as an image, is emptied.
    """
    edited = iter(chats.fields(chat))
    return _Walk(lambda _, __: next(edited).text, place).row(cells, layout)


@dataclass(frozen=True)
class _Walk:
    visit: Visit
    place: str

    def row(self, cells: dict[str, Any], layout: Layout) -> dict[str, Any]:
        columns, edited = {fold(column): column for column in cells}, {}

        def edit(name: str, walk: Callable[..., Any], *arguments: str, needed: bool = False) -> None:
            if (column := columns.get(name)) and (needed or not is_blank(cells[column])):
                edited[column] = walk(cells[column], *arguments)

        if _are_tools(_decoded(cells.get(columns.get("tools", "")))):
            edit("tools", _through_json(self._tools))
        edit("system", self._content, SYSTEM)
        if len(layout) == 1:
            edit(fold(layout[0]), _through_json(self._turns))
            return edited
        edit("history", _through_json(self._history))
        edit(layout[0], self._side, USER, needed=True)
        for name in INPUTS:
            edit(name, self._content, PARAGRAPH)
        edit(layout[1], self._side, ASSISTANT, needed=True)
        return edited

    def _side(self, cell: Any, role: str) -> Any:
        """A prompt or a completion is text, or turns of its own."""
        return _through_json(self._turns)(cell) if holds_turns(cell) else self._content(cell, role)

    def _history(self, pairs: Any) -> Any:
        if not (isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs)):
            raise LeakgaugeError(f"{self.place}: history must be a list of [request, reply] pairs.")
        return [list(map(self._content, pair, (USER, ASSISTANT))) for pair in pairs]

    def _turns(self, turns: Any) -> Any:
        if not (isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)):
            raise LeakgaugeError(
                f'{self.place}: a chat must be a list of {{"role": ..., "content": ...}}. If the column '
                "holds plain text, name it with data.text_column."
            )
        return [self._turn(turn, number) for number, turn in enumerate(turns, 1)]

    def _turn(self, turn: dict[str, Any], number: int) -> dict[str, Any]:
        keys = {fold(key): key for key, value in turn.items() if value is not None}
        role, content = (_first(keys, names) for names in (("role", "from"), ("content", "value", "text")))
        if not (role and (marker := _ROLES.get(fold(turn[role])))):  # the role itself may be somebody's name
            raise LeakgaugeError(
                f"{self.place}, turn {number}: the role must be one of {', '.join(chats.ROLES.values())}."
            )
        edited = {content: self._content(turn.get(content), marker)}
        others = {key: turn[key] for key in keys.values() if key not in (role, content)}
        edited |= self._json(others) if others else {}
        return {key: edited.get(key, value) for key, value in turn.items()}

    def _content(self, content: Any, marker: str) -> Any:
        """A list of parts has its texts read. Images and the like are passed over."""
        if isinstance(content, list):
            self.visit(marker, "")
            return [self._part(part) for part in content]
        if isinstance(content, dict):
            return _decoded(self._content(json.dumps(content, ensure_ascii=False), marker))
        text = "" if content is None or content != content else str(content)  # NaN is an empty cell
        return content if (edited := self.visit(marker, text)) == text else edited

    def _part(self, part: Any) -> Any:
        if not isinstance(part, dict):
            return self._content(part, PART)
        if part.get("type") in ("text", "input_text", "output_text", None) and "text" in part:
            return _emptied(part) | {"text": self._content(part["text"], PART)}
        if any(kind in str(part.get("type")) for kind in ("image", "audio", "video", "file")):
            return _emptied(part)
        return self._content(part, PARAGRAPH)

    def _tools(self, tools: Any) -> Any:
        self.visit(TOOLS, "")
        return self._json({"tools": tools})["tools"]

    def _json(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        if path[-1:] == ("arguments",) and isinstance(value, str) and isinstance(_decoded(value), dict):
            return _through_json(self._json)(value, path)  # OpenAI keeps a call's arguments as a string
        if isinstance(value, dict | list):
            opening, closing = "{}" if isinstance(value, dict) else "[]"
            self.visit(SYNTAX, opening)
            edited: dict[Any, Any] = {}
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                named = isinstance(value, dict)
                self.visit(
                    SYNTAX, "," * bool(edited) + f"{json.dumps(str(key), ensure_ascii=False)}:" * named
                )
                edited[key] = self._json(item, (*path, str(key)) if named else path)
            self.visit(SYNTAX, closing)
            return edited if isinstance(value, dict) else list(edited.values())
        if value is None or isinstance(value, bool) or _is_structural(path):
            self.visit(SYNTAX, json.dumps(value, default=str))
            return value
        return self._content(value, NUMBER if isinstance(value, int | float) else STRING)


def _are_tools(tools: Any) -> bool:
    return isinstance(tools, list) and bool(tools) and all(isinstance(tool, dict) for tool in tools)


def _emptied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key == "type" else _emptied(item) for key, item in value.items()}
    return [] if isinstance(value, list) else type(value)() if isinstance(value, str | bytes) else value


def _is_structural(path: tuple[str, ...]) -> bool:
    is_a_calls_own = path[-2:] in (
        ("function", "name"),
        ("function_call", "name"),
        ("tool_calls", "id"),
        ("tools", "name"),
    )
    return "arguments" not in path and (is_a_calls_own or path[-1] in _STRUCTURAL)


def _first(keys: dict[str, str], names: Iterable[str]) -> str:
    return next((keys[name] for name in names if name in keys), "")


def _through_json(walk: Callable[..., Any]) -> Callable[..., Any]:
    """A table's cell holds a list as JSON. It is written back as JSON if anything in it changes."""

    def walked(cell: Any, *arguments: Any) -> Any:
        if (edited := walk(value := _decoded(cell), *arguments)) == value:
            return cell
        return json.dumps(edited, ensure_ascii=False) if isinstance(cell, str) else edited

    return walked


def _decoded(cell: Any) -> Any:
    """pandas writes a list into a CSV file as Python spells it."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        for decode in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return decode(cell.strip())
    return cell
