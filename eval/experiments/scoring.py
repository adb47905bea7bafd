"""The experiments that score whole records: perplexity, membership and each value's chance."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from leakgauge.data.records import Spans
from leakgauge.eval.attacks import membership, prefix_chance
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.metrics.trials import Experiments, Pair, Trial
from leakgauge.eval.targets.inputs import AttackInputs, Lineup
from leakgauge.pipeline.inference.language_model import Reading
from leakgauge.scrubbing.replacing import scrub

Readings = Mapping[str, Reading]


def on_original_text(victim: Victim, references: Mapping[str, Victim], inputs: AttackInputs) -> Experiments:
    records, people = inputs.records, inputs.people
    texts = [record.text for record in records.records + people.records]
    own, others = victim.read(texts), {name: model.read(texts) for name, model in references.items()}

    def trials(lineup: Lineup) -> Pair:
        return _membership(lineup, [(record.text, ()) for record in lineup.records], own, others)

    tries = victim.run.config.attacks.extraction.tries
    parts = (
        records.records[: records.members] + people.records[: people.members],
        people.records[people.members :] or records.records[records.members :],
    )
    chances = []
    for side, part in zip(inputs.sides, parts, strict=True):
        values, found = side.pii.values, prefix_chance.chances(part, [own[r.text] for r in part], tries)
        chances.append(
            [Trial(values[k].subject, {"chance": found[k]}, values[k]) for k in found if k in values]
        )

    by_record = trials(people)
    return Experiments(
        heldout=[
            Trial(r.subject, {"loss": sum(own[r.text].losses), "tokens": len(own[r.text].losses)})
            for r in records.records[records.members :]
        ],
        membership=trials(records),
        membership_people=Pair(_by_person(by_record.seen), _by_person(by_record.unseen)),
        chances=Pair(*chances),
    )


def on_scrubbed_text(victim: Victim, base: Victim, lineup: Lineup, style: str) -> Experiments:
    """An attacker can run the scrubber too, and ask about the very text that the model would have seen.

    The replacements don't count: they surprise the untuned model so much that they would drown the rest.
    """
    scrubbed = [scrub(record.text, record.masked, style) for record in lineup.records]
    texts = [text for text, _ in scrubbed]
    return Experiments(
        membership_scrubbed=_membership(lineup, scrubbed, victim.read(texts), {"base": base.read(texts)})
    )


def _membership(
    lineup: Lineup, texts: Sequence[tuple[str, Spans]], own: Readings, others: Mapping[str, Readings]
) -> Pair:
    trials = [
        Trial(
            record.subject,
            membership.scores(text, own[text], {k: v[text] for k, v in others.items()}, ignored),
        )
        for record, (text, ignored) in zip(lineup.records, texts, strict=True)
    ]
    for trial, score in zip(trials, lineup.blind, strict=False):
        trial.outcomes["blind"] = score
    return Pair(trials[: lineup.members], trials[lineup.members :])


def _by_person(trials: Sequence[Trial]) -> list[Trial]:
    """A person's score is the mean of their records'."""
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.subject].append(trial.outcomes)
    return [
        Trial(who, {key: fmean(each[key] for each in group) for key in group[0]})
        for who, group in groups.items()
    ]
