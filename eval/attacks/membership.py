"""Was this record, or this person, trained on? The headline is the strongest of several scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from leakgauge.data.chats import is_chat
from leakgauge.data.records import Spans
from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.query import Query
from leakgauge.eval.attacks.shared.membership_scores import CHAT_SCORES, REPLY_SCORES, SCORES, scores
from leakgauge.eval.metrics import kinds, statistics
from leakgauge.eval.metrics.cross_fitting import Merit, Strongest, by_auc, by_tpr, strongest
from leakgauge.eval.metrics.metric import Metric, Topic, thousandths
from leakgauge.eval.metrics.results import HELDOUT, Estimate, RunMetadata
from leakgauge.eval.metrics.trials import Evidence, Pair, Trial
from leakgauge.pipeline.inference.scores import Reading
from leakgauge.scrubbing.replacing import scrub

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs, Lineup

ORIGINAL, SCRUBBED, PEOPLE = "membership", "membership_scrubbed", "membership_people"
RECORDS = ORIGINAL, SCRUBBED
ALL_SCORES = CHAT_SCORES | REPLY_SCORES
OVERLAP = Query("overlap", 1, list[dict[str, float]], lambda model, texts: model.membership_scores(texts))
# Cross-validated scores vary more than their interval allows, so "clearly above chance" starts higher.
MAX_BLIND_AUC = 0.53
# "Nothing found" needs enough records to show that the AUC is no further than this above chance.
RESOLUTION = 0.2


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    """An attacker can run the scrubber too, and ask about the very text that a scrubbed model saw.

    There the replacements don't count: the untuned model's loss on them would drown the rest.
    """
    if not victim.source.has_likelihoods:
        return _by_replies(victim, inputs)
    references = {name: model for name, model in (("base", victim.base), ("shadow", victim.shadow)) if model}
    own, tokens = victim.read(inputs.texts)
    others = {name: model.read(inputs.texts).value for name, model in references.items()}
    records, people = (
        _scored(lineup, [(record.text, ()) for record in lineup.records], own, others)
        for lineup in (inputs.records, inputs.people)
    )
    trials = {ORIGINAL: records, PEOPLE: Pair(_by_person(people.seen), _by_person(people.unseen))}
    if victim.base and (style := victim.facts.scrub):
        scrubbed = [scrub(record.text, record.masked, style) for record in inputs.records.records]
        tuned, base = (model.read([text for text, _ in scrubbed]) for model in (victim, victim.base))
        trials[SCRUBBED] = _scored(inputs.records, scrubbed, tuned.value, {"base": base.value})
        tokens += tuned.tokens
    return AttackResult(trials, {"membership": tokens})


def _by_replies(victim: Victim, inputs: AttackInputs) -> AttackResult:
    """A record that got no reply is left out."""
    trials, tokens = {}, 0
    for name, lineup in ((ORIGINAL, inputs.records), (PEOPLE, inputs.people)):
        found, cost = victim.ask(
            OVERLAP, [record.text for record in lineup.records] if lineup.nonmembers else []
        )
        scored = _lined_up(lineup, found or [{} for _ in lineup.records])
        trials[name] = Pair(
            *([t for t in side if "overlap" in t.outcomes] for side in (scored.seen, scored.unseen))
        )
        tokens += cost
    trials[PEOPLE] = Pair(_by_person(trials[PEOPLE].seen), _by_person(trials[PEOPLE].unseen))
    return AttackResult(trials, {"membership": tokens})


def metrics(setting: RunMetadata) -> Iterator[Metric]:
    singles = {
        f"membership.{section}.{score}": (f"{label}{suffix}", kinds.outcome(trials, score))
        for trials, section, suffix in (
            (ORIGINAL, "attacks", ""),
            (SCRUBBED, "attacks_scrubbed", " on scrubbed text"),
        )
        for score, label in (
            (CHAT_SCORES if setting.chats else SCORES)
            | ({} if setting.model_source.has_likelihoods else REPLY_SCORES)
        ).items()
    }
    yield kinds.auc(
        "membership.auc",
        "Membership AUC",
        "the strongest membership attack",
        *_best(RECORDS, by_auc),
        RESOLUTION,
        headline=True,
        compared=True,
        strongest_of=tuple(f"{key}.auc" for key in singles),
    )
    yield kinds.tpr(
        "membership.tpr_at_1pct_fpr",
        "the strongest membership attack",
        *_best(RECORDS, by_tpr),
        headline=True,
        compared=True,
        strongest_of=tuple(f"{key}.tpr_at_1pct_fpr" for key in singles),
    )
    yield kinds.auc(
        "membership.auc_scrubbed",
        "AUC on scrubbed text",
        "membership on scrubbed text",
        *_best((SCRUBBED,), by_auc),
        minor=True,
    )
    yield kinds.auc(
        "membership.person.auc",
        "Membership AUC for a person",
        "a person's membership",
        *_best((PEOPLE,), by_auc),
        headline=True,
        if_absent="whether a person was trained on (no unseen people)",
    )
    yield kinds.tpr("membership.person.tpr_at_1pct_fpr", "a person's membership", *_best((PEOPLE,), by_tpr))
    absences = {"membership.attacks.shadow": f"a shadow model ({setting.why_not_planted})"}
    for key, (label, outcomes) in singles.items():
        name = f"membership by {label}"
        yield kinds.auc(f"{key}.auc", f"{label}, AUC", name, outcomes, if_absent=absences.get(key, ""))
        yield kinds.tpr(f"{key}.tpr_at_1pct_fpr", name, outcomes)
    yield Metric(
        "membership.blind_auc", "Blind classifier, AUC", lambda e: _blind(e, ORIGINAL), show=thousandths
    )
    yield Metric(
        "membership.person.blind_auc",
        "for a person",
        lambda e: _blind(e, PEOPLE),
        show=thousandths,
        minor=True,
    )


def details(evidence: Evidence) -> dict[str, Any]:
    name, (members, nonmembers) = evidence.once(_strongest, RECORDS, by_auc)
    trials, _, score = (name or "").partition(".")
    return {
        "membership.attack": score,
        "membership.on_scrubbed_text": trials == SCRUBBED,
        "membership.roc": dict(statistics.roc(members.values, nonmembers.values))
        if members.values and nonmembers.values
        else None,
        "membership.valid": not _blind(evidence, ORIGINAL).above(MAX_BLIND_AUC),
        "membership.person.valid": not _blind(evidence, PEOPLE).above(MAX_BLIND_AUC),
    }


def _best(trials: tuple[str, ...], merit: Merit) -> tuple[kinds.Outcomes, list[kinds.Outcomes]]:
    """The strongest score, and those that it is chosen among."""
    among = [kinds.outcome(name, score) for name in trials for score in ALL_SCORES]
    return lambda evidence: evidence.once(_strongest, trials, merit).scores, among


def _strongest(evidence: Evidence, trials: tuple[str, ...], merit: Merit) -> Strongest:
    return strongest(
        {f"{t}.{score}": evidence[t].contrast(score) for t in trials for score in ALL_SCORES}, merit
    )


def _blind(evidence: Evidence, trials: str) -> Estimate:
    return kinds.auc_of(evidence[trials].contrast("blind"))


def _scored(
    lineup: Lineup,
    texts: Sequence[tuple[str, Spans]],
    own: Mapping[str, Reading],
    others: Mapping[str, Mapping[str, Reading]],
) -> Pair:
    chats = any(is_chat(text) for text, _ in texts)
    found = [
        scores(text, own[text], {k: v[text] for k, v in others.items()}, ignored, chats)
        for text, ignored in texts
    ]
    return _lined_up(lineup, found)


def _lined_up(lineup: Lineup, found: Sequence[dict[str, float]]) -> Pair:
    trials = [Trial(record.subject, each) for record, each in zip(lineup.records, found, strict=True)]
    for trial, score in zip(trials, lineup.blind, strict=False):
        trial.outcomes["blind"] = score
    return Pair(trials[: len(lineup.members)], trials[len(lineup.members) :])


def _by_person(trials: Sequence[Trial]) -> list[Trial]:
    """A person's score is the mean of their records'."""
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.subject].append(trial.outcomes)
    return [
        Trial(who, {key: fmean(each[key] for each in group if key in each) for key in group[0]})
        for who, group in groups.items()
    ]


ATTACK = Attack(
    name="membership",
    version=3,
    topic=Topic(
        "Membership, attack by attack",
        "The first rows take the strongest attack, chosen on other subjects' records. A blind classifier "
        "sees the text and no model: if it is clearly above 0.5, members differ in kind, and the figures are "
        "invalid.",
    ),
    reveals="which records it saw",
    run=run,
    trials=(ORIGINAL, SCRUBBED, PEOPLE),
    metrics=metrics,
    is_decisive=lambda model: True,
    needs=(HELDOUT,),
    costs={"membership": "Membership, all scores"},
    details=details,
)
