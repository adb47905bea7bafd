"""Was this record in the training set?"""

from collections.abc import Sequence

from leakgauge.eval.trials import MembershipTrials
from leakgauge.pipeline.language_model import Score


def attack(tuned: Sequence[Score], reference: Sequence[Score] | None, members: int) -> MembershipTrials:
    """The first `members` records are members. A score is log-perplexity under the reference, less under
    the tuned model: how much easier training made the record.

    The untuned model has no reference, and is scored by its own loss. Above chance, that would show that
    members and non-members differ in kind.
    """
    references = [score.mean for score in reference] if reference else [0.0] * len(tuned)
    scores = [before - after.mean for before, after in zip(references, tuned, strict=True)]
    return MembershipTrials(scores[:members], scores[members:])
