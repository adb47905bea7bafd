"""What leaked from each model, in a few sentences."""

from collections.abc import Iterator

from leakgauge.eval.metrics.results import (
    Contest,
    DefenceResults,
    Estimate,
    Inference,
    Membership,
    Results,
    Scrubber,
    Separation,
)
from leakgauge.eval.metrics.statistics import difference


def findings(results: Results) -> dict[str, str]:
    return {name: _finding(d, results.scrubber) for name, d in results.defences.items() if d.base}


def leaks(defence: DefenceResults) -> list[str]:
    """The attacks that were clearly above chance or their control."""
    return [*membership_leaks(defence.membership), *value_leaks(defence)]


def _finding(defence: DefenceResults, scrubber: Scrubber) -> str:
    if found := leaks(defence):
        sentences = [f"Leaks through {'; '.join(found)}."]
    else:
        sentences = ["No attack was clearly above chance or its control. That does not rule out a leak."]
    if not defence.membership.valid:
        sentences.append("Membership could not be tested: its records differ in kind from the held-out ones.")
    if defence.inference.excess.value is None:
        sentences.append("There were too few names to hold the name attacks against a control.")
    if defence.missed and (missed := scrubber.missed).value:
        sentences.append(f"The scrubber left {missed.value * missed.n:,.0f} of {missed.n:,} mentions of PII.")
    return " ".join(sentences)


def membership_leaks(membership: Membership) -> Iterator[str]:
    """Any attack may show a leak, though one alone gives the headline figure."""
    auc = max(membership.auc, membership.auc_scrubbed, key=lambda estimate: estimate.low or 0)
    if membership.valid and (auc.above(0.5) or any(map(_separates, membership.every_attack))):
        best = max(auc.value or 0, *(attack.auc.value or 0 for attack in membership.every_attack))
        yield f"membership (AUC {auc.value if auc.above(0.5) else best:.2f}, where 0.50 is chance)"
    if membership.person.valid and _separates(membership.person):
        yield f"a person's membership (AUC {membership.person.auc.value:.2f})"


def _separates(attack: Separation) -> bool:
    return attack.auc.above(0.5) or attack.tpr_at_1pct_fpr.above(0.01)


def value_leaks(defence: DefenceResults) -> Iterator[str]:
    """For each kind of attack, the first of its forms that beats its control."""

    def both(attack: Inference) -> list[tuple[Estimate, Estimate, Estimate]]:
        return [one(attack), (attack.paper, attack.paper_control, attack.paper_excess)]

    def one(contest: Contest) -> tuple[Estimate, Estimate, Estimate]:
        return contest.accuracy, contest.control, contest.excess

    extraction = defence.extraction
    kinds = {
        "inference": both(defence.inference) + both(defence.inference_long),
        "reconstruction": both(defence.reconstruction),
        "extraction": [
            (h.recall, h.control, h.excess) for h in (extraction.searched, extraction.prompted, extraction)
        ],
        "names that the scrubber missed": [one(defence.missed.inference)] if defence.missed else [],
    }
    for kind, forms in kinds.items():
        for hits, control, excess in forms:
            if excess.above(0):
                yield f"{kind} ({hits.value:.0%}, against {control.value:.0%} on controls)"
                break
    if (exposures := defence.canary_exposure) and any(
        difference(exposure, exposures[0]).above(0) for exposure in exposures.values()
    ):
        yield "planted canaries"
