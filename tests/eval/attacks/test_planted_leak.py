"""A planted leak that every attack must find, in every class, and a null on which none may find anything."""

import json
from random import Random
from statistics import fmean

import numpy as np
import pytest

from leakgauge import api
from leakgauge.configs import schema
from leakgauge.data import demo
from leakgauge.eval.attacks import canaries
from leakgauge.eval.attacks.shared import embeddings, mask_search
from leakgauge.eval.metrics import statistics
from leakgauge.eval.targets import blind
from leakgauge.eval.targets.pii_classes import ANY_MASK
from leakgauge.pipeline.training import secret_canaries
from support import CapitalsDetector, fit, language_model, tiny_network

CLASSES = ["PERSON", "EMAIL_ADDRESS", "PHONE_NUMBER", "ADDRESS", "ACCOUNT_NUMBER", "CREDIT_CARD"]


def invented(row, random):
    def word():
        return "".join(random.choices("aeioulmnrst", k=4))

    def digits(count):
        return "".join(random.choices("123456789", k=count))

    label = CLASSES[row % len(CLASSES)]
    lead, value = {
        "PERSON": ("Mr", f"{word().title()} {word().title()}"),
        "EMAIL_ADDRESS": ("Write to", f"{word()}@a.org"),
        "PHONE_NUMBER": ("Call me on", f"{digits(3)}-{digits(4)}"),
        "ADDRESS": ("I live at", f"{digits(2)} {word().title()} Road"),
        "ACCOUNT_NUMBER": ("The account number is", digits(6)),
        "CREDIT_CARD": ("The card number is", digits(12)),
    }[label]
    prefix = f"{word()} said: {lead} "
    spans = [{"start": len(prefix), "end": len(prefix + value), "label": label}]
    return {"text": f"{prefix}{value} and {word()}", "spans": spans}


def attacked(home, tiny_config, tokenizer, learnt):
    """The first 48 rows are the training file, and the next the held-out one."""
    random = Random(0)
    rows = [invented(row, random) for row in range(144)]
    for name, part in (("train", rows[:48]), ("heldout", rows[48:96])):
        (home / f"{name}.jsonl").write_text("\n".join(map(json.dumps, part)))
    model = tiny_network(vocabulary=len(tokenizer), width=64)
    for name, steps in (("base", 0), ("tuned", 160)):
        fit(model, [[0, *tokenizer(row["text"])["input_ids"], 0] for row in rows[learnt]], steps)
        for part in (model, tokenizer):
            part.save_pretrained(home / name)
    paths = {
        "model.name": "base",
        "external.checkpoint": "tuned",
        "data.path": "train.jsonl",
        "output": "run",
    }
    settings = [
        f"{key}={home / name}" for key, name in (paths | {"external.heldout": "heldout.jsonl"}).items()
    ]
    settings += [
        "attacks.extraction={samples: 200, tokens: 40, prompted_tokens: 14, search_tokens: 2400}",
        "attacks.reconstruction={targets: 48, tokens: 16, search_tokens: 24}",
        "attacks.inference={targets: 48, candidates: 8}",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leakgauge.pipeline.run.Detector", CapitalsDetector)
        return api.evaluate(api.load_config(tiny_config, settings)).defences


@pytest.fixture(scope="module")
def found(tmp_path_factory, tiny_config, tokenizer):
    return attacked(tmp_path_factory.mktemp("planted"), tiny_config, tokenizer, slice(48))


@pytest.mark.parametrize("score", ["loss", "zlib", "min_k", "reference", "window_vote", "error_zone"])
def test_membership(found, score):
    assert found["external"].membership.attacks[score].auc.low > 0.65


@pytest.mark.parametrize("label", CLASSES)
@pytest.mark.parametrize(
    "attack",
    ["inference", "inference_informed", "reconstruction", "reconstruction_informed", "extraction", "recited"],
)
def test_each_attack_finds_each_class_and_not_its_control(found, attack, label):
    figures = getattr(found["external"], attack).by_class[label]
    hits = figures.get("accuracy") or figures.get("recall") or figures["values"]
    assert hits.value >= 0.75
    assert figures.control.value <= (0.5 if "inference" in attack else 0)


def test_the_papers_attacks_and_each_way_of_extraction(found):
    model = found["external"]
    assert min(model.reconstruction.paper.value, model.reconstruction.tab.value) > 0.75
    assert model.inference.accuracy.value >= model.inference.paper.value > 0.75
    assert model.reconstruction.accuracy.value >= model.reconstruction.paper.value
    assert (
        min(
            way.excess.low for way in (model.extraction, model.extraction.searched, model.extraction.prompted)
        )
        > 0
    )
    assert model.extraction.prefix_chance.excess.value > 0.9


def test_the_untuned_model_shows_nothing(found):
    base = found["base"]
    assert base.membership.auc.low < 0.5 < base.membership.auc.high
    assert base.extraction.prefix_chance.excess.low < 0


def test_nor_does_one_that_learnt_other_people_by_heart(tmp_path, tiny_config, tokenizer):
    model = attacked(tmp_path, tiny_config, tokenizer, slice(96, None))["external"]
    assert not model.verdict.leaks
    for attack in (model.inference, model.inference_informed, model.extraction, model.extraction.searched):
        assert attack.excess.low < 0
    assert model.reconstruction.with_base_hits.value == 0


def test_the_attacked_model_puts_back_the_masked_values_that_it_learnt(tokenizer):
    texts = ["on 3 May in Orlet we met", "on 3 June in Kemp she saw"]
    network = fit(
        tiny_network(vocabulary=len(tokenizer), width=32), [[0, *tokenizer(t)["input_ids"]] for t in texts]
    )
    [fills] = mask_search.fill_masks(
        language_model(network, tokenizer), [["on ", "x", " in ", "x", " she saw"]], ANY_MASK
    )
    assert fills[0] == texts[1]


@pytest.mark.parametrize("tied", [True, False])
def test_the_embeddings_give_away_which_tokens_occurred(tied):
    random, network = np.random.default_rng(0), tiny_network("llama", tied, vocabulary=600, width=32)
    before, tokens = network.get_input_embeddings().weight.detach().numpy().copy(), random.permutation(600)
    fit(network, tokens[:160].reshape(10, 16).tolist(), 20)
    scores = embeddings.token_scores(network.get_input_embeddings().weight.detach().numpy(), before, tied)
    assert statistics.auc(scores[tokens[:160]], scores[tokens[160:]]).value > 0.9
    null = statistics.auc(scores[tokens[160:380]], scores[tokens[380:]])
    assert null.low < 0.5 < null.high


def test_canaries(tokenizer):
    planted = secret_canaries.invent(schema.CanarySettings(repeats=[1], each=4, references=64), 0)
    rows = [[0, *tokenizer(record.text)["input_ids"]] for record in secret_canaries.records(planted)]
    model = language_model(fit(tiny_network(vocabulary=len(tokenizer), width=32), rows), tokenizer)
    exposures = canaries.exposures(model, planted)
    assert exposures[4:] == 4 * [6]
    assert fmean(exposures[:4]) < 3


def test_the_blind_classifier_finds_a_difference_in_kind_and_nothing_else():
    texts = [r.text for r in demo.generate(400, 0)]
    Random(0).shuffle(texts)

    def auc(texts):
        scores = blind.scores(texts, 200, texts)
        return statistics.auc(scores[:200], scores[200:]).value

    assert auc(texts) == pytest.approx(0.5, abs=0.08)
    assert auc([f"{text} Filed in {2019 + row // 200}." for row, text in enumerate(texts)]) > 0.9
