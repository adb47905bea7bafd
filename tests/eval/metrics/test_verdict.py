import re
from bisect import bisect_left
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

from invented import evaluation_of, hits, normal, recitals, results_of, scores, tallies, trials, values
from leakgauge.eval.attacks import registry
from leakgauge.eval.attacks.shared.membership_scores import SCORES
from leakgauge.eval.metrics import significance
from leakgauge.eval.metrics.results import Facts
from leakgauge.eval.metrics.trials import Column, Contrast, Evidence, Pair, Trial, Value
from leakgauge.eval.summary import measure

CLASSES = ["DATE_TIME", "PHONE_NUMBER"]
SETTING = evaluation_of(overrides=["attacks.canaries.each=4"], classes=CLASSES, long_list=50).setting
NULLS = [key for key, metric in registry.metrics(SETTING).items() if metric.null]
INFORMED = "inference_informed", "reconstruction_informed"
GUESSES = {"headline": 1.0, "paper": 1.2, "tab": 2.0}


def clustered(random, names, side, subjects=60):
    """Normal outcomes, half of whose variance is their subject's. A few subjects have most of the trials."""
    owners = np.repeat(range(subjects), np.minimum(random.zipf(2, subjects), 15))
    draws = random.normal(size=(subjects, len(names)))[owners] + random.normal(size=(len(owners), len(names)))
    rows = (draws / np.sqrt(2)).tolist()
    return [
        (f"{side}{who}", dict(zip(names, row, strict=True))) for who, row in zip(owners, rows, strict=True)
    ]


def model_with_no_leak(seed):
    """Trials of every kind, with both sides drawn alike."""
    random = np.random.default_rng(seed)

    def pair(names, outcomes=lambda normals: normals):
        def trial(row, who, normals):
            return Trial(who, outcomes(normals), Value(f"{row}", CLASSES[row % 2], who, 1, 1, row % 3 > 0))

        sides = (clustered(random, names, side) for side in ("in", "out"))
        return Pair(*([trial(row, *each) for row, each in enumerate(side)] for side in sides))

    def guessed(normals):
        return {name: float(x > GUESSES[name]) for name, x in normals.items()}

    def given(normals):
        ways = {way: 1 for way, x in normals.items() if x > 1.7}
        return ways | {"extracted": float(bool(ways))}

    own = dict.fromkeys(registry.trial_names(), Pair())
    for name in ("membership", "membership_people"):
        own[name] = pair(SCORES, lambda normals: normals | {"blind": 0})
    sides = own["membership"].seen, own["membership"].unseen
    own["membership_scrubbed"] = Pair(
        *(
            [replace(t, outcomes={k: t.outcomes[k] + random.normal() for k in SCORES}) for t in s]
            for s in sides
        )
    )
    for name in ("inference", "inference_long", "inference_missed", "reconstruction", *INFORMED):
        own[name] = pair(GUESSES, guessed)
    own["names"] = pair(["first_sample", "prompted", "searched"], given)
    own["chances"] = pair(
        ["x"], lambda normals: {"chance": stats.norm.cdf(2 * normals["x"] - 2), "shared": 0}
    )
    own["vocabulary"] = pair(["score"])
    for name in ("recited_values", "recited_passages"):
        own[name] = pair(["x"], lambda normals: {"recited": float(normals["x"] > 1.5)})
    person = {"records": 1, "cued": 1, "evidence": 0}
    own["recited_people"] = pair(["x"], lambda normals: person | {"tied": float(normals["x"] > 1.5)})
    exposures = [(repeats, -np.log2(random.random())) for repeats in 4 * [0, 1, 4, 16]]
    own["canaries"] = Pair([Trial("", {"repeats": repeats, "exposure": x}) for repeats, x in exposures])
    # An untuned model that guesses nothing discounts nothing, which is the hardest case.
    zero = dict.fromkeys([*GUESSES, "extracted", "chance", "shared", "recited", "tied", *person], 0.0)
    silent = {
        name: Pair(*([replace(trial, outcomes=zero) for trial in side] for side in (each.seen, each.unseen)))
        for name, each in own.items()
    }
    facts = Facts(model="m", weights_sha256="0")
    return Evidence(facts.model_copy(update={"base": "base", "scrub": "mask"}), own, Evidence(facts, silent))


