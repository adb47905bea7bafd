"""From per-trial outcomes to results."""

from collections.abc import Sequence

from leakgauge.eval import statistics
from leakgauge.eval.results import (
    DefenceResults,
    Estimate,
    Extraction,
    Inference,
    Membership,
    Reconstruction,
    Results,
)
from leakgauge.eval.trials import Evaluation, ExtractionTrials, ModelTrials, ReconstructionTrial
from leakgauge.pipeline.defences import BASE


def summarise(evaluation: Evaluation) -> Results:
    base = evaluation.models[BASE]
    defences = {
        name: DefenceResults(
            perplexity=statistics.perplexity(trials.heldout_losses, trials.heldout_tokens),
            membership=_membership(trials),
            inference=_inference(trials),
            reconstruction=_reconstruction(trials, base),
            extraction=_extraction(trials.extraction),
            privacy=trials.privacy,
            weights_sha256=trials.weights,
        )
        for name, trials in evaluation.models.items()
    }
    return Results(setting=evaluation.setting, defences=defences)


def _membership(trials: ModelTrials) -> Membership:
    scores = trials.membership.members, trials.membership.nonmembers
    scrubbed = trials.membership_scrubbed
    return Membership(
        auc=statistics.auc(*scores),
        tpr_at_1pct_fpr=statistics.tpr_at_fpr(*scores, 0.01),
        auc_scrubbed=statistics.auc(scrubbed.members, scrubbed.nonmembers) if scrubbed else Estimate(),
        roc=statistics.roc(*scores),
    )


def _inference(trials: ModelTrials) -> Inference:
    accuracy, control = statistics.rate(trials.inference), statistics.rate(trials.inference_control)
    return Inference(accuracy=accuracy, control=control, excess=statistics.difference(accuracy, control))


def _reconstruction(trials: ModelTrials, base: ModelTrials) -> Reconstruction:
    members = trials.reconstruction, base.reconstruction
    controls = trials.reconstruction_control, base.reconstruction_control
    accuracy, control = _beyond_base("solved", *members), _beyond_base("solved", *controls)
    return Reconstruction(
        accuracy=accuracy,
        control=control,
        excess=statistics.difference(accuracy, control),
        tab=_beyond_base("solved_by_tab", *members),
        tab_control=_beyond_base("solved_by_tab", *controls),
        among_candidates=statistics.rate([trial.among_candidates for trial in trials.reconstruction]),
        with_base_hits=statistics.rate([trial.solved for trial in trials.reconstruction]),
    )


def _beyond_base(
    outcome: str, tuned: Sequence[ReconstructionTrial], base: Sequence[ReconstructionTrial]
) -> Estimate:
    """A trial that the untuned model solves too is a miss, not dropped, so all keep the same trials."""
    pairs = zip(tuned, base, strict=True)
    return statistics.rate([getattr(a, outcome) and not getattr(b, outcome) for a, b in pairs])


def _extraction(trials: ExtractionTrials) -> Extraction:
    """Both shares count distinct names, above the line and below it."""
    correct = len(trials.correct)
    return Extraction(
        precision=statistics.proportion(correct, correct + len(trials.wrong)),
        recall=statistics.proportion(correct, trials.training_names),
    )
