"""Names that their surroundings give away, where a tagger trained on news sees too little context."""

from collections.abc import Iterator

import regex

from leakgauge.data.records import PERSON, Span
from leakgauge.scrubbing.english import OPENERS, TITLES, WORD
from leakgauge.scrubbing.lexicon import Lexicon

PARTICLES = r"(?:van|von|de[lnr]?|della|d[aiou]s?|l[ae]|te[nr]|bin|ibn|[ae]l|af|zu)"

_INITIAL = r"\p{Lu}(?:\p{Ll}?\.|(?![\p{L}'’]))"
_CAPITALISED = r"(?:\p{Ll}{1,2}['’-])?\p{Lu}[\p{L}\p{M}]*+(?:(?:-|['’](?!s\b))\p{L}[\p{L}\p{M}]*+)*+"
# The full stop of an initial may end a sentence too.
_PART = rf"(?!(?<=\p{{Lu}}\. +){OPENERS})(?:{_INITIAL}-?|{_CAPITALISED})"
_NAME = rf"{_PART}(?:(?:[ \xa0]{{1,2}}|(?<=[.-]))(?:{PARTICLES} ){{0,2}}{_PART}){{0,5}}"
_ANY_NAME = r"\p{L}[\p{L}\p{M}'’.-]{0,30}+(?: {1,2}\p{L}[\p{L}\p{M}'’.-]{0,30}+){0,2}"
_MORE_NAMES = rf"(?:(?:,| and| &|/) ?{_NAME}){{0,5}}"
_FIELD = r"(?i:from|to|cc|bcc|sent by|name|patient|client|author|contact)"
_LINE_START, _LINE_END = r"(?<![^\n])[ \t>]*+", r"[ \t\r]*+(?![^\n])"
_GREETING = r"(?i:hi|hello|hey|dear|hiya|greetings|attn|good (?:morning|afternoon|evening))"
_CLOSING = (
    r"(?i:thanks|thank you|thx|regards|rgds|sincerely|faithfully|truly|cheers|best|wishes|love|yours"
    r"|take care|signed|thanks again)"
)

_TITLED = regex.compile(
    rf"\b{TITLES}\b\.?\s{{1,2}}(?:{TITLES}\b\.? ){{0,4}}+(?P<name>(?:{PARTICLES} ){{0,2}}{_NAME})"
)
_WITH_INITIALS = regex.compile(
    r"(?<![\w.])(?=\p{Lu}\.-? ?\p{Lu}\.|(?<=\p{Ll},? )\p{Lu}\.)(?!U\.[SK]\.)"
    r"(?P<name>(?:\p{Lu}\.-? ?){1,4}(?<! ))"
)
# Every word of these that could be a name is one, whatever its case.
_LIKELY = [
    regex.compile(pattern)
    for pattern in (
        rf"\b{_GREETING}[ ,:]{{1,3}}(?P<name>{_NAME}{_MORE_NAMES}|\p{{L}}+(?=[,:!]|{_LINE_END}))",
        rf"\b{_CLOSING}[,.!]*+[\s>-]{{1,20}}(?P<name>{_ANY_NAME})[.!]?{_LINE_END}",
        rf"{_LINE_START}(?:[-~]{{1,2}} ?)?(?P<name>{_ANY_NAME})[ ,:;-]*+\s*+\Z",
        rf"\A\s*+(?P<name>{_ANY_NAME}{_MORE_NAMES}) ?(?:[,:;]|--?|{_LINE_END})",
        rf"{_LINE_START}{_FIELD}:[ \t]*+(?P<name>[^\n]{{1,2000}})",
        rf"\b(?P<name>{_NAME})(?= ?(?:/\w[\w ]{{0,30}}){{0,4}}@\p{{L}}|['\"]* <[^\s>]{{1,80}}@)",
    )
]
# In these, only a word that is seldom anything else.
_POSSIBLE = [
    regex.compile(pattern)
    for pattern in (
        rf"{_LINE_START}(?:[-~]{{1,2}} ?)?(?P<name>{_ANY_NAME})[ ,:;-]*+{_LINE_END}",
        rf"{_LINE_START}(?P<name>{_CAPITALISED}) ?(?:,|--?\s)",
        rf"(?<=[.!?] {{1,3}})(?P<name>{_CAPITALISED})\s*+\Z",
    )
]
_NOT_A_NAME = regex.compile(
    rf"(?i){TITLES}|{_GREETING}|{_CLOSING}|madam|fyi|ok|okay|re|fw|fwd|ps|cc|bcc|(?-i:{OPENERS})"
)
_REST_OF_NAME = regex.compile(
    rf"(?:[ \xa0]|(?<=\.))(?:{PARTICLES} ){{0,2}}(?P<part>{_PART})|(?P<part>(?:-\p{{L}}+)+)"
)
_START_OF_NAME = regex.compile(
    rf"(?r)(?<![\w.])(?P<part>\p{{Lu}}\.|{_CAPITALISED})(?: {PARTICLES}){{0,2}}[ \xa0-]?"
)


def has_titled_name(text: str) -> bool:
    """A quick test, for finding records that hold a name among very many."""
    return any(regex.search(r"\p{Lu}\p{Ll}{2}", match["name"]) for match in _TITLED.finditer(text))


def find_names(recased: str, lexicon: Lexicon) -> Iterator[Span]:
    for pattern in (_TITLED, _WITH_INITIALS):
        yield from (
            Span(match.start("name"), match.end("name"), PERSON) for match in pattern.finditer(recased)
        )
    for patterns, is_other in ((_LIKELY, lexicon.is_ordinary), (_POSSIBLE, lexicon.is_word)):
        for pattern in patterns:
            for match in pattern.finditer(recased):
                for word in WORD.finditer(recased, *match.span("name")):
                    if not (is_other(word[0]) or _NOT_A_NAME.fullmatch(word[0])):
                        yield Span(word.start(), word.end(), PERSON)


def whole_name(recased: str, span: Span, lexicon: Lexicon) -> Span:
    """Grow a part of a name over the initials and the unusual words that stand next to it."""

    def belongs(match: regex.Match | None) -> bool:
        if not match or _NOT_A_NAME.fullmatch(part := match["part"]):
            return False
        return bool(regex.fullmatch(r"\p{Lu}\.|-.*", part)) or not lexicon.is_word(part)

    start, end = span.start, span.end
    for _ in range(4):
        if belongs(before := _START_OF_NAME.match(recased, max(start - 60, 0), start)):
            start = before.start()
        if belongs(after := _REST_OF_NAME.match(recased, end)):
            end = after.end()
    return Span(start, end, span.label)
