"""The command line's steps as functions. Bad input raises LeakgaugeError."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from leakgauge.configs.loading import load_config
from leakgauge.configs.policy import Policy, load_policy
from leakgauge.errors import LeakgaugeError

if TYPE_CHECKING:
    from leakgauge.eval.audit.auditing import audit
    from leakgauge.eval.evaluation import evaluate
    from leakgauge.eval.forecast import forecast
    from leakgauge.eval.gate.decision import Outcome
    from leakgauge.eval.gate.gating import gate
    from leakgauge.eval.report.publishing import compare, read_results, republish
    from leakgauge.eval.shipping import ship
    from leakgauge.pipeline.downloading import download
    from leakgauge.pipeline.exporting import split
    from leakgauge.pipeline.finetuning import finetune
    from leakgauge.pipeline.tuning import tune

__all__ = [
    "LeakgaugeError",
    "Outcome",
    "Policy",
    "audit",
    "compare",
    "download",
    "evaluate",
    "finetune",
    "forecast",
    "gate",
    "load_config",
    "load_policy",
    "read_results",
    "republish",
    "ship",
    "split",
    "tune",
]

_HOMES = {
    "audit": "eval.audit.auditing",
    "evaluate": "eval.evaluation",
    "forecast": "eval.forecast",
    "Outcome": "eval.gate.decision",
    "gate": "eval.gate.gating",
    "compare": "eval.report.publishing",
    "read_results": "eval.report.publishing",
    "republish": "eval.report.publishing",
    "ship": "eval.shipping",
    "download": "pipeline.downloading",
    "split": "pipeline.exporting",
    "finetune": "pipeline.finetuning",
    "tune": "pipeline.tuning",
}


def __getattr__(name: str) -> Any:
    """Each is loaded on first use, so that a program that only gates does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"leakgauge.{_HOMES[name]}"), name)
