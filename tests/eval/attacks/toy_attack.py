"""Is the hardest token of a training record easier for the model than that of a held-out one?"""

from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Topic
from leakgauge.eval.metrics.trials import Pair, Trial


def run(victim, inputs):
    readings, tokens = victim.read(inputs.texts)
    sides = inputs.records.members, inputs.records.nonmembers
    trials = ([Trial(r.subject, {"score": -max(readings[r.text].losses)}) for r in side] for side in sides)
    return AttackResult({"hardest_token": Pair(*trials)}, {"hardest_token": tokens})


def metrics(setting):
    scores = kinds.outcome("hardest_token", "score")
    yield kinds.auc("hardest_token.auc", "Hardest token, AUC", "the hardest token", scores)


ATTACK = Attack(
    name="hardest_token",
    version=1,
    topic=Topic("The hardest token", "A record's score is its highest loss, negated."),
    reveals="which records it saw",
    run=run,
    trials=("hardest_token",),
    metrics=metrics,
)
