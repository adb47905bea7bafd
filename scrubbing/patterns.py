"""PII with a regular shape: general patterns, and Presidio's recognisers for what has a checksum.

Presidio's are called directly. Its engine would add a spaCy model that pip can't install.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import regex
from presidio_analyzer import predefined_recognizers as presidio

from leakgauge.data.records import Span

TIMEOUT_SECONDS = 60
# Below this lie Presidio's "very weak" patterns, such as any nine digits for a social security number.
MIN_SCORE = 0.1

_MONTH = (
    r"(?:January|February|March|April|May|June|July|August|September|October|November|December"
    r"|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b\.?)"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?i:st|nd|rd|th)?"
_DAYS = rf"{_DAY}(?:(?:,\s*|\s*[-–]\s*|,?\s+(?:and|to|or|until)\s+){_DAY}){{0,8}}"
_YEAR = r"(?:1[89]|20)\d\d"
_NUMBER_WORD = (
    r"(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|billion)"
)
_FIGURE = r"(?<![\d.,])\d++(?:[.,]\d++|[ \xa0]\d{3}\b){0,6}"
_NUMBER = (
    rf"(?:{_FIGURE}|\b(?i:{_NUMBER_WORD}))(?i:[\s-]+(?:and[\s-]+(?:a[\s-]+half\b)?)?{_NUMBER_WORD}?\b){{0,6}}"
)
_CODE = r"(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BGN|TRY|RUB|UAH|BRL|MXN|ZAR)"
_CURRENCY = (
    r"(?i:dollars?|euros?|pounds?(?:\s+sterling)?|pence|cents?|francs?|lir[ae]s?|kron(?:a|e|or|er)|crowns?"
    r"|ro?ubles?|z[lł]otys?|marks?|schillings?|pesos?|rupees?|yen|yuan|dinars?|forints?|lei|levs?)"
)
_MEASURE = (
    r"(?i:%|per\s?cent\b|(?:sq(?:uare|\.)?\s*)?(?:(?:kilo|centi)?met(?:re|er)s?|k?m|feet|ft|miles?)\b"
    r"|(?:hectares?|acres?|(?:kilo)?gram(?:me)?s?|kg|lbs?|ton(?:ne)?s?|lit(?:re|er)s?)\b)"
)
_STREET = (
    r"(?i:street|st|road|rd|avenue|ave|boulevard|blvd|lane|ln|drive|dr|way|place|pl|square|sq|court|ct|terrace"
    r"|crescent|close|gardens|highway|hwy|parkway|pkwy|plaza|circle|trail|row|walk|hill)"
)
_PROPER = r"\p{Lu}[\p{L}\p{M}'’.-]{0,30}"
_HOUSE = r"\d{1,6}\p{L}?"

# A pattern marks its group `pii` if it has one, and otherwise all that it matches.
GENERAL = {
    "EMAIL_ADDRESS": [
        r"(?<![\w.%+'&=/-])[\w.%+'&=/-]++@[\w-]++(?:[.@][\w-]++)*+",
        r"(?i)(?<![\w.-])[\w.-]++ ?[\[(]at[\])] ?[\w-]++(?:(?:\.| ?[\[(]dot[\])] ?)[\w-]++)++",
    ],
    "URL": [
        r"(?i)\b(?:[a-z]{2,8}://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)\]']",
        r"(?i)(?<![\w.@-])(?:[\w-]++\.){1,6}(?:com|org|net|edu|gov|info|biz|io|eu|uk|de|fr|local)\b(?:/[^\s<>\"]*\w)?",
    ],
    "DATE_TIME": [
        rf"\b{_DAYS}[\s-]*(?:of\s+)?(?i:{_MONTH})(?:,?[\s-]*{_YEAR}|-\d\d)?(?!\w)",
        rf"\b(?:{_MONTH}\s+{_DAYS}(?:,?\s+{_YEAR})?|(?i:{_MONTH})(?:\s+{_DAY})?,?\s+(?:of\s+)?{_YEAR})\b",
        r"\b(?:January|February|March|April|June|July|August|September|October|November|December)\b",
        r"(?<=\p{Ll} )May\b(?! \p{Lu})",
        rf"(?<![\w/.-])(?:\d\d?([./-])\d\d?\1(?:{_YEAR}|\d\d)|{_YEAR}([./-])\d\d?\2\d\d?(?:T[\d:.]+Z?)?)(?![\w/-])",
        rf"(?i)\b(?:(?:early|mid|late|spring|summer|autumn|fall|winter|end|beginning)[\s-]+(?:of\s+)?)?{_YEAR}s?\b",
        r"(?i)\b\d\d?(?:[:.]\d\d){0,2}\s?[ap]\.?m\b\.?|\b\d\d?(?::\d\d){1,2}\b",
        rf"{_NUMBER}[\s-]*(?i:(?:year|month|week|day)s?(?:[\s-]+old)?|y/?o)\b",
        r"(?i)\bage[d:]?\s+(?:of\s+)?(?P<pii>\d{1,3}|[a-z]+teen|[a-z]+ty(?:-[a-z]+)?)\b",
    ],
    "AMOUNT": [
        rf"(?:\p{{Sc}}|\b{_CODE}|\b\p{{Lu}}{{3}}(?= \d+,\d{{3}}))\s?{_FIGURE}"
        r"(?i:\s?(?:k|mm?|bn|million|billion)\b)?",
        rf"{_NUMBER}\s*(?:\p{{Sc}}|{_CODE}\b|(?:\p{{Lu}}\p{{Ll}}+\s+){{0,2}}{_CURRENCY}\b|{_MEASURE})"
        r"(?: \(\p{Lu}{3}\))?",
        r"(?<![\d.,])\d{1,3}(?:,\d{3})++(?:\.\d+)?(?: \p{Lu}{3})?\b",
    ],
    "ADDRESS": [
        rf"\b{_HOUSE},? (?:(?:{_PROPER}|\d+(?:st|nd|rd|th)) ){{1,4}}{_STREET}\b(?: [NSEW]{{1,2}}\b)?",
        rf"\b{_HOUSE} (?:\p{{L}}+ ){{1,2}}(?i:street|road|avenue|boulevard|lane|terrace|crescent)\b",
        rf"\b(?:{_HOUSE},? )?(?:[Rr]ue|Avenue|Via|Viale|Calle|Avenida|Rua|Piazza|[Uu]l\.) "
        rf"(?:\p{{Ll}}{{1,5}} ){{0,2}}{_PROPER}(?: {_PROPER}){{0,3}}(?:,? {_HOUSE}\b)?",
        rf"\b\p{{Lu}}[\p{{L}}-]{{1,30}}"
        rf"(?i:stra(?:ss|ß)e|str\.|weg|gasse|platz|straat|laan|gatan|vägen|vej|veien|katu|tie) {_HOUSE}\b",
        r"(?i)\b(?:apt|apartment|suite|ste|flat|unit|room|(?:p\.? ?o\.? )?box)\.? ?#?\d+[a-z]?\b",
        r"\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b|\b[A-Z]\d[A-Z] \d[A-Z]\d\b|\b[A-Z]{2},? +\d{5}(?:-\d{4})?\b",
    ],
    "PHONE_NUMBER": [
        r"(?<![\w+])(?=(?:[ ().+-]{0,3}\d){7})(?!\d+\.\d+(?![.\d]))(?:\+\d{1,3}[ .-]?)?"
        r"(?:\(\d{1,5}\)[ .-]?|\d{1,5}[ .-]|(?<=\d))"
        r"\d{1,8}(?:[ .-]\d{2,8}){0,4}(?i: ?(?:x|ext\.?) ?\d{1,6})?\b",
        r"(?i)\b(?:x|ext\.?|extension) ?\d[\d-]{2,6}\b",
    ],
    "REFERENCE": [
        # Four digits in one token, or three among letters or slashes.
        r"(?<![\w/.-])(?=(?:[\p{L}/._-]{0,12}\d){4}|(?=\d{0,3}[\p{L}/])(?:[\p{L}/_-]{0,12}\d){3})"
        r"(?!\d+(?:st|nd|rd|th)\b)\w++(?:[/.-]\w++)*+",
        r"(?<![\d,.])\d{4,}",
        r"(?i)(?:#|\b(?:no|nos|nr|number|ref|reference|id|mrn|case|file|patient|account|acct|policy|claim|invoice"
        r"|order|licen[cs]e|passport|pin|code)\b\.?)[ :#]{0,3}(?P<pii>(?=[\w/-]{3})[a-z/-]{0,12}\d[\w/-]*+)",
    ],
}

_CHECKED = (
    presidio.CreditCardRecognizer(),
    presidio.IbanRecognizer(),
    presidio.IpRecognizer(),
    presidio.UsSsnRecognizer(),
)
CLASSES = {*GENERAL, *(name for recogniser in _CHECKED for name in recogniser.supported_entities)}


class Patterns:
    def __init__(self, own: Iterable[tuple[str, str]] = ()) -> None:
        general = ((label, pattern) for label, patterns in GENERAL.items() for pattern in patterns)
        self._compiled = [(label, regex.compile(pattern)) for label, pattern in (*own, *general)]

    def find(self, text: str, recased: str) -> list[Span]:
        """Call it within `failing_closed`. Of two spans of one extent, the first has the better class."""
        versions = dict.fromkeys((text, recased))
        spans = [
            Span(result.start, result.end, result.entity_type)
            for recogniser in _CHECKED
            for version in versions
            for result in recogniser.analyze(version, recogniser.supported_entities, None)
            if result.score >= MIN_SCORE
        ]
        for label, pattern in self._compiled:
            group = "pii" if "pii" in pattern.groupindex else 0
            for version in versions:
                matches = pattern.finditer(version, timeout=TIMEOUT_SECONDS, concurrent=True)
                spans += [Span(m.start(group), m.end(group), label) for m in matches if m[group]]
        return spans


@contextmanager
def failing_closed() -> Iterator[None]:
    """When a pattern times out, Presidio logs it and reports no PII. Raise what it logged instead."""

    def reraise(entry: logging.LogRecord) -> bool:
        if entry.exc_info and entry.exc_info[1]:
            raise entry.exc_info[1]
        return True

    logger = logging.getLogger("presidio-analyzer")
    level = logger.level
    logger.setLevel(logging.WARNING)
    logger.addFilter(reraise)
    try:
        yield
    finally:
        logger.removeFilter(reraise)
        logger.setLevel(level)
