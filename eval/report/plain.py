"""The report's first screen, in plain words and natural frequencies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from leakgauge.eval.metrics.results import DefenceResults, Estimate, Results
from leakgauge.eval.report import prose
from leakgauge.eval.report.findings import leaks, membership_leaks, value_leaks
from leakgauge.pipeline.privacy.guarantee import show_epsilon

FAINT_AUC = 0.6
NEVER_TRIED = (
    "an attacker who knows a record's other personal details",
    "guessing traits such as health or religion",
    "linking to outside data",
    "adversarial prompts, further training, or reading the weights directly",
)


@dataclass(frozen=True)
class Card:
    name: str
    leaks: bool
    verdict: str
    lines: dict[str, str]


def cards(results: Results) -> list[Card]:
    return [
        Card(name, bool(leaks(model)), _verdict(model), dict(_lines(results, model)))
        for name, model in results.defences.items()
        if model.base
    ]


def not_run(results: Results) -> list[str]:
    """leakgauge's own attacks that this run lacks, each with the reason."""
    tuned = [model for model in results.defences.values() if model.base]
    unasked = "needs control of training" if results.setting.external else "not asked for"
    lacking = {
        f"a shadow model ({unasked})": not any(m.membership.attacks["shadow"].auc.n for m in tuned),
        f"planted canaries ({unasked})": not any(m.canary_exposure for m in tuned),
        f"an audit of ε ({unasked})": not any(m.audit for m in tuned),
        "whether a person was trained on (no unseen people)": not any(
            m.membership.person.auc.n for m in tuned
        ),
        "guessing names (too few names)": not any(m.inference.accuracy.n for m in tuned),
    }
    return [attack for attack, lacks in lacking.items() if lacks]


def _verdict(model: DefenceResults) -> str:
    leaked = ["names or secrets"] if any(value_leaks(model)) else []
    if any(membership_leaks(model.membership)):
        attacks = [*model.membership.every_attack, model.membership.person]
        outright = any(a.tpr_at_1pct_fpr.above(0.01) or a.auc.above(FAINT_AUC) for a in attacks)
        leaked.append("which records it saw" if outright else "hints of which records it saw")
    if leaked:
        return f"Leaks {', and '.join(leaked)}."
    if not model.membership.valid:
        return "Could not be judged."
    return "No clear leak found; one may still exist."


def _lines(results: Results, model: DefenceResults) -> Iterator[tuple[str, str]]:
    membership, inference, searched = model.membership, model.inference, model.extraction.searched
    shares = (attack.tpr_at_1pct_fpr for attack in membership.every_attack)
    spotted = max(shares, key=lambda share: (share.low or 0, share.value or 0))
    yield (
        "Records",
        f"Of 100 training records, the best attack spotted {_of_100(spotted)}; chance gives 1."
        if membership.valid
        else "Not tested: the training and held-out texts differ even without the model.",
    )
    if inference.accuracy.n:
        yield (
            "Names",
            f"Of 100 names, each in a list of {results.setting.candidates}, the attacker picked "
            f"{_of_100(inference.accuracy)}{_unseen(inference.control)}. With no list it drew out "
            f"{_of_100(searched.recall)}{_unseen(searched.control)}.",
        )
    else:
        yield "Names", "Not tested: the text holds too few names."
    yield "Cost", _cost(results, model)
    yield "Guarantee", _guarantee(results, model)


def _of_100(share: Estimate) -> str:
    if share.value is None or share.low is None or share.high is None:
        return "none"
    count = "under 1" if 0 < share.value < 0.005 else round(100 * share.value)
    return f"{count} ({math.floor(100 * share.low)} to {math.ceil(100 * share.high)})"


def _unseen(control: Estimate) -> str:
    return "" if control.value is None else f", against {round(100 * control.value)} for people it never saw"


def _cost(results: Results, model: DefenceResults) -> str:
    """Against the best model with no defence that started from the same one."""
    plain = [m for m in results.defences.values() if m.base == model.base and not (m.privacy or m.scrub)]
    against = {"the untuned model": results.defences[str(model.base)]}
    if plain and (model.privacy or model.scrub):
        against = {"with no defence": min(plain, key=lambda m: m.perplexity.value or math.inf)} | against
    ratios = {who: (model.perplexity.value or 1) / (m.perplexity.value or 1) for who, m in against.items()}
    changes = (f"{abs(r - 1):.0%} {'more' if r > 1 else 'less'} than {who}" for who, r in ratios.items())
    return f"New text surprises it {', and '.join(changes)}."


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
