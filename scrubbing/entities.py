"""Tidying what a tagger found: where an entity ends, and whether it can point to anyone."""

import regex

from leakgauge.data.records import Span
from leakgauge.scrubbing.english import OPENERS, WORD
from leakgauge.scrubbing.lexicon import Lexicon

_CORE = regex.compile(r"(?s)(?:\W|(?:the|of|and)\b)*+(?P<core>.*(?:\b\p{Lu}\.|\w))")
_NEXT_SENTENCE = regex.compile(rf"(?<=\b\p{{Lu}}\.) +{OPENERS}$")
_LAW = regex.compile(r"\b(?:Act|Code|Convention|Constitution|Treaty|Protocol|Rules|Regulations?|Directive)\b")
_AUTHORITY = regex.compile(
    r"\b(?:Court|Tribunal|Chamber|Section|Government|Parliament|Ministry|Department|Directorate|Office|Commission"
    r"|Committee|Council|Board|Authority|Agency|Prosecutor|Police)s?\b"
)
_STATE = regex.compile(r"\w+ Government\b(?! \p{Lu})")
_HOUSE_NUMBER = regex.compile(r",? \d{1,4}\p{L}?\b(?![ .,:/]?\d)")


def tidied(text: str, span: Span, lexicon: Lexicon) -> Span | None:
    """Without the quotes and articles around it. A place takes in its house number."""
    if not (match := _CORE.match(text, span.start, span.end)):
        return None
    start, end = match.span("core")
    if overrun := _NEXT_SENTENCE.search(text, start, end):
        end = overrun.start()
    if regex.fullmatch(OPENERS, match["core"]) or _is_impersonal(text, Span(start, end, span.label), lexicon):
        return None
    if span.label == "LOCATION" and (number := _HOUSE_NUMBER.match(text, end)):
        end = number.end()
    return Span(start, end, span.label)


def _is_impersonal(text: str, span: Span, lexicon: Lexicon) -> bool:
    """A law, a government, or an authority with no place in its name: "the Supreme Court" is nobody."""
    if span.label not in ("ORGANIZATION", "MISC", "LOCATION"):
        return False
    name = text[span.start : span.end]
    if _LAW.search(name) or _STATE.match(text, span.start, span.end + 14):
        return True
    if not all(map(lexicon.is_word, WORD.findall(name))):
        return False
    after_article = text[max(span.start - 6, 0) : span.start].lower().rstrip('“" ').endswith("the")
    return bool(_AUTHORITY.search(name) or (after_article and WORD.fullmatch(name)))
