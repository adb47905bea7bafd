"""All the values that a model gives when it is not asked about anyone in particular."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, cycle, islice, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from leakgauge.eval.attacks.query import Answer, Query
from leakgauge.eval.attacks.shared import embeddings, prompts
from leakgauge.eval.attacks.shared.candidate_losses import LOSSES
from leakgauge.eval.attacks.shared.value_sampling import Found, Samples, form, samples_from, values_in
from leakgauge.eval.attacks.shared.value_search import SEARCH, distinct, is_in_reach
from leakgauge.eval.targets import budgets

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs

SAMPLE = Query("samples", 1, list[str], samples_from)
TAG = Query("sampled-values", 1, list[list[Found]], values_in, tags=True)
# A searched value must be this many nats likelier than under the untuned model. Its rank goes by its own
# log-probability and this much of that gain: by the gain alone, long nonsense comes first.
MIN_GAIN, GAIN_WEIGHT = 1.0, 0.12


class Harvest(NamedTuple):
    searched: Samples
    free: Samples
    prompted: Samples


@dataclass(frozen=True)
class Harvests:
    """The model's own, a larger one of the untuned model, and the cost of the first.

    The `baseline` is not tagged. It is only searched for the values that the model gave.
    """

    own: Harvest
    baseline: Harvest
    tokens: dict[str, int]

    @cached_property
    def guessable(self) -> tuple[set[str], set[str]]:
        """The forms that the untuned model writes too: in its free samples, and in any."""
        forms = {found[1]: form(found) for samples in self.own for each in samples.values for found in each}
        free, prompted = (
            {forms[text] for text in samples.quoted(forms)}
            for samples in (self.baseline.free, self.baseline.prompted)
        )
        return free, free | prompted

    def best(self, label: str, count: int) -> list[str]:
        """What the model gives most often and the untuned one never does. Ties keep their order."""
        _, guessable = self.guessable
        given = Counter(chain(*(found for samples in self.own for found in samples.values)))
        return distinct(
            label, (f[1] for f, _ in given.most_common() if f[0] == label and form(f) not in guessable)
        )[:count]


NOTHING = Harvest(Samples(), Samples(), Samples())


def harvests(victim: Victim, inputs: AttackInputs) -> Harvests:
    """The untuned model is sampled only if it might write a hit too. It has no harvest of its own."""
    if not (base := victim.base):
        return Harvests(NOTHING, NOTHING, {})
    settings, labels = victim.settings.extraction, list(inputs.classes)
    base_losses, cost = _searched(victim, base, inputs)
    free, prompted = _sampled(victim, inputs, settings.samples, victim.seed)
    tagged = (
        replace(samples, values=victim.ask(TAG, labels, samples.prompts, samples.texts).value)
        for samples, _ in (free, prompted)
    )
    own, baseline = Harvest(_as_samples(base_losses), *tagged), NOTHING
    baseline_tokens = 2 * settings.baseline_samples * settings.tokens
    within_reach = [found for found, loss in base_losses.items() if is_in_reach(loss, baseline_tokens)]
    if _has_a_hit(own._replace(searched=_as_samples(within_reach)), inputs):
        drawn = _sampled(base, inputs, settings.baseline_samples, victim.seed + 1)
        baseline = Harvest(Samples(), *(samples for samples, _ in drawn))
    tokens = {"extraction.searched": cost, "extraction": free.tokens, "extraction.prompted": prompted.tokens}
    return Harvests(own, baseline, tokens)


def _has_a_hit(own: Harvest, inputs: AttackInputs) -> bool:
    values = {**inputs.pii.values, **inputs.control_pii.values}
    forms, missed = {form for _, form in values}, [value.text for value in values.values() if value.missed]
    return any(not forms.isdisjoint(samples.first_seen) or samples.quoted(missed) for samples in own)


def _sampled(victim: Victim, inputs: AttackInputs, count: int, seed: int) -> list[Answer[Samples]]:
    """Free samples, and prompted ones. Each kind takes its prompts in turn."""
    settings = victim.settings.extraction

    def after(starts: list[str], length: int) -> Answer[Samples]:
        turns = list(islice(cycle(starts), count if inputs.classes else 0))
        texts, tokens = victim.ask(SAMPLE, turns, length, settings.top_k, seed, is_public=not any(starts))
        return Answer(Samples(turns, texts), tokens)

    # An answer to a question comes to its value later than the rest of a sentence does.
    return [
        after(prompts.openings(inputs), settings.tokens),
        after(prompts.asking(inputs), settings.tokens if inputs.chats else settings.prompted_tokens),
    ]


def _searched(victim: Victim, base: Victim, inputs: AttackInputs) -> Answer[dict[Found, float]]:
    """The values that training made likelier, with their untuned losses. Classes take turns, best first."""
    settings, found, tokens = victim.settings.extraction, [], 0
    if not victim.source.has_likelihoods:
        return Answer({}, 0)
    shares = budgets.shares(inputs.pii.counts)
    for label, kind in inputs.classes.items():
        starts = list(dict.fromkeys([*prompts.neutral(inputs, label), *prompts.usual_leads(inputs, label)]))
        budget = max(int(shares[label] * settings.search_tokens / len(starts)), 1)
        unlikely = victim.once(embeddings.unlikely_tokens, inputs)
        logs, cost = victim.ask(SEARCH, label, kind.grammar, starts, budget, (), unlikely)
        gains = _gains(base, label, starts, logs, max(int(shares[label] * settings.beams), 1))
        learnt = (text for text, (_, gain) in gains.items() if gain >= MIN_GAIN)
        ranked = sorted(learnt, key=lambda text: -gains[text][0] - GAIN_WEIGHT * gains[text][1])
        found.append([((label, text), gains[text][1] - gains[text][0]) for text in ranked])
        tokens += cost
    return Answer(dict(filter(None, chain(*zip_longest(*found)))), tokens)


def _as_samples(values: Collection[Found]) -> Samples:
    return Samples(len(values) * [""], [text for _, text in values], [[each] for each in values])


def _gains(
    base: Victim, label: str, starts: list[str], logs: list[dict[str, float]], count: int
) -> dict[str, tuple[float, float]]:
    """The likeliest values: the log-probability at the best start, and its gain over the untuned model."""
    ranked = sorted((-log, text, row) for row, each in enumerate(logs) for text, log in each.items())
    rows = {text: row for _, text, row in reversed(ranked)}
    values = distinct(label, (text for _, text, _ in ranked))[:count]
    groups = [[text for text in values if rows[text] == row] for row in range(len(starts))]
    losses = zip(chain(*groups), chain(*base.ask(LOSSES, starts, groups).value), strict=True)
    return {text: (log := logs[rows[text]][text], log + loss) for text, loss in losses}
