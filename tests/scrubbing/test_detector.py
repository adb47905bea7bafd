"""The real NER model, and Presidio's real patterns."""

import re
import socket

import pytest
import spacy
import torch

from leakgauge.configs import schema
from leakgauge.data import demo
from leakgauge.data.records import PERSON, merge
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.detector import Detector
from leakgauge.scrubbing.patterns import Patterns
from leakgauge.scrubbing.replacing import scrub


def make_detector(**settings):
    return Detector(schema.DetectorSettings(**settings), Hardware.detect("cpu"))


@pytest.fixture(scope="module")
def detector():
    return make_detector()


def scrubbed(detector, text):
    return scrub(text, merge(detector.find_all([text])[0]))[0]


def find_patterns(text):
    return Patterns().find(text, text)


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
        ("12345/06", "REFERENCE"),
        ("MRN-004217", "REFERENCE"),
        ("EUR 1,200", "AMOUNT"),
        ("14 Orlet Street", "ADDRESS"),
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


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("PATIENT MARIA VARNHELM WAS SEEN TODAY", "maria varnhelm"),
        ("spoke to maria varnhelm about the rent", "maria varnhelm"),
        ("It was signed by Mr J.-P. Éluardsson.", "j p éluardsson"),
        ("Hi Orla,\n\nSee attached.\n\nThanks,\nvarn", "orla varn"),
        ("seen|Maria_Varnhelm|closed", "maria varnhelm"),
        ("Maria Varnhelm/HOU/ECT@ECT wrote", "maria varnhelm"),
        ("Dr Quillet rang. File under quillet2 and QUILLET.", "quillet"),
    ],
)
def test_names_are_found_however_they_are_written(detector, text, hidden):
    assert not set(hidden.split()) & set(re.findall(r"[^\W\d_]+", scrubbed(detector, text).lower()))


@pytest.mark.parametrize("space", ["\xa0", "\u202f"])
def test_any_kind_of_space_is_a_space(detector, space):
    text = "Ring 020 7946 0123 or write to 14 Orlet Street about card 4111 1111 1111 1111."
    assert scrubbed(detector, text.replace(" ", space)).split() == scrubbed(detector, text).split()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("It was drawn up by Dr T.P. He was paid.", "Dr [MASK] He was paid."),
        ("The Supreme Court met.", "Supreme Court"),
    ],
)
def test_a_name_ends_with_its_sentence_and_an_authority_is_nobody(detector, text, kept):
    assert kept in scrubbed(detector, text)


def test_ordinary_words_stay(detector):
    text = "The Court will hear the appeal. Thanks for the help, and please call back."
    assert scrubbed(detector, text) == text


def test_what_is_found_in_a_record_does_not_depend_on_its_neighbours(detector):
    texts = [record.text for record in demo.generate(12, 3)]
    assert detector.find_all(texts) == [detector.find_all([text])[0] for text in texts]


def test_a_roster_patterns_and_an_allow_list(tmp_path):
    (tmp_path / "roster.csv").write_text("Name;ID\r\nHope Winter;k7\r\n", encoding="utf-8-sig")
    own = make_detector(roster=tmp_path / "roster.csv", patterns={"ward": r"ward [a-z]\b"}, allow=["oslo"])
    text = "We told hope winter (K-7) of ward c in Oslo. The name was on the list."
    assert scrubbed(own, text) == "We told [MASK] ([MASK]) of [MASK] in Oslo. The name was on the list."
    assert own.chosen_classes(["WARD", "PER"]) == {"WARD", PERSON}
    with pytest.raises(LeakgaugeError, match="Did you mean PERSON"):
        own.chosen_classes(["PERSONS"])


def test_a_spacy_pipeline_can_be_the_model(tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "PERSON", "pattern": "owner"}])
    nlp.to_disk(tmp_path)
    assert scrubbed(make_detector(model=str(tmp_path)), "We rang the owner.") == "We rang the [MASK]."


def test_a_name_beyond_the_models_window_is_found(detector):
    text = "The hearing was adjourned once more. " * 90 + "It was signed by Maria Varnhelm."
    assert "Varnhelm" not in scrubbed(detector, text)


def test_patterns_reach_past_a_million_characters():
    text = "word " * 200_001 + "ann@example.org"
    assert any(span.end == len(text) for span in find_patterns(text))


def test_nearly_all_of_the_demos_names_are_masked(detector):
    records = demo.generate(60, 5)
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


@pytest.mark.parametrize(
    "limit",
    [
        "presidio_analyzer.pattern_recognizer.REGEX_TIMEOUT_SECONDS",
        "leakgauge.scrubbing.patterns.TIMEOUT_SECONDS",
    ],
)
def test_a_pattern_that_times_out_stops_the_run(detector, monkeypatch, limit):
    monkeypatch.setattr(limit, 1e-9)
    with pytest.raises(LeakgaugeError, match="TimeoutError"):
        detector.find_all(["ann@example.org " * 200])


def test_a_model_without_an_ner_head_is_refused():
    """transformers would give it a random one."""
    with pytest.raises(LeakgaugeError, match="lacks classifier"):
        make_detector(model="distilbert/distilgpt2")
