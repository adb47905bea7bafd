"""What of a run's settings may be published. A path may name a subject, and a pattern may spell PII."""

import re
from pathlib import Path
from typing import Any

from leakgauge.configs.schema import RANDOM_GPT2

LOCAL = "a local folder"
UNPUBLISHED = {
    "data": ("path", "sheet"),
    "detector": ("roster", "patterns", "allow"),
    "external": ("checkpoint", "heldout", "model", "system_prompt"),
    "ledger": ("path",),
}
# Each is an id on the hub, or else a path.
HUB_IDS = {
    "data": ("hub",),
    "model": ("name",),
    "detector": ("model", "second_model", "vocabulary"),
    "attacks": ("mask_filler",),
}


def public_name(name: str) -> str:
    """A hub id as it is, and nothing of a path."""
    on_the_hub = re.fullmatch(r"\w[\w.-]*(?:/[\w.-]+)?", name) and not Path(name).exists()
    return name if on_the_hub or name == RANDOM_GPT2 else LOCAL


def public_config(config: dict[str, Any]) -> dict[str, Any]:
    """Of a run, or of one of its defences."""

    def public(section: str, settings: Any) -> Any:
        if section == "defences":
            return list(map(public_config, settings))
        if not isinstance(settings, dict):
            return settings
        return {
            key: public_name(value) if value and key in HUB_IDS.get(section, ()) else value
            for key, value in settings.items()
            if key not in UNPUBLISHED.get(section, ())
        }

    return {
        section: public(section, settings)
        for section, settings in config.items()
        if section not in ("output", "policy")
    }
