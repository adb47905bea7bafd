"""More controls for the name swap than the unseen people give: records under other people's names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from leakgauge.eval.attacks import recitation
from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.shared import rewording
from leakgauge.eval.attacks.shared.dossiers import examine
from leakgauge.eval.attacks.shared.recitals import CHUNK_RECORDS
from leakgauge.eval.attacks.shared.recited_people import DECOY_ATTACK, DECOYS, PEOPLE, needs_decoys
from leakgauge.eval.metrics.trials import Pair, Trial
from leakgauge.runtime.sequences import chunks

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.recitable import Recitable


def try_decoys(victim: Victim, inputs: Recitable) -> AttackResult:
    people = victim.once(recitation.recite, inputs).trials[PEOPLE]
    is_open = needs_decoys(people, is_tuned=bool(victim.base))
    return AttackResult({DECOYS: Pair(unseen=list(_trials(victim, inputs)) if is_open else [])})


def _trials(victim: Victim, inputs: Recitable) -> Iterator[Trial]:
    approaches = victim.once(rewording.approaches, inputs)
    for cases in chunks(inputs.decoys(victim.settings.recitation.decoys), CHUNK_RECORDS):
        for case, (_, dossier) in zip(cases, examine(approaches, inputs, cases), strict=True):
            yield dossier.scores(case.record.person)


ATTACK = Attack(
    name=DECOY_ATTACK,
    version=2,
    topic=recitation.ATTACK.topic,
    run=lambda victim, inputs: try_decoys(victim, inputs.recitable),
    trials=(DECOYS,),
    metrics=lambda setting: (),
)
