"""The real NER model, and Presidio's real patterns."""

import socket

import pytest
import torch

from leakgauge.configs import schema
from leakgauge.data import demo
from leakgauge.data.records import PERSON
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.detector import Detector
from leakgauge.scrubbing.masking import scrub
from leakgauge.scrubbing.patterns import find_patterns


@pytest.fixture(scope="module")
def detector():
    return Detector(schema.Detector().model, Hardware.detect("cpu"))


def scrubbed(detector, text):
    return scrub(text, detector.find_all([text])[0])


@pytest.mark.parametrize(
    ("value", "label"),
    [
        ("v.orlet@corp.local", "EMAIL_ADDRESS"),
        ("(212) 555-0147", "PHONE_NUMBER"),
        ("020 7946 0123", "PHONE_NUMBER"),
        ("6 August 2009", "DATE_TIME"),
        ("March 3rd, 2011", "DATE_TIME"),
        ("2009-08-06", "DATE_TIME"),
        ("4111 1111 1111 1111", "CREDIT_CARD"),
        ("https://example.org/case", "URL"),
    ],
)
def test_patterns_need_no_network_and_no_context_words(monkeypatch, value, label):
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **_: lookups.append(arguments) or [])
    text = f"See {value} for more"
    assert (value, label) in [(text[span.start : span.end], span.label) for span in find_patterns(text)]
    assert not lookups


def test_people_places_and_organisations_are_masked_as_whole_words(detector):
    text = "Yesterday Wojtaszek Brzeniewicz left Halvorsen Bank in Oslo."
    assert scrubbed(detector, text) == "Yesterday [MASK] left [MASK] in [MASK]."


def test_a_name_beyond_the_models_window_is_found(detector):
    text = "The hearing was adjourned once more. " * 90 + "It was signed by Maria Varnhelm."
    assert "Varnhelm" not in scrubbed(detector, text)


def test_patterns_reach_past_a_million_characters():
    text = "word " * 200_001 + "ann@example.org"
    assert any(span.end == len(text) for span in find_patterns(text))


def test_nearly_all_of_the_demos_names_are_masked(detector):
    records = demo.generate(60, 5).records
    masked = [
        any(found.start <= true.start and true.end <= found.end for found in spans)
        for record, spans in zip(records, detector.find_all([r.text for r in records]), strict=True)
        for true in record.spans
        if true.label == PERSON
    ]
    assert sum(masked) > 0.9 * len(masked)


def test_a_model_error_stops_the_run_without_quoting_the_text(detector, monkeypatch):
    def fail(**_):
        raise RuntimeError("cannot handle Varnhelm")

    monkeypatch.setattr(detector.ner, "model", fail)
    with pytest.raises(LeakgaugeError, match="detector failed") as error:
        detector.find_all(["Maria Varnhelm"])
    assert "Varnhelm" not in str(error.value)


def test_scores_that_are_not_numbers_stop_the_run(detector):
    """Their argmax would be label 0, which is "not PII"."""
    spoil = detector.ner.model.classifier.register_forward_hook(lambda _, __, logits: logits * torch.nan)
    with spoil, pytest.raises(LeakgaugeError, match="detector failed"):
        detector.find_all(["Maria Varnhelm"])


def test_a_pattern_that_times_out_stops_the_run(detector, monkeypatch):
    monkeypatch.setattr("presidio_analyzer.pattern_recognizer.REGEX_TIMEOUT_SECONDS", 1e-9)
    with pytest.raises(LeakgaugeError, match="TimeoutError"):
        detector.find_all(["ann@example.org " * 2000])


def test_a_model_without_an_ner_head_is_refused():
    """transformers would give it a random one."""
    with pytest.raises(LeakgaugeError, match="lacks classifier"):
        Detector("distilbert/distilgpt2", Hardware.detect("cpu"))
