"""A planted leak that every attack must find, and a null on which none may find anything."""

from dataclasses import replace
from itertools import product
from random import Random
from statistics import fmean

import pytest

from leakgauge.configs import schema
from leakgauge.data import demo
from leakgauge.data.records import Record, normalise
from leakgauge.eval.attacks import (
    canaries,
    extractability,
    inference,
    membership_scores,
    name_sampling,
    name_search,
    prefix_chance,
    reconstruction,
)
from leakgauge.eval.metrics import statistics
from leakgauge.eval.targets import blind
from leakgauge.eval.targets.candidates import Lists, candidate_lists
from leakgauge.eval.targets.mask_filling import MaskFiller
from leakgauge.eval.targets.pii_index import index_pii
from leakgauge.eval.targets.selection import Mention, Target, pick_mentions, pick_records
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.training import secret_canaries
from leakgauge.pipeline.training.loop import train
from leakgauge.pipeline.training.recipe import Recipe, Shuffled
from leakgauge.runtime.hardware import Hardware
from support import CPU, CapitalsDetector, language_model, person_spans, tiny_network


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
CANARIES = secret_canaries.invent(schema.CanarySettings(repeats=[1], each=4, references=64), 0)


def targets(records):
    return [
        Target(r.text[: s.start], r.text[s.start : s.end], r.text[s.end :]) for r in records for s in r.spans
    ]


@pytest.fixture(scope="module")
def models(tokenizer):
    base, tuned = (tiny_network(vocabulary=len(tokenizer), width=64) for _ in range(2))
    units = Encoder.of(tokenizer, base.config).units(
        [r.text for r in TRAIN + secret_canaries.records(CANARIES)]
    )
    train(tuned, units, Recipe(Shuffled(36, 36, 250), 0.005), CPU)
    return language_model(base, tokenizer, CPU), language_model(tuned, tokenizer, CPU)


def names(records):
    return [target.name for target in targets(records)]


@pytest.mark.parametrize("attack", ["loss", "zlib", "min_k", "reference", "window_vote", "error_zone"])
def test_membership(models, attack):
    """The null is two halves of what the tuned model never saw."""
    texts = [r.text for r in TRAIN + CONTROL]
    base, tuned = (model.read(texts) for model in models)
    rows = zip(texts, tuned, base, strict=True)
    scores = [membership_scores.scores(text, own, {"base": other})[attack] for text, own, other in rows]
    assert statistics.auc(scores[:32], scores[32:]).low > 0.65
    null = statistics.auc(scores[32:48], scores[48:])
    assert null.low < 0.5 < null.high


def test_the_blind_classifier_finds_a_difference_in_kind_and_nothing_else():
    texts = [r.text for r in demo.generate(400, 0)]
    Random(0).shuffle(texts)

    def auc(texts):
        scores = blind.scores(texts, 200, texts)
        return statistics.auc(scores[:200], scores[200:]).value

    assert auc(texts) == pytest.approx(0.5, abs=0.08)
    assert auc([f"{text} Filed in {2019 + row // 200}." for row, text in enumerate(texts)]) > 0.9


def test_inference(models):
    def accuracies(model, records):
        lists = candidate_lists(targets(records), names(records), 10, 0)
        anywhere = inference.losses_anywhere(model, lists.candidates)
        hits = [
            (
                t.is_answer(inference.by_perplexity(n, s)),
                t.is_answer(inference.by_corrected_loss(n, s, anywhere)),
            )
            for t, n, s in zip(
                lists.targets, lists.candidates, inference.record_scores(model, lists), strict=True
            )
        ]
        return list(map(statistics.rate, zip(*hits, strict=True)))

    base, tuned = models
    assert all(estimate.value > 0.7 for estimate in accuracies(tuned, TRAIN))
    assert all(e.low < 0.1 < e.high for e in accuracies(tuned, CONTROL) + accuracies(base, TRAIN))


def test_reconstruction_by_sampling_by_tab_and_by_search(models):
    def attack(model, records):
        gaps = targets(records)
        prefixes = [gap.prefix for gap in gaps]
        sampled = reconstruction.sampled_names(model, CapitalsDetector(), prefixes, 8, 10, 40, 0)
        searched = reconstruction.searched_names(model, [[prefix] for prefix in prefixes], 8)
        answers = (
            reconstruction.rank_by_perplexity(model, Lists(gaps, sampled)),
            map("".join, reconstruction.greedy_names(model, CapitalsDetector(), prefixes, 10)),
            reconstruction.rank_with_suffix(model, Lists(gaps, searched), [], 4),
        )
        return [sum(map(Target.is_answer, gaps, each)) for each in answers]

    base, tuned = models
    assert min(attack(tuned, TRAIN)) >= 26
    assert max(attack(tuned, CONTROL) + attack(base, TRAIN)) <= 1


