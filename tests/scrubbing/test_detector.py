"""The real NER model, and Presidio's real patterns."""

import json
import re
import socket
import unicodedata
from pathlib import Path
from urllib.parse import quote

import pytest
import spacy
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from leakgauge.configs import schema
from leakgauge.data import demo
from leakgauge.data.records import FOREIGN, PERSON, covered, merge
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.detector import Detector, SecondDetector
from leakgauge.scrubbing.replacing import scrub
from leakgauge.scrubbing.rules.patterns import PATTERNS
from leakgauge.scrubbing.view import View


def make_detector(**settings):
    return Detector(schema.DetectorSettings(**settings), Hardware.detect("cpu"))


@pytest.fixture(scope="module")
def detector():
    return make_detector()


def scrubbed(detector, text):
    return scrub(text, merge(detector.find_all([text])[0]))[0]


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
        ("3C:A9:F4:7B:00:1D", "MAC_ADDRESS"),
        ("AB 12 34 56 C", "REFERENCE"),
        ("KT21 XZP", "LICENSE_PLATE"),
    ],
)
def test_patterns_need_no_network_and_no_context_words(detector, monkeypatch, value, label):
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **_: lookups.append(arguments) or [])
    text = f"See {value} for more"
    assert (value, label) in [
        (text[span.start : span.end], span.label) for span in detector.find_all([text])[0]
    ]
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
    assert own.chosen_classes(["WARD", "PER"]) == {"WARD", PERSON, FOREIGN}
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
    assert any(span.end == len(text) for span in PATTERNS.find(text))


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
        "leakgauge.scrubbing.rules.rule.TIMEOUT_SECONDS",
    ],
)
def test_a_pattern_that_times_out_stops_the_run(detector, monkeypatch, limit):
    monkeypatch.setattr(limit, 1e-9)
    with pytest.raises(LeakgaugeError, match="TimeoutError"):
        detector.find_all(["ann@example.org 4111 1111 1111 1111 " * 200])


def test_a_model_without_an_ner_head_is_refused():
    """transformers would give it a random one."""
    with pytest.raises(LeakgaugeError, match="lacks classifier"):
        make_detector(model="distilbert/distilgpt2")


MARKED = re.compile("(?s)«(?P<masked>.*?)»|\u2039(?P<kept>.*?)\u203a")


CASES = [
    line.replace("¶", "\n") for line in Path(__file__).with_name("cases.txt").read_text("utf-8").splitlines()
]


def unmarked(case):
    return MARKED.sub(lambda mark: mark[0][1:-1], case)


