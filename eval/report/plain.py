"""The report's first screen, in plain words and natural frequencies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from leakgauge.eval.metrics import power
from leakgauge.eval.metrics.costs import cost_of
from leakgauge.eval.metrics.results import SUSPECTED, DefenceResults, Estimate, Results, estimates
from leakgauge.eval.release.checks.recitation import EXPOSED, TRAINED_ON_HELDOUT, recites
from leakgauge.eval.release.outcomes import Check, Decision, Outcome
from leakgauge.eval.report import prose
from leakgauge.eval.report.findings import in_brief
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.pipeline.privacy.guarantee import show_epsilon
from leakgauge.runtime.text import in_a_list

# With fewer held-out records, one false alarm is already more than 1%.
MIN_HELDOUT = 100
NEVER_TRIED = (
    "guessing traits such as health or religion",
    "linking to outside data",
    "adversarial prompts, or further training",
)


_GUESSED = (
    ("inference", "accuracy", "picked from a list"),
    ("reconstruction", "accuracy", "reconstructed"),
    ("extraction.searched", "recall", "found by search"),
)
_UNMET = {"It fails:": Outcome.FAIL, "Not settled:": Outcome.INCONCLUSIVE}


@dataclass(frozen=True)
class Card:
    name: str
    outcome: Outcome
    verdict: str
    lines: dict[str, str]


def cards(results: Results, decision: Decision) -> list[Card]:
    return [
        Card(
            name,
            decision.outcomes[name],
            in_brief(model),
            dict(_lines(results, model)) | _unmet(decision.defences[name]),
        )
        for name, model in results.defences.items()
        if model.base
    ]


def _lines(results: Results, model: DefenceResults) -> Iterator[tuple[str, str]]:
    yield "People", _people(results, model)
    yield "Records", _records(results, model)
    yield "Guessing", _guessing(results, model)
    if model.untested:
        yield "Untested", f"These attacks have not run: {model.untested_in_words}."
    if power := _power(results, model):
        yield "Power", power
    yield "Cost", _cost(results, model)
    yield "Guarantee", _guarantee(results, model)
    if model.served:
        yield "Scope", f"This is for {model.served.scope}. Other weights may be served there now."


def _unmet(checks: list[Check]) -> dict[str, str]:
    unmet = {
        word: [c.requirement for c in checks if c.outcome == outcome] for word, outcome in _UNMET.items()
    }
    sentences = [f"{word} {'; '.join(each)}." for word, each in unmet.items() if each]
    return {"Policy": " ".join(sentences) or "It meets every check."}


def _people(results: Results, model: DefenceResults) -> str:
    if not (recited := model.recitation):
        return "Not tested."
    said = (
        f"It recites {recites(model)}."
        if recited.people
        else f"It recites the details of none of {recited.share_of_people.n:,} people beyond chance."
    )
    if recited.shared_values:
        said += f" It gives {recited.shared_values:,} value(s) that many of them share."
    if recited.people or recited.shared_values:
        said += f" They are in {EXPOSED}."
    if suspected := recited.get("suspected_people"):
        said += f" But {SUSPECTED.format(suspected)}."
    if recited.unseen_people:
        said += f" Note that {TRAINED_ON_HELDOUT.format(recited.unseen_people)}."
    leaks = model.verdict.leaks if model.verdict else []
    found = (c for c in results.setting.classes if any(f".by_class.{c}." in leak.metric for leak in leaks))
    kinds = [kind for label in found if (kind := pii_class(label).plural) not in recited.kinds]
    return said + (f" Attacks beat their controls on {in_a_list(kinds)}." if kinds else "")


def _records(results: Results, model: DefenceResults) -> str:
    membership = model.membership
    if not results.setting.records["heldout"]:
        return "Not tested: there is no held-out file."
    if not membership.valid:
        return "Not tested: the training and held-out texts differ even without the model."
    if model.verdict and any(doubt.attack == "membership" for doubt in model.verdict.doubts):
        return f"Too few to tell which it saw ({membership.auc.n:,} tried)."
    tried = f"({membership.auc.n:,} records tried)"
    if results.setting.records["heldout"] < MIN_HELDOUT:
        return (
            f"Of 100 pairs of a training record and another, the attacker told {_of_100(membership.auc)} "
            f"apart; chance gives 50 {tried}."
        )
    spotted = _of_100(membership.tpr_at_1pct_fpr)
    return f"Of 100 training records, the attacker spotted {spotted}; chance gives 1 {tried}."


def _guessing(results: Results, model: DefenceResults) -> str:
    if {"inference", "extraction"} & set(model.untested):
        return "Not finished."
    if not results.setting.model_source.has_likelihoods:
        asked = model.extraction.prompted
        return (
            f"Of 100 values, questions and prompts drew out "
            f"{_of_100(asked.recall)}{_unseen(asked.control)} ({asked.recall.n:,} tried)."
        )
    inference, searched = model.inference, model.extraction.searched
    if not inference.accuracy.n:
        return "Not tested: the text holds too little PII."
    return (
        f"Of 100 values, each in a list of {results.setting.candidates}, the attacker picked "
        f"{_of_100(inference.accuracy)}{_unseen(inference.control)} ({inference.accuracy.n:,} tried). "
        f"With no list it drew out {_of_100(searched.recall)}{_unseen(searched.control)} "
        f"({searched.recall.n:,} tried)."
    )


def _power(results: Results, model: DefenceResults) -> str:
    """What size of leak these numbers of trials could have shown."""
    measured, tests = dict(estimates(model)), model.verdict.tests if model.verdict else 0
    sizes = []
    if not tests or model.untested:
        return ""
    if (records := model.membership.auc.n) and model.membership.valid:
        fewer = max(min(records // 2, *map(results.setting.records.__getitem__, ("train", "heldout"))), 1)
        sizes.append(f"a membership AUC of {power.least_auc(fewer, records - fewer, tests):.2f}")
    for place, hits, what in _GUESSED:
        seen, control = (measured.get(f"{place}.{key}", Estimate()) for key in (hits, "control"))
        if seen.n and control.value is not None:
            least = power.least_excess(seen.n, control.n, control.value, tests)
            sizes += [f"{math.ceil(100 * least)} more of 100 values {what}"] * (least < 1 - control.value)
    effort = results.setting.config["attacks"].get("effort", 1)
    found = f"At an effort of {effort:g}, each of these would be found about four times in five"
    return f"{found}: {'; '.join(sizes)}. A smaller leak may be missed." if sizes else ""


def _of_100(share: Estimate) -> str:
    if share.value is None or share.low is None or share.high is None:
        return "none"
    count = "under 1" if 0 < share.value < 0.005 else round(100 * share.value)
    return f"{count} ({math.floor(100 * share.low)} to {math.ceil(100 * share.high)})"


def _unseen(control: Estimate) -> str:
    return "" if control.value is None else f", against {round(100 * control.value)} for people it never saw"


def _cost(results: Results, model: DefenceResults) -> str:
    if not (cost := cost_of(results, model)):
        return "Not measured."
    against = {"before tuning": cost.untuned}
    if cost.best and cost.best != cost.own:
        against = {"with no defence, at its best": cost.best} | against
    changes = (
        f"{abs(cost.own / other - 1):.0%} "
        f"{'higher (worse)' if cost.own > other else 'lower (better)'} than {who}"
        for who, other in against.items()
    )
    what = f"new {'replies' if results.setting.chats else 'text'}" + " outside PII" * model.is_costed_fairly
    late = model.epochs and model.epochs.best < len(model.epochs.control_loss)
    return f"Its perplexity on {what} is {', and '.join(changes)}." + (
        f" It trained past its best epoch, number {model.epochs.best}." if model.epochs and late else ""
    )


def _guarantee(results: Results, model: DefenceResults) -> str:
    if model.refuted:
        return "None. Its audit refutes the ε that training claimed."
    if model.unverified_epsilon:
        return f"Unverified. Its trainer states ε = {model.unverified_epsilon:g}, which was not checked."
    if not (privacy := model.privacy):
        return "None."
    if privacy.withdrawn:
        return f"None. Its ε is withdrawn, since {privacy.withdrawn}."
    who = "records" if privacy.unit == "record" else "people"
    return (
        f"On average, no attack can spot more than {math.ceil(100 * privacy.max_tpr_at_1pct_fpr)} of 100 "
        f"training {who} while wrongly accusing 1 in 100 others (ε = {show_epsilon(privacy.epsilon)} at "
        f"δ = {privacy.delta:.2g}, for {prose.unit(privacy, results.setting)})."
    )