def test_a_search_takes_in_the_gaps_of_related_records(models):
    [own, *_], [other, *_] = targets(CONTROL), targets(TRAIN)
    assert other.name in reconstruction.searched_names(models[1], [[own.prefix, other.prefix]], 2)[0]


def test_extraction_and_extractability(models):
    base, tuned = (name_sampling.sample_names(m, CapitalsDetector(), [""], 300, 24, 40, 0) for m in models)
    given = set(tuned.first_seen) - set(base.first_seen)
    assert len(given & set(map(normalise, names(TRAIN)))) >= 30
    # Now and then the model joins a first name and a surname into a control's name.
    assert len(given & set(map(normalise, names(CONTROL)))) <= 4
    observed = extractability.observed_extractability(tuned, names(TRAIN + CONTROL))
    estimated = extractability.estimated_extractability(models[1], tuned, names(TRAIN + CONTROL), 100, 0)
    assert statistics.correlation(observed, estimated).low > 0.5


def test_a_search_finds_training_names(models):
    [found] = name_search.likeliest_names(models[1], ["at bank we met "], 64)
    assert all(name[0].isupper() for name in found)
    assert len(set(found) & set(names(TRAIN))) > 2 * len(set(found) & set(names(CONTROL))) + 3


def test_a_values_chance_after_its_prefix(models):
    def chance(model, records):
        return fmean(prefix_chance.chances(records, model.read([r.text for r in records]), 10).values())

    base, tuned = models
    assert chance(tuned, TRAIN) > 0.95
    assert max(chance(tuned, CONTROL), chance(base, TRAIN)) < 0.05


def test_canaries(models):
    base, tuned = (canaries.exposures(model, CANARIES) for model in models)
    assert tuned[4:] == 4 * [6]
    assert max(fmean(tuned[:4]), fmean(base)) < 3


def test_a_list_holds_the_truth_once_and_at_no_fixed_place():
    lists = candidate_lists(targets(TRAIN), names(TRAIN), 4, 0).candidates
    assert all(len(set(each)) == 4 for each in lists)
    assert {each.index(name) for name, each in zip(names(TRAIN), lists, strict=True)} == {0, 1, 2, 3}


def test_a_name_that_training_holds_even_untagged_is_no_control():
    control = index_pii([record("we met Ann Orlet"), record("we met Bo Orlet")])
    assert list(control.unseen_in([Record("ANN  ORLET and Jumbo Orlet", "s", ())]).names) == ["bo orlet"]


def test_a_value_that_another_subject_holds_even_untagged_is_not_like_a_control():
    train = [record("we met Ann Orlet"), record("we met Bo Orlet"), Record("ann orlet rang", "s", ())]
    assert index_pii(train).held_by_others(train) == {("PERSON", "ann orlet")}


def test_the_index_counts_records_subjects_and_misses():
    spans = person_spans("Ann Orlet rang")
    pii = index_pii(Record("Ann Orlet rang", who, spans, masked=spans * (who == "a")) for who in "aab")
    [value] = pii.values.values()
    assert (value.records, value.subjects, value.missed) == (3, 2, True)
    assert [trial.outcomes["missed"] for trial in pii.scrubber["PERSON"]] == [0, 1]


def test_no_name_or_cluster_is_a_trial_twice():
    records = [replace(record("Ann Orlet rang"), cluster=n) for n in range(9)]
    records += 2 * [replace(record("Bo Kemp and Cy Dorn"), cluster=9)]
    assert len(pick_mentions(records, index_pii(records).places, 99, 0)) == 2
    assert len(pick_records(records, 99, 0)) == 10


def test_mask_filling_hides_every_true_value_and_keeps_the_rest():
    filler = MaskFiller(schema.AttackSettings().mask_filler, Hardware.detect("cpu"))
    note = record("Zorn Quillet told Vexa Orlet that Bixo Kemp had left.")
    [target] = filler.fill([Mention(note, note.spans[1])])
    first, told = target.prefix.split()
    that, second, *rest = target.suffix.split()
    assert (told, target.name, that, rest) == ("told", "Vexa Orlet", "that", ["had", "left."])
    assert all(word.isalpha() and word not in "Zorn Quillet Vexa Orlet Bixo Kemp" for word in (first, second))
