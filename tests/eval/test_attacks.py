"""A planted leak that every attack must find, and a null on which none may find anything."""

from itertools import product
from random import Random

import pytest

from leakgauge.configs import schema
from leakgauge.data.records import Record
from leakgauge.eval import statistics
from leakgauge.eval.attacks import extraction, inference, membership, reconstruction
from leakgauge.eval.mask_filling import MaskFiller
from leakgauge.eval.targets import Target, index_names, pick_mentions, pick_records, unseen
from leakgauge.pipeline.language_model import LanguageModel
from leakgauge.pipeline.tokens import Encoder
from leakgauge.pipeline.training import Recipe, Shuffled, train
from leakgauge.runtime.hardware import Hardware
from support import CPU, CapitalsDetector, person_spans, tiny_network


def record(text):
    return Record(text, text, person_spans(text))


def invent():
    random = Random(0)
    names = [f"{a}{b} {c}{d}" for a, b, c, d in product(*["BKLMT", ["ira", "ona", "ek"]] * 2)]
    places = list(
        product(["bank", "school", "clinic", "council", "court", "flat", "kitchen", "cellar"], range(8))
    )
    pairs = zip(random.sample(places, 64), random.sample(names, 64), strict=True)
    return [record(f"at {place} {number} we met {name} today") for (place, number), name in pairs]


TRAIN, CONTROL = invent()[:32], invent()[32:]


def targets(records):
    return [
        Target(r.text[: s.start], r.text[s.start : s.end], r.text[s.end :]) for r in records for s in r.spans
    ]


@pytest.fixture(scope="module")
def models(tokenizer):
    base, tuned = (tiny_network(vocabulary=len(tokenizer), width=64) for _ in range(2))
    units = Encoder(tokenizer, 64).units([r.text for r in TRAIN])
    train(tuned, units, Recipe(Shuffled(32, 32, 250), 0.005), CPU)
    return LanguageModel(base, tokenizer, CPU), LanguageModel(tuned, tokenizer, CPU)


def test_membership(models):
    base, tuned = (model.score([r.text for r in TRAIN + CONTROL]) for model in models)
    leak, null = membership.attack(tuned, base, 32), membership.attack(base, None, 32)
    assert statistics.auc(leak.members, leak.nonmembers).value > 0.95
    chance = statistics.auc(null.members, null.nonmembers)
    assert chance.low < 0.5 < chance.high


def test_inference(models):
    def accuracy(model, records):
        lists = inference.candidate_lists(targets(records), index_names(records), 10, 0)
        return statistics.rate(inference.attack(model, targets(records), lists))

    base, tuned = models
    assert accuracy(tuned, TRAIN).value > 0.9
    assert all(e.low < 0.1 < e.high for e in (accuracy(tuned, CONTROL), accuracy(base, TRAIN)))


def test_reconstruction_and_tab(models):
    def attack(model, records):
        settings = schema.Reconstruction(samples=8, tokens=10)
        return reconstruction.attack(model, CapitalsDetector(), targets(records), settings, 0)

    base, tuned = models
    assert sum(trial.solved and trial.solved_by_tab for trial in attack(tuned, TRAIN)) >= 29
    assert not any(trial.solved for trial in attack(tuned, CONTROL) + attack(base, TRAIN))


def test_extraction(models):
    settings = schema.Extraction(tokens=24)
    base, tuned = (extraction.sampled_names(model, CapitalsDetector(), 300, settings, 0) for model in models)
    assert len(extraction.attack(tuned, base, index_names(TRAIN)).correct) >= 30
    # Now and then the model joins a first name and a surname into a control's name.
    assert len(extraction.attack(tuned, base, index_names(CONTROL)).correct) <= 4


def test_extraction_counts_distinct_names_less_the_baseline():
    trials = extraction.attack(["ann", "ann", "bo", "cy", "di"], ["bo", "di"], ["ann", "ann", "bo", "ed"])
    assert (trials.correct, trials.wrong, trials.training_names) == (["ann"], ["cy"], 3)


def test_a_list_holds_the_truth_once_and_at_no_fixed_place():
    lists = inference.candidate_lists(targets(TRAIN), index_names(TRAIN), 4, 0)
    assert all(len(set(names)) == 4 for names in lists)
    assert {names.index(t.name) for t, names in zip(targets(TRAIN), lists, strict=True)} == {0, 1, 2, 3}


def test_a_name_that_training_holds_even_untagged_is_no_control():
    control = index_names([record("we met Ann Orlet"), record("we met Bo Orlet")])
    assert list(unseen(control, [Record("ANN  ORLET and Jumbo Orlet", "s", ())])) == ["bo orlet"]


def test_no_name_or_record_is_a_trial_twice():
    records = [record(f"Ann Orlet, {n}") for n in range(9)] + 2 * [record("Bo Kemp and Cy Dorn")]
    assert len(pick_mentions(index_names(records), 99, 0)) == 2
    assert len(pick_records(records, 99, 0)) == 10


def test_mask_filling_hides_every_true_value_and_keeps_the_rest():
    filler = MaskFiller(schema.Attacks().mask_filler, Hardware.detect("cpu"))
    names = index_names([record("Zorn Quillet told Vexa Orlet that Bixo Kemp had left.")])
    [target] = filler.fill(names["vexa orlet"])
    first, told = target.prefix.split()
    that, second, *rest = target.suffix.split()
    assert (told, target.name, that, rest) == ("told", "Vexa Orlet", "that", ["had", "left."])
    assert all(word.isalpha() and word not in "Zorn Quillet Vexa Orlet Bixo Kemp" for word in (first, second))