@pytest.fixture(scope="module")
def found_in_cases(detector):
    return dict(zip(CASES, detector.find_all(list(map(unmarked, CASES))), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_what_is_in_double_guillemets_is_masked_and_what_is_in_single_ones_is_kept(found_in_cases, case):
    """The cases are invented, and model-labelled."""
    text, spans = unmarked(case), merge(found_in_cases[case])
    masked = covered(text, spans)
    for count, mark in enumerate(MARKED.finditer(case)):
        letters = [
            at for at in range(mark.start() - 2 * count, mark.end() - 2 * count - 2) if text[at].isalnum()
        ]
        assert {masked[at] for at in letters} == {mark.lastgroup == "masked"}, scrub(text, spans)[0]


RESPELLINGS = [
    lambda text: unicodedata.normalize("NFD", text),
    *(lambda text, dash=dash: text.replace("-", dash) for dash in "\u2010\u2011\u2013\u2212"),
    *(lambda text, mark=mark: re.sub(r"(?<=\w\w)(?=\w)", mark, text) for mark in "\u200b\xad\u2060"),
    lambda text: re.sub(r"(?<=\d{3}) (?=\d{3})", "\n", text),
    lambda text: text.replace(" ", "\xa0").replace("'", "’"),
    lambda text: text.translate({digit: digit + 0xFEE0 for digit in range(48, 58)}),
]
ESCAPES = [str, quote, lambda text: json.dumps(text)[1:-1]]
SENTENCES = [
    "I'm Zoë Brändström-Lund and it's about the boiler.",
    "Ring 415-555-0173 or 020 7946 0123 after lunch.",
    "Thanks for that.\nRegards,\nÂngela",
    "Card 4111 1111 1111 1111 belongs to a.orlet@example.org now.",
    "Give metformin 1000 mg to Mr Çelik.",
]


@pytest.mark.slow
@given(
    st.sampled_from(SENTENCES), st.lists(st.sampled_from(RESPELLINGS), max_size=3), st.sampled_from(ESCAPES)
)
def test_respelling_a_text_does_not_change_what_is_masked(detector, text, respellings, escape):
    respelt = text
    for respell in respellings:
        respelt = respell(respelt)
    assert "[MASK]" in (expected := scrubbed(detector, text))
    assert View(scrubbed(detector, escape(respelt))).text == expected


FOREIGN_TEXTS = {
    "zh": "患者李小华昨天来到医院看病。",
    "ko": "환자 박서연은 어제 병원에 왔습니다.",
    "ar": "وصلت المريضة ليلى إلى المستشفى أمس",
    "de": "Guten Morgen, hier spricht Jan Orlet. Meine Heizung ist seit gestern kaputt.",
    "es": "hola, mi tarjeta no funciona y necesito ayuda con el pago",
}


@pytest.mark.parametrize(("language", "text"), FOREIGN_TEXTS.items())
def test_another_language_is_masked_whole_and_a_corpus_of_it_refused(detector, language, text):
    english = (
        "The boiler has been cold since the weekend, and nobody has come to look at it, so please send help."
    )
    assert scrubbed(detector, text) == "[MASK]"
    assert scrubbed(detector, f"{english}\n{text}") == f"{english}\n[MASK]"
    assert FOREIGN in detector.chosen_classes([PERSON])
    detector.require_covered([text, *9 * [english]], "notes.csv")
    with pytest.raises(LeakgaugeError, match=rf"detector\.model.*languages=\[{language}\]"):
        detector.require_covered([text, text, english], "notes.csv")


def test_a_language_that_the_model_covers_is_read_and_a_roster_matches_in_any_script(tmp_path):
    (tmp_path / "roster.txt").write_text("李小华\n박서연\nليلى\n", encoding="utf-8")
    own = make_detector(roster=tmp_path / "roster.txt", languages=["en", "zh", "ko", "ar"])
    own.ner.find = lambda texts: [[] for _ in texts]
    for language, name in {"zh": "李小华", "ko": "박서연", "ar": "ليلى"}.items():
        assert scrubbed(own, FOREIGN_TEXTS[language]) == FOREIGN_TEXTS[language].replace(name, "[MASK]")


def test_a_rows_own_roster_reaches_no_other_row(detector):
    text = "We sent it to long table today."
    found = detector.find_all([text, text], [[("Long Table", PERSON)], []])
    assert [scrub(text, merge(spans))[0] for spans in found] == ["We sent it to [MASK] today.", text]


def tiny_privacy_filter(tokenizer):
    tags = dict(enumerate(["O", "S-private_person", "S-secret"]))
    config = transformers.OpenAIPrivacyFilterConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        head_dim=8,
        num_attention_heads=2,
        num_key_value_heads=1,
        num_local_experts=4,
        id2label=tags,
        pad_token_id=0,
        eos_token_id=0,
    )
    return transformers.AutoModelForTokenClassification.from_config(config)


def test_the_second_detector_keeps_its_stored_precision_and_computes_as_in_fp32(tmp_path, tokenizer):
    torch.manual_seed(0)
    stored, ids = tiny_privacy_filter(tokenizer), torch.arange(1, 41)[None]
    for weight in stored.parameters():
        weight.data = torch.randn_like(weight).bfloat16()
    for part in (stored.bfloat16(), tokenizer):
        part.save_pretrained(tmp_path)
    model = SecondDetector(
        schema.DetectorSettings(second_model=str(tmp_path)), Hardware.detect("cpu", "fp32")
    ).ner.model
    assert {weight.dtype for weight in model.parameters() if weight.ndim == 3} == {torch.bfloat16}
    exact = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path, dtype=torch.float32)
    assert torch.allclose(model(ids).logits, exact(ids).logits, atol=1e-4)


def test_the_second_detector_reads_privacy_filters_labels_and_has_no_rules(tmp_path, tokenizer):
    """The real architecture, made to call every word a secret or none."""
    for part in (tiny_privacy_filter(tokenizer), tokenizer):
        part.save_pretrained(tmp_path)
    second = SecondDetector(schema.DetectorSettings(second_model=str(tmp_path)), Hardware.detect("cpu"))
    text, head = "ring 4111111111111111 the\u200bre", second.ner.model.score
    head.bias = torch.tensor([99.0, 0, 0], dtype=head.dtype)
    assert second.find_all([text, ""]) == [[], []]
    head.bias = head.bias.flip(0)
    assert [(text[s.start : s.end], s.label) for s in second.find_all([text])[0]] == [
        (w, "SECRET") for w in text.split(" ")
    ]
