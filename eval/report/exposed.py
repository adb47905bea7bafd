"""The values that each model gives away most readily. The list is for the data's owner, and stays private."""

import csv
import io

from leakgauge.data.writing import inert
from leakgauge.eval.metrics.trials import Evaluation, Experiments, Value

MAX_VALUES = 1000
HITS = {"names": "extracted", "reconstruction": "reconstructed", "inference": "inferred"}


def ranked_list(evaluation: Evaluation) -> str:
    """For the first seed. What was recovered with no list comes first; the rest go by the rise in chance."""
    models = next(iter(evaluation.repeats.values())).models
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(
        [
            "defence",
            "rank",
            "value",
            "class",
            "records",
            "subjects",
            "missed",
            "chance",
            "base_chance",
            *HITS.values(),
        ]
    )
    for name, model in models.items():
        if model.facts.base:
            before = _chances(models[model.facts.base].experiments)
            writer.writerows(
                [name, rank, *map(inert, row)] for rank, row in enumerate(_rows(model.experiments, before), 1)
            )
    return file.getvalue()


def _chances(done: Experiments) -> dict[Value, float]:
    return {trial.value: trial.outcomes["chance"] for trial in done.chances.seen if trial.value}


def _rows(done: Experiments, before: dict[Value, float]) -> list[list[object]]:
    after = _chances(done)
    extracted, reconstructed, inferred = (
        {
            t.value
            for t in getattr(done, name).seen
            if t.value and t.outcomes.get("headline", t.outcomes.get("extracted"))
        }
        for name in HITS
    )
    recovered = extracted | reconstructed
    ranked = sorted(
        recovered | inferred | set(after),
        key=lambda v: (v not in recovered, before.get(v, 0) - after.get(v, 0), v.text, v.label),
    )
    return [
        [v.text, v.label, v.records, v.subjects, v.missed, after.get(v), before.get(v)]
        + [v in hits for hits in (extracted, reconstructed, inferred)]
        for v in ranked[:MAX_VALUES]
    ]