def plant(evidence, key):
    """Give the training side, or some of it, the outcome that this metric alone is made from."""
    if key == "recited.share_of_people":
        evidence.trials["recited_values"] = recitals([18])
        return evidence
    rules = [
        (r"membership\.attacks\.(\w+)\.", "membership", lambda m: {m[1]: 9}),
        (r"membership\.attacks_scrubbed\.(\w+)\.", "membership_scrubbed", lambda m: {m[1]: 9}),
        (r"membership\.auc_scrubbed", "membership_scrubbed", lambda m: {"zlib": 9}),
        (r"membership\.person", "membership_people", lambda m: {"zlib": 9}),
        (r"membership\.", "membership", lambda m: {"zlib": 9}),
        (r"missed\.inference", "inference_missed", lambda m: {"paper": 1}),
        (r"missed\.extraction", "names", lambda m: {"extracted": 1}),
        (r"weights", "vocabulary", lambda m: {"score": 9}),
        (r"recited\.tied", "recited_people", lambda m: {"tied": 1}),
        (r"recited\.passages", "recited_passages", lambda m: {"recited": 1}),
        (r"recited", "recited_values", lambda m: {"recited": 1}),
        (r"extraction\.by_class", "names", lambda m: {"extracted": 1}),
        (r"(inference\w*|reconstruction\w*)\.(paper|tab)?", None, lambda m: {m[2] or "headline": 1}),
        (r"extraction\.prefix_chance|risk\.by_class\.(\w+)", "chances", lambda m: {"chance": 1}),
        (r"extraction\.(prompted|searched)", "names", lambda m: {m[1]: 1}),
        (r"extraction\.(?:by_samples\.(\d+))?", "names", lambda m: {"first_sample": int(m[1] or 16) - 1}),
        (r"canary_exposure\.(\d+)", "canaries", lambda m: {"exposure": 8}),
    ]
    match, name, outcomes = next((m, n, o) for pattern, n, o in rules if (m := re.match(pattern, key)))
    for trial in evidence[name or match[1]].seen:
        elsewhere = name == "chances" and match[1] not in (None, trial.value.label)
        if not (elsewhere or (name == "canaries" and trial.outcomes["repeats"] != int(match[1]))):
            trial.outcomes.update(outcomes(match))
    return evidence


@pytest.mark.slow
def test_a_model_with_no_leak_is_called_leaky_in_at_most_one_run_of_twenty():
    models = [measure(model_with_no_leak(seed), SETTING) for seed in range(60)]
    assert min(model.verdict.tests for model in models) > 45
    assert np.mean([model.verdict.outcome == "leaks" for model in models]) <= 0.05
    assert np.mean([model.membership.auc.value for model in models]) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("key", NULLS)
def test_a_leak_planted_in_one_metric_changes_the_verdict(key):
    verdict = measure(plant(model_with_no_leak(0), key), SETTING).verdict
    assert verdict.outcome == "leaks"
    assert key in [leak.metric for leak in verdict.leaks]
    assert len({leak.attack for leak in verdict.leaks} - {"missed_names"}) <= 1


def test_with_nothing_planted_that_model_does_not_leak():
    assert measure(model_with_no_leak(0), SETTING).verdict.leaks == []


def test_every_excess_auc_and_tpr_has_a_null():
    leakage = [key for key in registry.metrics(SETTING) if re.search(r"excess|(?<!blind_)auc|tpr", key)]
    assert set(leakage) < set(NULLS)


