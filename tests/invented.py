"""Results made from invented trials."""

from dataclasses import replace

import numpy as np

from leakgauge.configs.loading import load_config
from leakgauge.data.readers.subjects import SubjectCount
from leakgauge.eval.metrics.results import Facts, Privacy, Setting
from leakgauge.eval.metrics.summary import summarise
from leakgauge.eval.metrics.trials import Evaluation, Experiments, ModelTrials, Pair, Repeat, Trial

PRIVACY = Privacy(
    epsilon=7.991,
    delta=1e-3,
    unit="record",
    units=1000,
    sample_rate=0.1,
    steps=40,
    noise_multiplier=0.7,
    clip_norm=1,
    sampling="Poisson",
    accountant="PRV",
    records_per_unit=1,
    clipping="fixed",
    noise_decay=1,
    max_tpr_at_1pct_fpr=0.612,
    trainer=2,
)


def hits(outcomes, subject, count, **solved):
    return [
        Trial(f"{subject}{i}", {k: float(i in solved.get(k, ())) for k in outcomes}) for i in range(count)
    ]


def trials(shift=0.0, inferred=10, solved=(), privacy=None, targets=100, blind=0.0, **more):
    def scored(subject, shift, blind):
        scores = enumerate(np.linspace(-1, 1, 200))
        return [
            Trial(f"{subject}{i}", {"loss": x + shift, "error_zone": x + shift, "blind": x + blind})
            for i, x in scores
        ]

    guesses = ["headline", "paper", "tab", "in_pool", "in_samples"]
    found = [Trial(name, {"first_sample": 3, "known": float(name == "a")}) for name in "abcd" if shift]
    experiments = Experiments(
        heldout=[Trial("a", {"loss": 30, "tokens": 10}), Trial("b", {"loss": 64, "tokens": 20})],
        membership=Pair(scored("in", shift, blind), scored("out", 0, 0)),
        names=Pair(found[:1] + hits([], "in", 10 - len(found[:1])), hits([], "out", 10)),
        emitted=found,
        reconstruction=Pair(hits(guesses, "in", targets, headline=solved), hits(guesses, "out", targets)),
        inference=Pair(
            hits(guesses, "in", targets, headline=range(inferred)),
            hits(guesses, "out", targets, headline=range(10)),
        ),
    )
    return ModelTrials(
        facts=Facts(model="m", weights_sha256="0", privacy=privacy), experiments=replace(experiments, **more)
    )


def evaluation_of(*repeats, name="test", true_spans=True):
    setting = Setting(
        name=name,
        corpus="demo",
        model=name,
        records={"train": 1000, "heldout": 200, "control": 100},
        skipped={},
        true_spans=true_spans,
        candidates=10,
        long_list=0,
        hardware="CPU",
        versions={},
        subjects=SubjectCount("subject", 300, 0),
        config=load_config("smoke").model_dump(mode="json"),
    )
    for models in repeats:
        for defence, model in models.items():
            model.facts.base = None if defence == "base" else "base"
    return Evaluation(
        setting=setting, repeats={i: Repeat(scrubber={}, models=m) for i, m in enumerate(repeats)}
    )


def results_of(*repeats, **setting):
    return summarise(evaluation_of(*repeats, **setting))
