"""The command line's steps as functions. Bad input raises LeakgaugeError."""

from leakgauge.configs.loading import load_config
from leakgauge.configs.policy import Policy, load_policy
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.audit.auditing import audit
from leakgauge.eval.evaluation import evaluate
from leakgauge.eval.forecast import forecast
from leakgauge.eval.gate.decision import Outcome
from leakgauge.eval.gate.gating import gate
from leakgauge.eval.report.publishing import compare, read_results, republish
from leakgauge.eval.shipping import ship
from leakgauge.pipeline.downloading import download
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
    "tune",
]
