"""Each piece of advice, on a run that should get it and on one that should not."""

import math

import pytest

from invented import PRIVACY, results_of, tallies, trials
from leakgauge.configs.policy import Policy
from leakgauge.data.readers.subjects import SubjectCount
from leakgauge.eval.metrics.costs import cost_of
from leakgauge.eval.metrics.results import Epochs
from leakgauge.eval.metrics.trials import Pair, Trial, Value
from leakgauge.eval.report import formats, glance
from leakgauge.eval.report.advice import advice
from leakgauge.eval.report.page import Page

LENIENT = Policy(at_most={"membership.auc": 0.7})
NO_COLUMN = SubjectCount(None, 0, 1300)


def model(perplexity=20.0, overfit=None, outside=None, **options):
    losses = {"loss": 10 * math.log(perplexity), "loss_outside_pii": 10 * math.log(outside or perplexity)}
    heldout = [Trial(who, losses | {"tokens": 10, "tokens_outside_pii": 10}) for who in "ab"]
    made = trials(heldout=Pair(unseen=heldout), **options)
    made.facts.epochs = overfit and Epochs(control_loss=[3, 2, 2.5], best=2, overfit=overfit)
    return made


def run(scrubber=None, setting=None, **models):
    results = results_of({"base": model(40)} | models, scrubber=scrubber)
    results.setting = results.setting.model_copy(update={"policy": LENIENT} | (setting or {}))
    return results


def chances(when_repeated):
    def group(records, chance):
        values = (Value(f"{records} {i}", "PERSON", f"{records} {i}", records, 1, False) for i in range(60))
        return [Trial(value.subject, {"chance": chance, "shared": 0}, value) for value in values]

    return Pair(group(1, 0.05) + group(8, when_repeated))


def with_copies(copies, when_repeated):
    base = model(40, chances=chances(0.05))
    return run(base=base, none=model(shift=1, chances=chances(when_repeated)), setting={"copies": copies})


def by_record(unit="record", **setting):
    return run(dp=model(privacy=PRIVACY.model_copy(update={"unit": unit})), setting=setting)


CASES = {
    "data.deduplicate": (
        lambda: with_copies(300, 0.9),
        lambda: with_copies(300, 0.05),
        lambda: with_copies(0, 0.9),
    ),
    "train.epochs=2": (lambda: run(none=model(overfit=1.3)), lambda: run(none=model(overfit=1.0))),
    "detector.roster": (
        lambda: run(tallies("PERSON", 3), scrub=model(scrub="mask")),
        lambda: run(tallies("PERSON", 0), scrub=model(scrub="mask")),
        lambda: run(tallies("DATE_TIME", 3), scrub=model(scrub="mask")),
    ),
    "privacy.unit=subject": (
        lambda: by_record(records_a_subject=4),
        lambda: by_record(records_a_subject=1),
        lambda: by_record("subject", records_a_subject=4),
    ),
    "data.subject_column": (
        lambda: by_record(subjects=NO_COLUMN, recurring_identifiers=9),
        lambda: by_record(subjects=NO_COLUMN),
    ),
    "Give more in data.path": (lambda: run(none=model(shift=0.45)), lambda: run(none=model())),
    "Add dp": (lambda: run(none=model(shift=2)), lambda: run(none=model(shift=2), scrub=model(scrub="mask"))),
    "privacy.target_epsilon": (lambda: run(dp=model(shift=2, privacy=PRIVACY)), by_record),
    "leakgauge ship": (by_record, lambda: run(none=model(shift=2)), lambda: run(none=model(50))),
}


@pytest.mark.parametrize("change", CASES)
def test_advice_follows_the_evidence(change):
    runs = [make() for make in CASES[change]]
    given = [any(change in step.change for step in advice(each, glance.decision_of(each))) for each in runs]
    assert given == [True] + (len(runs) - 1) * [False]


def test_costs_are_outside_pii_and_against_the_best_epoch():
    results = run(none=model(15, overfit=1.5), scrub=model(90, outside=20, scrub="mask"))
    cost = cost_of(results, results.defences["scrub"])
    assert (cost.own, cost.best, cost.gain_kept) == pytest.approx((20, 10, 0.5))


@pytest.mark.parametrize(
    ("models", "answer"),
    [
        ({"none": {"shift": 2}, "a": {"perplexity": 30}, "b": {"perplexity": 25}}, "Ship b."),
        ({"none": {"shift": 2}, "a": {"shift": 0.45}}, "No model may ship. The evidence on a is not"),
        ({"none": {"perplexity": 50}}, "Ship none of these."),
    ],
)
def test_the_page_begins_with_which_model_to_ship(models, answer):
    page = Page.of(run(**{name: model(**options) for name, options in models.items()}))
    assert answer in formats.markdown(page)[:200]
