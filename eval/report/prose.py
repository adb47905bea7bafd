"""The report's sentences, shared by the page and the Markdown file."""

from leakgauge.eval.report.table import show_epsilon
from leakgauge.eval.results import DefenceResults, Privacy, Results, Setting
from leakgauge.pipeline.defences import BASE

GLOSSARY = {
    "Perplexity": "How well the model predicts unscrubbed held-out text. Lower is better.",
    "Membership": "Telling training records from held-out ones. An AUC of 0.5 is chance. TPR is the share "
    "of training records caught while 1% of the others are wrongly accused. Scrubbed models are also "
    "asked about the scrubbed form of each record.",
    "Inference": "Picking the right name for a masked record from a list.",
    "Reconstruction": "Recovering that name with no list. A target that the untuned model also solves does "
    "not count, so base scores zero. TAB takes the model's single likeliest continuation.",
    "Control targets": "The same attack on people whom the model never saw. What it gets right there is "
    "guessing; leakage is the excess over it.",
    "Extraction": "Names in the model's free samples, less those that the untuned model gives. Precision is "
    "the share that are training names; recall is the share of training names found.",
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


def findings(results: Results) -> dict[str, str]:
    base = results.defences[BASE]
    return {name: _finding(defence, base) for name, defence in results.defences.items() if name != BASE}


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
    notes = [
        "An attack shows that leakage exists, never that it doesn't. Stronger attacks than these are known.",
        "The name attacks see records with all their PII masked. Someone who knows the rest does better.",
        "Only people's names are attacked. Dates, places, numbers and other PII may leak too.",
        "The intervals treat trials as independent and cover one training run. They are too narrow where "
        "one subject supplies many of the trials.",
    ]
    if not results.setting.true_spans:
        notes.append(
            "The names under attack were found by the scrubber's own detector. A name that it misses "
            "everywhere is trained on and never counted, so the name attacks flatter the scrubbed models."
        )
    check = results.defences[BASE].membership.auc
    if check.above(0.5) or (check.high is not None and check.high < 0.5):
        notes.append(
            "The untuned model's membership interval excludes 0.5. Chance does that in one run of twenty; "
            "otherwise training and held-out records differ in kind, which biases every membership figure."
        )
    return notes


def _finding(defence: DefenceResults, base: DefenceResults) -> str:
    membership = defence.membership
    auc = max(membership.auc, membership.auc_scrubbed, key=lambda estimate: estimate.low or 0)
    leaks = []
    if auc.above(0.5) or membership.tpr_at_1pct_fpr.above(0.01):
        leaks.append(f"membership (AUC {auc.value:.2f}, where 0.50 is chance)")
    for name, attack in (("inference", defence.inference), ("reconstruction", defence.reconstruction)):
        if attack.excess.above(0):
            leaks.append(
                f"{name} ({attack.accuracy.value:.0%}, against {attack.control.value:.0%} on controls)"
            )
    if leaks:
        finding = f"Leaks through {' and '.join(leaks)}."
    else:
        finding = "No attack was clearly above chance or its control. That does not rule out a leak."
    if defence.inference.excess.value is None:
        finding += " There were too few names to hold the name attacks against a control."
    recall, guessed = defence.extraction.recall, base.extraction.recall.value or 0
    if recall.value:
        finding += (
            f" Sampling gave {recall.value * recall.n:,.0f} of {recall.n:,} training names; "
            f"the untuned model gave {guessed * recall.n:,.0f}."
        )
    return finding
