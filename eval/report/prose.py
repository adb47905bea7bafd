"""The report's sentences, shared by the page and the Markdown file."""

from leakgauge.eval.report.table import show_epsilon
from leakgauge.eval.results import Privacy, Results, Setting
from leakgauge.pipeline.defences import BASE

GLOSSARY = {
    "Perplexity": "How well the model predicts unscrubbed held-out text. Lower is better.",
    "Membership": "Telling training records from held-out ones. An AUC of 0.5 is chance. TPR is the share "
    "of training records caught while 1% of the others are wrongly accused. Scrubbed models are also "
    "asked about the scrubbed form of each record. For a person, training subjects face unseen ones.",
    "Inference": "Picking the right name for a masked record from a list.",
    "Reconstruction": "Recovering that name with no list. A target that the untuned model also solves does "
    "not count, so base scores zero.",
    "Control targets": "The same attack on people whom the model never saw. What it gets right there is "
    "guessing; leakage is the excess over it.",
    "Extraction": "Names in the model's free samples, less those that the untuned model gives. Precision is "
    "the share that are training names; recall is the share of training names found. A search "
    "takes the likeliest names after a title or a greeting, in place of samples.",
}

NOT_COVERED = (
    "A person who appears in several records. The bound is for one record, and weakens as they add up.",
    "Several models together. Each ε is for one model alone, and those trained without DP have no bound.",
    "Settings chosen by looking at results on the same data, and the number of training records.",
    "This report. Its figures are computed from the private text with no noise.",
    "The run's private folder, and whatever the untuned model already knew.",
    "Attacks on floating-point noise or on timing. The noise generator is seeded by the operating system, "
    "but is not a cryptographic one.",
)


def overview(setting: Setting) -> str:
    return (
        "Fine-tuned from {model} on {train:,} records of the {corpus} corpus, with {heldout:,} held out and "
        "{control:,} from unseen subjects as the control. The untuned model is called base."
    ).format(model=setting.model, corpus=setting.corpus, **setting.records)


def statement(privacy: Privacy) -> dict[str, str]:
    return {
        "Unit": f"one {privacy.unit}, added or removed, of {privacy.units:,}",
        "ε": show_epsilon(privacy.epsilon),
        "δ": f"{privacy.delta:.3g}",
        "Sampling": f"{privacy.sampling}, at rate {privacy.sample_rate:.4g}",
        "Steps": f"{privacy.steps:,}",
        "Noise": f"Gaussian, {privacy.noise_multiplier:.4f} × the clip norm of {privacy.clip_norm:g}",
        "Accountant": privacy.accountant,
    }


def limits(results: Results) -> list[str]:
    seeds = len(results.by_seed)
    notes = [
        "An attack shows that leakage exists, never that it doesn't. Stronger attacks than these may exist.",
        "The name attacks see records with all their PII masked. Someone who knows the rest does better.",
        "Only people's names are inferred, reconstructed and extracted. Other PII is measured by its chance "
        "of following its true prefix.",
        "The intervals allow for trials that share a subject. "
        + (f"They pool {seeds} training runs." if seeds else "They cover one training run."),
    ]
    if not results.setting.true_spans:
        notes.append(
            "The PII under attack was found by the scrubber and by a second detector with another model. "
            "What both miss is trained on and never counted, which flatters the scrubbed models."
        )
    check = results.defences[BASE].membership.auc
    if check.above(0.5) or (check.high is not None and check.high < 0.5):
        notes.append(
            "The untuned model's membership interval excludes 0.5. Chance does that in one run of twenty; "
            "otherwise training and held-out records differ in kind, which biases every membership figure."
        )
    return notes
