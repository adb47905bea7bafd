"""The model card of a shipped model. It holds no figure that was measured on the private text."""

from collections.abc import Sequence
from datetime import date

from leakgauge.configs.schema import Config
from leakgauge.eval.gate.decision import Check
from leakgauge.eval.metrics.results import Facts, Setting
from leakgauge.eval.redaction import public_name
from leakgauge.eval.report import formats, prose

NOT_COVERED = (
    "Other models that were trained on the same people. Their ε add up.",
    "The choice of settings, the number of units, and the decision to release these weights.",
    "Whatever the base model already knew.",
    "Attacks on floating-point noise or on timing.",
)


def model_card(facts: Facts, defence: str, config: Config, setting: Setting, checks: Sequence[Check]) -> str:
    assert facts.recipe
    statement = prose.statement(facts.privacy, setting) if facts.privacy else {}
    statement.pop("Subjects", None)
    return formats.in_markdown(
        "card.md.jinja",
        name=config.name,
        model=facts.model,
        version=setting.versions["leakgauge"],
        date=date.today().isoformat(),
        chats=setting.chats,
        defence=defence,
        has_adapter=facts.recipe.lora_rank,
        statement=statement,
        not_covered=[prose.BEYOND_THE_UNIT[facts.privacy.unit], *NOT_COVERED] if facts.privacy else [],
        recipe=prose.recipe(facts.recipe),
        scrubbed=_scrubbed(facts, config),
        checks=list(dict.fromkeys(check.requirement for check in checks)),
        weights=facts.weights_sha256,
    )


def _scrubbed(facts: Facts, config: Config) -> str:
    if not facts.scrub:
        return "Nothing. The model was trained on the text as it was."
    classes = ", ".join(config.scrub.classes) if config.scrub.classes else "Every class of PII"
    roster = ", a roster" * bool(config.detector.roster)
    return (
        f"{classes} that {public_name(config.detector.model)}{roster} and leakgauge's rules found "
        f"gave way to a "
        f"{facts.scrub}. No scrubber finds everything."
    )
