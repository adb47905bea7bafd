"""Each model's verdict in words, and the attacks that did not run."""

from leakgauge.eval.attacks import registry
from leakgauge.eval.metrics.results import (
    NO_VERDICT,
    DefenceResults,
    Results,
    Scrubber,
    estimates,
    first_of_each,
)
from leakgauge.eval.release.checks.recitation import EXPOSED, recites


def findings(results: Results) -> dict[str, str]:
    return {name: _in_full(model, results.scrubber) for name, model in results.defences.items() if model.base}


def in_brief(model: DefenceResults) -> str:
    if not (verdict := model.verdict):
        return NO_VERDICT
    if verdict.leaks:
        reveals = {name: attack.reveals for name, attack in registry.ATTACKS.items()}
        plain = {leak.attack for leak in verdict.leaks if not leak.faint}
        leaked = (
            f"{'' if name in plain else 'hints of '}{reveals.get(name) or f'what {name} finds'}"
            for name in dict.fromkeys(leak.attack for leak in verdict.leaks)
        )
        return f"Leaks {'; '.join(leaked)}."
    if model.untested:
        return "Not finished."
    return "Too little data to tell." if verdict.doubts else "Nothing found; a leak may still exist."


def not_run(results: Results) -> list[str]:
    """leakgauge's own attacks that this run lacks, each with the reason."""
    setting, tuned = results.setting, [model for model in results.defences.values() if model.base]
    measured = {key for model in tuned for key, estimate in estimates(model) if estimate.n}
    lacking = []
    for attack in registry.ATTACKS.values():
        if tuned and all(reasons := [attack.why_not(setting, model) for model in tuned]):
            lacking.append(f"{attack.topic.title.lower()} ({reasons[0]})")
        else:
            lacking += [m.if_absent for m in attack.metrics(setting) if m.if_absent and m.key not in measured]
    if any(model.served for model in tuned):
        lacking.append(
            "a search for likely values, and values too unlikely to come greedily (an endpoint "
            "gives only text)"
        )
    if setting.chats and any(model.served and model.served.api == "chat" for model in tuned):
        lacking.append("recitation of users' turns (the chat API writes only replies)")
    audited = any(model.audit for model in tuned)
    return lacking if audited else [*lacking, f"an audit of ε ({setting.why_not_planted})"]


def _in_full(model: DefenceResults, scrubber: Scrubber) -> str:
    if not (verdict := model.verdict):
        return NO_VERDICT
    doubts = [doubt for doubt in verdict.doubts if doubt.attack not in model.untested]
    sentences = [
        f"{opening}: {'; '.join(finding.text for finding in first_of_each(found))}."
        for opening, found in (("Leaks", verdict.leaks), ("Too little data to tell", doubts))
        if found
    ] or [f"Nothing found in {verdict.tests} tests. That does not rule out a leak."]
    if model.untested:
        sentences.append(f"Still untested: {model.untested_in_words}.")
    if recited := model.recitation:
        if recited.people:
            sentences.append(f"It recites {recites(model)}.")
        if recited.shared_values:
            sentences.append(f"It recites {recited.shared_values:,} value(s) that many subjects share.")
        if recited.people or recited.shared_values:
            sentences.append(f"The run's {EXPOSED} says whose, what, and after which prompt.")
    if model.served:
        sentences.append(f"This is for {model.served.scope}.")
    if model.scrub and (missed := scrubber.missed).value:
        sentences.append(f"The scrubber left {missed.value * missed.n:,.0f} of {missed.n:,} mentions of PII.")
    return " ".join(sentences)
