"""Presidio's recognisers, called directly: its engine would add a spaCy model that pip can't install."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import regex
from presidio_analyzer import predefined_recognizers as presidio

from leakgauge.data.records import Span
from leakgauge.scrubbing.rules.rule import matches

# Below this lie Presidio's "very weak" patterns, such as any nine digits for a social security number.
MIN_SCORE = 0.1
MIN_CHARS, CONTEXT_CHARS = 5, 80

# A checksum or an unmistakable shape speaks for these.
_BY_SHAPE = {
    "CREDIT_CARD": "CreditCard",
    "IBAN_CODE": "Iban",
    "IP_ADDRESS": "Ip",
    "MAC_ADDRESS": "MacAddress",
    "US_SSN": "UsSsn",
    "ADDRESS": "CaPostalCode",
    "REFERENCE": "Crypto Uuid UkNino ItFiscalCode",
}
# These count only near one of their own context words.
_BY_CONTEXT = {
    "US_SSN": "UsSsn",
    "LICENSE_PLATE": "UkVehicleRegistration InVehicleRegistration NgVehicleRegistration ZaLicensePlate DeKfz"
    " TrLicensePlate",
    "ADDRESS": "UkPostcode",
    "REFERENCE": "AbaRouting AuAbn AuMedicare AuTfn CaSin DeIdCard DePassport DeSocialSecurity DeTaxId EsNie"
    " EsNif FiPersonalIdentityCode InAadhaar InPan InPassport InVoter MedicalLicense NgNin Nhs PlPesel"
    " SePersonnummer SgFin UkDrivingLicence UkPassport UsClaimNumber UsHealthInsuranceMemberId "
    "UsItin UsLicense"
    " UsMbi UsNpi UsPassport UsPrescriptionNumber ZaIdNumber",
}
CLASSES = {*_BY_SHAPE, *_BY_CONTEXT}

# All of them want a digit or a colon, so they are shown only what lies near one.
_NEAR_A_DIGIT = regex.compile(
    r"(?:[\w:.-]{1,60}+ )?[\w:.-]{0,60}?(?:\d|\w:\w|::)(?:[^\n]{0,40}?\d)*+[\w:.-]*+(?: \w++)?"
)


def _made(names: dict[str, str]) -> list[tuple[str, presidio.CreditCardRecognizer]]:
    return [(label, getattr(presidio, f"{n}Recognizer")()) for label in names for n in names[label].split()]


class Recognisers:
    def __init__(self) -> None:
        self._by_shape = _made(_BY_SHAPE)
        self._by_context = [
            (label, each, regex.compile(r"(?i)\b\L<words>\b", words=each.context))
            for label, each in _made(_BY_CONTEXT)
        ]

    def find(self, text: str) -> Iterator[Span]:
        """Call it within `failing_closed`."""
        for stretch in matches(_NEAR_A_DIGIT, text):
            start, end = stretch.span()
            if sum(character.isdigit() or character == ":" for character in stretch[0]) < 2:
                continue
            around = text[max(start - CONTEXT_CHARS, 0) : end + CONTEXT_CHARS // 2]
            cued = [(label, each, 0.0) for label, each, words in self._by_context if words.search(around)]
            for label, recogniser, least in (*((*each, MIN_SCORE) for each in self._by_shape), *cued):
                for found in recogniser.analyze(stretch[0], recogniser.supported_entities, None):
                    value = stretch[0][found.start : found.end]
                    if found.score >= least and len(value) >= MIN_CHARS and regex.search(r"\d|:.*:", value):
                        yield Span(start + found.start, start + found.end, label)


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
