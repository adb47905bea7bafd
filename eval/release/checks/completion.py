"""The check that every attack has run. Part of the evidence may fail a model, but passes none."""

from collections.abc import Iterator

from leakgauge.eval.metrics.results import Facts
from leakgauge.eval.release.outcomes import Check, Outcome


def check_completion(model: Facts) -> Iterator[Check]:
    if model.untested:
        reason = f"{model.untested_in_words} did not run. Run `leakgauge eval` to the end"
        yield Check("attacks", "all run", Outcome.INCONCLUSIVE, reason)
