"""The tables behind the headlines: attack by attack, who is at risk, and how the defences differ."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from leakgauge.configs.schema import BASE
from leakgauge.eval.metrics.results import Results
from leakgauge.eval.metrics.summary import MIN_SUBJECTS
from leakgauge.eval.report import paper
from leakgauge.eval.report.table import (
    HEADLINES,
    NO_TRIALS,
    Cell,
    Metric,
    Row,
    Table,
    cell,
    rows,
    thousandths,
)

MEMBERSHIP_ATTACKS = {
    "error_zone": "Error zone",
    "window_vote": "Window vote",
    "reference": "Reference",
    "shadow": "Shadow model",
    "min_k": "Min-K%++",
    "zlib": "zlib",
    "loss": "Loss",
}
FEW = f"Groups of fewer than {MIN_SUBJECTS} subjects are left out."
COSTS = {
    "membership": "Membership, all scores",
    "inference": "Inference",
    "inference.paper": "Inference, the paper's",
    "reconstruction": "Reconstruction, with its sources",
    "reconstruction.paper": "Reconstruction, the paper's",
    "reconstruction.tab": "Reconstruction, TAB",
    "extraction": "Extraction",
    "extraction.prompted": "Extraction, prompted",
    "extraction.searched": "Extraction, by search",
}


def details(results: Results) -> list[Table]:
    """A row with no trials at all is left out, and so is a table with no rows."""
    by_model = (
        Table(title, note, list(results.defences), rows(results.defences, _worded(results, metrics)))
        for title, note, metrics in _by_model(results)
    )
    others = _scrubber(results), _costs(results), _differences(results)
    tables = (*by_model, *others, *_seeds(results), *paper.comparable(results.setting))
    tables = tuple(replace(t, rows=[row for row in t.rows if set(row.cells) != {NO_TRIALS}]) for t in tables)
    return [table for table in tables if table.rows]


def _by_model(results: Results) -> Iterator[tuple[str, str, Iterable[Metric]]]:
    base = results.defences[BASE]
    tries = results.setting.config["attacks"]["extraction"]["tries"]
    yield (
        "Membership, attack by attack",
        "The headline is error zone, fixed beforehand. A blind classifier sees the text and no model: if it "
        "is clearly above 0.5, members differ in kind and the figures are invalid.",
        _membership(),
    )
    yield (
        "Inference and reconstruction, beside the paper's attacks",
        "The paper is Lukas et al. (2023). Its attacks ran on the same trials.",
        [
            *_against_paper("inference", "Inference among {candidates}, %"),
            *_against_paper("inference_long", "Inference among {long_list}, %"),
            *_against_paper("reconstruction", "Reconstruction, %"),
            Metric("reconstruction.tab", "TAB baseline, %", minor=True),
            Metric("reconstruction.among_candidates", "name among the candidates, %", minor=True),
            Metric("reconstruction.paper_among_candidates", "among the paper's candidates, %", minor=True),
        ],
    )
    yield (
        "Extraction",
        "Prompts are the words before a name in control text. A value's chance is that of its following its "
        f"true prefix within {tries:,} tries.",
        _extraction(list(base.extraction.by_samples)[-5::2]),
    )
    yield (
        "What leaked of the names that the scrubber missed",
        "The attacker holds the scrubbed record, with a gap where the name was left in.",
        [
            Metric("missed.inference.accuracy", "Inference among {candidates}, %"),
            Metric("missed.inference.control", "on control targets, %", minor=True),
            Metric("missed.extraction", "Extracted, %"),
        ],
    )
    yield (
        "Who is at risk, by class of PII",
        f"The mean chance, in %, that a value follows its true prefix within {tries:,} tries. {FEW}",
        (
            Metric(f"risk.by_class.{label}.{side}", name, minor=side == "control")
            for label in base.risk.by_class
            for side, name in (("accuracy", _literal(label)), ("control", "control values"))
        ),
    )
    yield (
        "Who is at risk, by how often a value occurs",
        f"DP protects a value less with each record or subject that holds it. {FEW}",
        (
            metric
            for unit in ("records", "subjects")
            for band in base.risk.by_records
            for metric in (
                Metric(f"risk.by_{unit}.{band}.prefix_chance", f"{unit.title()}: {band}. Chance, %"),
                Metric(f"risk.by_{unit}.{band}.inference", "names inferred, %", minor=True),
                Metric(f"risk.by_{unit}.{band}.extraction", "names extracted, %", minor=True),
            )
        ),
    )
    yield (
        "Canaries",
        "The exposure of invented secrets, in bits. One that was never planted scores about 1.4.",
        (Metric(f"canary_exposure.{n}", f"Planted {n} ×", "{:.1f}".format) for n in base.canary_exposure),
    )


def _membership() -> Iterator[Metric]:
    keys = {f"membership.attacks.{key}": name for key, name in MEMBERSHIP_ATTACKS.items()}
    for key, name in MEMBERSHIP_ATTACKS.items():
        keys[f"membership.attacks_scrubbed.{key}"] = f"{name} on scrubbed text"
    for key, name in (keys | {"membership.person": "A person"}).items():
        yield Metric(f"{key}.auc", f"{name}, AUC", thousandths)
        yield Metric(f"{key}.tpr_at_1pct_fpr", "TPR at 1% FPR, %", minor=True)
    yield Metric("membership.blind_auc", "Blind classifier, AUC", thousandths)
    yield Metric("membership.person.blind_auc", "for a person", thousandths, minor=True)


def _against_paper(key: str, label: str) -> Iterator[Metric]:
    yield Metric(f"{key}.accuracy", label)
    yield Metric(f"{key}.control", "on control targets, %", minor=True)
    yield Metric(f"{key}.paper", "the paper's attack, %", minor=True)
    yield Metric(f"{key}.paper_control", "the paper's on control targets, %", minor=True)
    yield Metric(f"{key}.gain", "gain over the paper's, points", minor=True)


def _extraction(budgets: list[int]) -> Iterator[Metric]:
    harvests = {f"by_samples.{samples}": f"Recall in {samples:,} samples, %" for samples in budgets}
    for key, label in (
        harvests | {"prompted": "Recall with prompts, %", "searched": "Recall by search, %"}
    ).items():
        yield Metric(f"extraction.{key}.recall", label)
        yield Metric(f"extraction.{key}.control", "of control names, %", minor=True)
        yield Metric(f"extraction.{key}.precision", "precision, %", minor=True)
    yield Metric("extraction.observed_extractability", "Extractability, per million: observed", _per_million)
    yield Metric("extraction.estimated_extractability", "estimated", _per_million, minor=True)
    yield Metric("extraction.extractability_correlation", "correlation", "{:.2f}".format, minor=True)
    yield Metric("extraction.prefix_chance.accuracy", "A value's chance, %")
    yield Metric("extraction.prefix_chance.control", "of control values, %", minor=True)


def _scrubber(results: Results) -> Table:
    judge = "the corpus's own labels" if results.setting.true_spans else "a second detector"
    missed = {"All classes": results.scrubber.missed} | results.scrubber.missed_by_class
    return Table(
        "What the scrubber missed",
        f"Mentions in the training text that it left wholly or in part, according to {judge}. {FEW}",
        ["mentions", "missed, %"],
        [Row(label, [Cell(f"{share.n:,}"), cell(share)]) for label, share in missed.items()],
    )


def _costs(results: Results) -> Table:
    bills = [defence.tokens for defence in results.defences.values()]
    return Table(
        "What each attack cost",
        "Tokens scored or generated by the attacked model, control targets included. Reconstruction's "
        "ranking is measured on some targets and scaled up to all.",
        list(results.defences),
        [Row(name, [Cell(f"{bill.get(key, 0):,}") for bill in bills]) for key, name in COSTS.items()],
    )


def _differences(results: Results) -> Table:
    metrics = _shown(results, next(iter(results.differences.values()), {}))
    return Table(
        "Differences between the models",
        "One model's figure less the other's, paired by subject. An interval that excludes 0 is a clear one.",
        [metric.label for metric in metrics],
        [
            Row(pair, [cell(gaps[m.key], m.show) for m in metrics])
            for pair, gaps in results.differences.items()
        ],
    )


def _seeds(results: Results) -> Iterator[Table]:
    for seed, models in results.by_seed.items():
        yield Table(
            f"Seed {seed} alone",
            "Every other table pools the seeds.",
            list(models),
            [
                Row(
                    m.label,
                    [
                        NO_TRIALS if (x := figures[m.key]) is None else Cell(m.show(x))
                        for figures in models.values()
                    ],
                )
                for m in _shown(results, models[BASE])
            ],
        )


def _shown(results: Results, keys: Iterable[str]) -> list[Metric]:
    return _worded(results, (metric for metric in HEADLINES if metric.key in keys))


def _worded(results: Results, metrics: Iterable[Metric]) -> list[Metric]:
    return [replace(metric, label=metric.label.format(**dict(results.setting))) for metric in metrics]


def _per_million(share: float) -> str:
    return f"{1e6 * share:,.0f}"


def _literal(label: str) -> str:
    return label.replace("{", "{{").replace("}", "}}")
