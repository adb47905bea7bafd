"""Text that already holds a model's chat template, read back as the chat that it was."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain, cycle
from typing import Any

from leakgauge.data import chats
from leakgauge.data.chats import ASSISTANT, SYSTEM, USER
from leakgauge.data.records import Record, Span
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.models.alignment import Copied
from leakgauge.pipeline.models.templates import ChatTemplate


class Recogniser:
    """A text counts only if its chat renders back to it, apart from start and end tokens."""

    def __init__(self, template: ChatTemplate) -> None:
        self.template, tokenizer = template, template.tokenizer
        self._start = re.compile(rf"\A\s*(?:{re.escape(tokenizer.bos_token or ' ')}\s*)*")
        self._end = re.compile(rf"(?:{re.escape(tokenizer.eos_token)}\s*)+\Z")
        opening, ask, answer, _, closing = template.exchanges
        self._closing, self._joints = self._end.sub("", closing.rstrip()), [(USER, ask), (ASSISTANT, answer)]
        self._openings = {self._start.sub("", opening): list[tuple[str, str]]()}
        with suppress(LeakgaugeError, ValueError):  # the template takes no system turn
            opening, joint, _, _ = template.around(SYSTEM, USER, ASSISTANT)
            self._openings.setdefault(self._start.sub("", opening), [(SYSTEM, joint)])

    def __call__(self, record: Record) -> Record:
        """As a chat, or else as it is."""
        bare = "" if chats.is_chat(record.text) else self._bare(record.text)
        for opening, first in self._openings.items():
            if bare.startswith(opening) and self._joints[0][1].rstrip() in bare:
                chat, copied = self._turns(bare.removesuffix(self._closing), len(opening), first)
                if self._renders_as(chat, bare):
                    spans = record.spans and _moved(record.spans, copied, record.text.index(bare))
                    return replace(record, text=chat, spans=spans)
        return record

    def _turns(self, text: str, at: int, first: list[tuple[str, str]]) -> tuple[str, list[Copied]]:
        chat, copied = "", []
        for role, joint in chain(first, cycle(self._joints)):
            end = found if joint and (found := text.find(joint, at)) >= 0 else len(text)
            copied.append(Copied(at, len(chat) + 1, end - at))
            chat, at = chat + role + text[at:end], end + len(joint)
            if end == len(text):
                break
        return chat, copied

    def _renders_as(self, chat: str, bare: str) -> bool:
        with suppress(LeakgaugeError):
            return (
                chat == self.template.disguised(chat) and self._bare(self.template.whole(chat).text) == bare
            )
        return False

    def _bare(self, text: str) -> str:
        return self._end.sub("", self._start.sub("", text).rstrip())


def recogniser_for(tokenizer: Any) -> Recogniser | None:
    """None without a template that shows four plain turns. Plain text must not fail for want of one."""
    with suppress(LeakgaugeError, ValueError):
        if tokenizer.chat_template and tokenizer.eos_token:
            return Recogniser(ChatTemplate.of(tokenizer))
    return None


def _moved(spans: tuple[Span, ...], copied: list[Copied], shift: int) -> tuple[Span, ...]:
    return tuple(
        Span(source + max(s.start - shift - at, 0), source + min(s.end - shift - at, length), s.label)
        for s in spans
        for at, source, length in copied
        if s.start - shift < at + length and s.end - shift > at
    )
