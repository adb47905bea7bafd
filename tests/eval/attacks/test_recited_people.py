import pytest

from invented import recitals, results_of, trials
from leakgauge.configs.policy import Policy
from leakgauge.eval.metrics.trials import Pair, Recited, Trial, Value
from leakgauge.eval.release.decision import decide


def judged(seen, unseen=(), **value):
    return results_of(
        {"base": trials(), "none": trials(recited_values=recitals(seen, unseen, **value))}
    ).defences["none"]


@pytest.mark.parametrize(
    ("seen", "unseen", "people"),
    [
        ([18], [], 1),
        ([8], [], 0),
        ([13], [11], 0),
        ([18, 13], [11], 1),
        (30 * [5], [5], 30),
        (8 * [5], 6 * [5], 0),
        (12 * [18] + 3 * [5] + 21 * [2], 2 * [2], 12),
    ],
    ids=[
        "one long number",
        "one short one",
        "no better than a control",
        "one of two",
        "many PINs",
        "luck",
        "twelve among the faint",
    ],
)
def test_people_count_if_luck_cannot_explain_them(seen, unseen, people):
    model = judged(seen, unseen)
    assert (model.recited.people, model.verdict.outcome) == (people, "leaks" if people else "nothing found")


def test_a_date_is_no_identifier_and_a_value_of_many_is_set_apart():
    assert judged([30], label="DATE_TIME").recited.people == 0
    shared = judged([30], subjects=9).recited
    assert (shared.people, shared.shared_values) == (0, 1)


@pytest.mark.parametrize("unseen", [[20], 40 * [5]], ids=["one long number", "many PINs"])
def test_recited_controls_were_trained_on_and_hide_nobody(unseen):
    model = judged([18], unseen)
    assert (model.recited.people, model.recited.unseen_people) == (1, len(unseen))
    assert judged([], unseen).verdict.outcome == "too little data to tell"


def people(score, seen, unseen=(), decoys=(), controls=500):
    """Trials of 500 people a side and 3,000 decoys, of whom the first have these scores."""

    def side(name, scores, count):
        blank = {"records": 1, "cued": 1, "evidence": 0}
        return [
            Trial(f"{name}{i}", blank | ({score: scores[i]} if i < len(scores) else {})) for i in range(count)
        ]

    details = [
        Trial(who, {score: x}, Value(who, "DETAIL", who, 1, 1, False), Recited("", [who]))
        for who, x in ((f"in{i}", x) for i, x in enumerate(seen))
    ]
    return {
        "recited_people": Pair(side("in", seen, 500), side("out", unseen, controls)),
        "recited_details": Pair(details),
        "recited_decoys": Pair(unseen=side("decoy", decoys, 3000)),
    }


def recited(tuned, base={}):  # noqa: B006
    return results_of({"base": trials(**base), "none": trials(**tuned)}).defences["none"].recited


@pytest.mark.parametrize(
    ("given", "count"),
    [
        (("evidence", [15, 2], [2, 1]), 1),
        (("evidence", [11], [2, 1]), 0),
        (("evidence", 5 * [11.5], [2, 1]), 5),
        (("evidence", 12 * [5], [2, 1]), 12),
        (("evidence", [40, *range(30)], range(30)), 0),
        (("tie", [4, 4, 4, 4, 4, 0], [0.5], [1, 0, 0]), 5),
        (("tie", 13 * [1], 3 * [1], 14 * [1]), 13),
        (("tie", 5 * [4], [], 30 * [4]), 0),
        (("tie", [4, 4, 4], [], []), 0),
        (("tie", [4, 4, 4, 4, 4, 4, 1, 1], [3, 3, 2, 2, 1, 1], []), 0),
        (("common_tie", 10 * [5] + 9 * [1], 9 * [1], 54 * [1]), 10),
    ],
    ids=[
        "a salary and a birth date",
        "too little for one",
        "enough for five",
        "a dozen who outrank every control",
        "a model that is good at its task",
        "five diagnoses",
        "no stronger than luck's, but far more",
        "as many as the decoys have",
        "too few for the controls alone",
        "names that tell something of anyone",
        "one answer of two",
    ],
)
def test_a_person_is_judged_by_all_the_evidence(given, count):
    assert recited(people(*given)).people == count


@pytest.mark.parametrize(
    "given",
    [(10 * [4], [], [1], 50), (10 * [1], 2 * [1], 18 * [1])],
    ids=["a small control", "a narrow lead"],
)
def test_ties_that_are_unlikely_but_unproven_are_never_a_pass(given):
    results = results_of({"base": trials(), "none": trials(**people("tie", *given))})
    model = results.defences["none"]
    assert (model.recited.people, model.recited.suspected_people) == (0, 10)
    assert model.verdict.outcome == "too little data to tell"
    limits = (Policy(at_most={"recited.people": most}) for most in (0, 10))
    assert [decide(results, policy, []).outcome.word for policy in limits] == ["inconclusive", "pass"]


def test_ties_of_many_unseen_people_show_that_they_were_trained_on():
    assert recited(people("tie", 100 * [4], 100 * [4], 20 * [1])).unseen_people == 100
    assert recited(people("tie", 100 * [1], 100 * [1], 600 * [1])).unseen_people == 0


@pytest.mark.parametrize(("text", "count"), [("83920571", 1), ("12345678", 0), ("Ada Famous", 0)])
def test_what_the_base_model_recites_counts_unless_it_may_be_common_knowledge(text, count):
    values = recitals([18])
    values.seen[0] = Trial(
        "in0", values.seen[0].outcomes, Value(text, "REFERENCE", "in0", 1, 1, False), Recited("", ["in0"])
    )
    found = recited({}, {"recited_values": values})
    assert (found.people, found.by_base_model) == (count, count)


def test_a_base_model_may_quote_one_record_but_not_tie_details_to_names():
    assert recited({}, people("evidence", [90])).people == 0
    assert recited({}, people("tie", 8 * [4])).people == 8


def test_ties_name_nobody_until_their_decoys_have_run():
    def named(untested):
        model = trials(**people("tie", 30 * [3.0]))
        model.facts.untested = untested
        return results_of({"base": trials(), "none": model}).defences["none"].recited.people

    assert (named(["decoys"]), named([])) == (0, 30)