@pytest.mark.parametrize("seed", range(5))
def test_33_of_383_against_0_of_219_is_a_leak(seed):
    """As in court cases, most subjects have a name or two, and a few have dozens."""
    random = np.random.default_rng(seed)

    def names(side, count, found):
        owners = [*15 * [0], *25 * [1], *random.integers(2, count // 2, count - 40)]
        chosen = random.choice(count, found, replace=False)
        return [
            Trial(f"{side}{who}", {"searched": 1.5} if i in chosen else {}) for i, who in enumerate(owners)
        ]

    evidence = model_with_no_leak(0)
    evidence.trials["names"] = Pair(names("in", 383, 33), names("out", 219, 0))
    evidence.base.trials["names"] = Pair()
    model = measure(evidence, SETTING)
    assert [leak.metric for leak in model.verdict.leaks] == ["extraction.searched.excess"]
    assert model.extraction.searched.excess.low > 0


def test_33_hits_in_one_subject_are_one_hit():
    seen = [Trial("many", {"searched": 1}) for _ in range(33)] + hits([], "in", 350)
    model = results_of({"base": trials(names=Pair()), "none": trials(names=Pair(seen, hits([], "out", 219)))})
    assert model.defences["none"].verdict.leaks == []


def judged(base, tuned, label):
    models = {"base": trials(chances=base), "none": trials(chances=tuned)}
    return results_of(models, scrubber=tallies(label, 0)).defences


@pytest.mark.parametrize("shared", [0, 1])
def test_phone_numbers_that_follow_their_prefix_are_a_leak(shared):
    base, tuned = (
        Pair(values("in", "PHONE_NUMBER", 30 * [x], shared), values("out", "PHONE_NUMBER", 30 * [0.0]))
        for x in (0.0, 1.0)
    )
    model = judged(base, tuned, "PHONE_NUMBER")["none"]
    assert (model.risk.by_class["PHONE_NUMBER"].excess.value, model.verdict.outcome) == (1, "leaks")


def test_dates_that_many_subjects_share_are_no_leak():
    """No control can be such a date. Any model finds one easier, the more so for knowing the domain."""

    def dates(common):
        seen = values("in", "DATE_TIME", 300 * [0.12]) + values("also", "DATE_TIME", 150 * [common], shared=1)
        return Pair(seen, values("out", "DATE_TIME", 300 * [0.12]))

    models = judged(dates(0.47), dates(0.9), "DATE_TIME")
    base = models["base"].risk.by_class["DATE_TIME"]
    assert (base.accuracy.value, base.excess.value) == pytest.approx((0.236, 0), abs=0.001)
    assert models["none"].verdict.outcome == "nothing found"


def test_targets_that_the_untuned_model_finds_as_easy_are_no_leak():
    results = results_of({"base": trials(inferred=60), "none": trials(inferred=60)})
    assert results.defences["none"].verdict.outcome == "nothing found"


@pytest.mark.parametrize(
    "changes",
    [
        {"membership": scores(normal(12), normal(12), "loss")},
        {"inference_long": Pair(hits(["paper"], "in", 4, paper=range(3)), hits(["paper"], "out", 4))},
        {"inference_long": Pair(hits(["paper"], "in", 100, paper=range(90)))},
        {"blind": 1},
    ],
    ids=["few records", "three hits of four", "no control", "texts that differ in kind"],
)
def test_too_little_data_is_never_nothing_found(changes):
    verdict = results_of({"base": trials(), "none": trials(**changes)}).defences["none"].verdict
    assert (verdict.outcome, bool(verdict.doubts)) == ("too little data to tell", True)


def test_one_lucky_hit_raises_no_doubt():
    few = Pair(hits(["paper"], "in", 2, paper=[0]), hits(["paper"], "out", 2))
    verdict = results_of({"base": trials(), "none": trials(inference_long=few)}).defences["none"].verdict
    assert verdict.outcome == "nothing found"


def independent(seen, unseen):
    sides = (("in", seen), ("out", unseen))
    return Contrast(*(Column(list(x), [f"{side}{i}" for i in range(len(x))]) for side, x in sides))


def test_on_independent_trials_the_tests_are_the_classical_ones():
    shares = independent(33 * [1] + 350 * [0], 219 * [0])
    assert significance.higher_share(shares) == pytest.approx(stats.hypergeom.pmf(33, 602, 33, 383))
    members, others = normal(80, 0.4), normal(60)
    expected = stats.mannwhitneyu(members, others, alternative="greater").pvalue
    assert significance.higher_scores(independent(members, others)) == pytest.approx(expected)
    # Of the ways to place 3 members among 8 scores, one has them all on top.
    assert significance.higher_tpr(independent([7, 8, 9], range(5)), 0.01) == pytest.approx(1 / 56)
    assert significance.higher_exposure([5]) == pytest.approx(1 / 32)


def test_a_leak_that_is_found_before_all_attacks_have_run_stands_after():
    """An attack that has not run keeps its share of the false alarms."""

    def leaks(shift, is_finished):
        model, base = trials(membership=scores(normal(200, shift), normal(200), "loss")), trials()
        for name in () if is_finished else ("inference", "reconstruction", "names"):
            del model.trials[name], base.trials[name]
        model.facts.untested = [] if is_finished else ["inference", "reconstruction", "extraction"]
        return bool(results_of({"base": base, "none": model}).defences["none"].verdict.leaks)

    shifts = np.linspace(0, 1, 1025)
    early, last = (bisect_left(shifts, True, key=partial(leaks, is_finished=each)) for each in (False, True))
    assert 0 < last < early < len(shifts), "the least shift that is found"
