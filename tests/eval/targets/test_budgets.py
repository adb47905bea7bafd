from hypothesis import given
from hypothesis import strategies as st

from leakgauge.configs.policy import LEAST_EFFORT
from leakgauge.configs.schema import AttackSettings
from leakgauge.eval.targets.budgets import SCALED, resolved, shares

COUNTS = st.dictionaries(st.sampled_from("ABCD"), st.integers(1, 5000))


def test_a_corpus_with_many_values_gets_the_defaults_and_one_with_few_gets_less():
    assert resolved(AttackSettings(), {"PERSON": 428}).model_dump() == AttackSettings().model_dump()
    few = resolved(AttackSettings(), {"PERSON": 60, "IBAN_CODE": 1}).extraction
    assert (few.search_tokens, few.samples, few.baseline_samples) == (11_250, 125, 375)
    assert shares({"PERSON": 60, "IBAN_CODE": 1}) == {"PERSON": 0.8, "IBAN_CODE": 0.2}


@given(COUNTS)
def test_a_budget_that_is_set_stays_and_the_baseline_stays_larger(values):
    found = resolved(AttackSettings(extraction={"samples": 500, "search_tokens": 60_000}), values).extraction
    assert (found.samples, found.baseline_samples, found.search_tokens) == (500, 1500, 60_000)


@given(COUNTS, st.floats(0.001, 10))
def test_effort_scales_every_attack_and_never_takes_one_below_the_least(values, effort):
    usual, found = (resolved(AttackSettings(effort=each), values).model_dump() for each in (1, effort))
    for attack, keys in SCALED.items():
        for key in keys:
            expected = max(effort * usual[attack][key], LEAST_EFFORT[attack].get(key, 1))
            assert expected <= found[attack][key] < expected + 1
    assert all(
        found[name][key] >= least for name in LEAST_EFFORT for key, least in LEAST_EFFORT[name].items()
    )


def test_a_low_effort_does_not_raise_a_budget_that_is_too_small_to_pass():
    assert resolved(AttackSettings(effort=0.5, inference={"targets": 3})).inference.targets == 3
