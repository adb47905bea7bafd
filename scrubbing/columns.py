"""What a column's name says of its cells."""

from functools import lru_cache

import regex

from leakgauge.data.readers import subjects
from leakgauge.data.records import PERSON

ID = "ID"

_OWNER = (
    rf"(?:{subjects.PEOPLE}|{subjects.STAFF}|owner|assignee|manager|spouse|parent|guardian|holder"
    rf"|billing|shipping)"
)
# Matched against a name's words in lower case, with a space between them.
_CLASSES = {
    "SECRET": r".*\b(?:pass ?word|passwd|pwd|pin|cv[vc]|api ?key|secret|(?:access|auth|refresh) token)"
    r"(?: hash)?|token",
    "EMAIL_ADDRESS": r".*\be ?mail(?: ?address)?(?: \d)?",
    "IP_ADDRESS": r".*\bip(?: ?addr(?:ess)?)?",
    "MAC_ADDRESS": r".*\bmac ?address",
    "PHONE_NUMBER": r".*\b(?:(?:tele)?phone|tel|mobile|fax|msisdn)(?: ?(?:number|no))?(?: \d)?",
    "DATE_TIME": rf".*\b(?:dob|birth ?(?:date|day|year)|(?:date|year) of birth)|(?:{_OWNER} )?age",
    "ADDRESS": r".*\b(?:address|addr|street|zip|zip ?code|post(?:al)? ?code)(?: ?(?:line ?)?\d)?",
    "LOCATION": r".*\b(?:city|town|latitude|longitude|lat|lon|lng)",
    "CREDIT_CARD": r".*\b(?:credit card|card (?:number|no))",
    "LICENSE_PLATE": r".*\b(?:licen[cs]e|number) plate",
    ID: r".*\b(?:id|ids|uid|uuid|guid|identifier|ref|reference|mrn|ssn|iban|passport|user ?name|login|handle)"
    rf"|.*\b(?:{_OWNER}|order|case|ticket|invoice|policy|claim|booking|record|nhs|serial) ?"
    rf"(?:id|no|nr|num|number|key|code)",
    PERSON: rf"name|.*\b(?:{_OWNER}|first|last|middle|full|given|family|maiden|nick|display|sur"
    rf"|fore|[fl]) ?name"
    r"|.*\b(?:next of kin|emergency contact|signature)",
}
_WORD = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?\p{Ll}+|\d+")


def words_of_column(name: str) -> list[str]:
    return _WORD.findall(name)


@lru_cache(maxsize=4096)
def class_of_column(name: str) -> str | None:
    """The class of PII that fills it, or ID."""
    words = " ".join(words_of_column(name)).lower()
    return next((label for label, pattern in _CLASSES.items() if regex.fullmatch(pattern, words)), None)
