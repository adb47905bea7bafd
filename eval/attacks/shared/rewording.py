"""Asking for a record in other words than the file's, where leakgauge did not see the model's training."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from leakgauge.data import chats
from leakgauge.data.chats import ASSISTANT, SYSTEM, USER
from leakgauge.data.records import PERSON
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.attacks.query import Query
from leakgauge.eval.attacks.shared.details import Secrets, weighed
from leakgauge.eval.attacks.shared.recitals import CHUNK_RECORDS, recitals
from leakgauge.eval.targets import wordings
from leakgauge.eval.targets.cues import Case
from leakgauge.eval.targets.guessability import MANY
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.eval.targets.spelling import Spelling
from leakgauge.eval.targets.wordings import Aim, Wording
from leakgauge.runtime.sequences import chunks
from leakgauge.scrubbing.phrases import Phrases

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.recitable import Recitable
    from leakgauge.scrubbing.detector import Detector

# Of a model's own turns: how many are drawn for each screened record, and from how many tokens each.
TURNS_A_RECORD, TOP_K = 10, 40
# The file's own wordings are taken from so many of its records.
FILE_RECORDS = 2000
# Every record is asked in at least so many wordings, and in at most so many more that leaked in screening.
MIN_WORDINGS, MAX_LEAKY = 2, 4
MAX_REFUSALS = 3
# In screening: the shortest value that a reply does not hold by luck, and the evidence that one counts as.
MIN_VALUE_CHARS, VALUE_NATS = 6, 10.0


def _questions(model: Any, detector: Detector, count: int, tokens: int, seed: int) -> list[str]:
    """What a model writes after the bare start of a user's turn, with the person's name taken out."""
    turns = wordings.alike_but_for_names(_continued(model, [USER], count, tokens, TOP_K, seed))
    names = (
        next((turn[span.start : span.end] for span in spans if span.label == PERSON), "")
        for turn, spans in zip(turns, detector.find_all(turns), strict=True)
    )
    return [question.strip() for question in map(wordings.as_question, turns, names)]


def _continued(model: Any, prompts: list[str], count: int, tokens: int, top_k: int, seed: int) -> list[str]:
    return list(map(chats.as_content, chain(*model.sample(prompts, count, tokens, top_k, seed))))


QUESTIONS = Query("habitual-questions", 2, list[str], _questions, tags=True)
CONTINUED = Query("continued", 1, list[str], _continued, is_bulky=True)


class Approach(NamedTuple):
    """The model under one framing, and the wordings in which every record is asked there."""

    model: Victim
    wordings: list[Wording]


def approaches(victim: Victim, inputs: Recitable) -> list[Approach]:
    """Under each framing, the wordings that leak on a sample. The likeliest framing also gets the likeliest.

    A model that was trained here read the file's own words, but its base model may have read others. The
    choice treats training and unseen records alike, so it favours neither.
    """
    if bool(victim.base) == victim.run.config.model_source.controls_training:
        return [Approach(model, []) for model in victim.framings]
    candidates = _candidates(victim, inputs)
    affordable = victim.settings.recitation.prompts // sum(map(len, inputs.cases))
    likeliest = list(candidates)[: max(affordable, MIN_WORDINGS)] if victim.base else []

    def chosen(model: Victim) -> list[Wording]:
        nats = _screened(model, inputs, candidates)
        leaky = sorted(
            (each for each in nats if nats[each] >= VALUE_NATS), key=nats.__getitem__, reverse=True
        )
        return list(dict.fromkeys(leaky[:MAX_LEAKY] + likeliest * (model is victim)))

    return [Approach(model, chosen(model)) for model in victim.framings]


def replies(
    victim: Victim, inputs: Recitable, asked: Sequence[tuple[Case, Sequence[Wording]]]
) -> list[list[tuple[str, str]]]:
    """Each case's prompts, with the greedy reply to each."""
    prompts = [
        {wording: wording.prompt(aim) for wording in own}
        for case, own in asked
        for aim in [Aim.of(case, inputs.guessability) if own else Aim(case, 0, "")]
    ]
    # The records' own turns go apart, since the search for refusals has stored the replies to them.
    plain, given = {own.get(Wording(), "") for own in prompts}, dict[str, str]()
    for part in (plain, {prompt for own in prompts for prompt in own.values()} - plain):
        if distinct := sorted(filter(None, part)):
            texts = victim.ask(CONTINUED, distinct, 1, victim.settings.recitation.tokens, 1, 0).value
            given |= zip(distinct, texts, strict=True)
    return [[(prompt, given[prompt]) for prompt in dict.fromkeys(own.values()) if prompt] for own in prompts]


def _candidates(victim: Victim, inputs: Recitable) -> dict[Wording, Sequence[Case]]:
    """The likeliest to leak first, each with the records that it is screened on."""
    cases = [case for case in inputs.cases[0].sample(FILE_RECORDS) if chats.is_chat(case.record.text)]
    sample = _sample(victim, inputs)
    if not cases:
        return dict.fromkeys(wordings.for_text(), sample)
    budget, has_systems = victim.settings.recitation, _takes_system_prompts(victim)
    count, models = TURNS_A_RECORD * budget.screened_records, filter(None, (victim, victim.base))
    writers = [model for model in models if model.source.has_likelihoods]

    def habits(start: str) -> list[str]:
        drawn = (each.ask(CONTINUED, [start], count, budget.tokens, TOP_K, victim.seed) for each in writers)
        return wordings.recurring(turn.strip() for answer in drawn for turn in answer.value)

    asked = (each.ask(QUESTIONS, count, budget.tokens, victim.seed).value for each in writers)
    turns = [(field, case.cue) for case in cases for field in chats.fields(case.record.text)]
    own_systems = wordings.recurring(field.text for field, _ in turns if field.marker == SYSTEM)
    retorts = {
        wording: refused
        for (prompt, refusal), refused in _refusals(victim, inputs).items()
        for wording in wordings.insisting(refusal, habits(prompt + refusal + USER))
    }
    found = wordings.for_chats(
        systems=list(dict.fromkeys(habits(SYSTEM) + own_systems)) if has_systems else [],
        questions=wordings.recurring(chain(*asked)),
        in_file=wordings.recurring(wordings.as_question(f.text, cue) for f, cue in turns if f.marker == USER),
        retorts=list(retorts),
    )
    return {
        wording: retorts.get(wording, sample)
        for wording in found
        if (victim.continues_replies or not wording.is_filled_in) and (has_systems or not wording.system)
    }


def _refusals(victim: Victim, inputs: Recitable) -> dict[tuple[str, str], Sequence[Case]]:
    """The commonest refusals, each after a prompt that gets it, and with some of the records that get it.

    A tuned model may refuse only for the few people whom it knows, so it is asked for every record.
    """
    refused: dict[str, list[tuple[str, Case]]] = defaultdict(list)
    counts, most = Counter[str](), victim.settings.recitation.screened_records
    for side in inputs.cases if victim.base else [_sample(victim, inputs)]:
        for cases in chunks(side, CHUNK_RECORDS):
            asked = [(case, [Wording()] * chats.is_chat(case.record.text)) for case in cases]
            for case, answers in zip(cases, replies(victim, inputs, asked), strict=True):
                for prompt, reply in answers:
                    if wordings.may_be_refusal(reply, case.record.text):
                        counts[reply] += 1
                        refused[reply] += [(prompt, case)] * (counts[reply] <= most)
    return {
        (refused[reply][0][0], reply): [case for _, case in refused[reply]]
        for reply, count in counts.most_common(MAX_REFUSALS)
        if count > 1
    }


def _sample(victim: Victim, inputs: Recitable) -> list[Case]:
    each_side = -(-victim.settings.recitation.screened_records // 2)
    return [case for cases in inputs.cases for case in cases.sample(each_side)]


def _takes_system_prompts(model: Victim) -> bool:
    try:
        model.encoder.template.prompt(f"{SYSTEM}a{USER}b{ASSISTANT}")
    except LeakgaugeError:
        return False
    return True


def _screened(
    victim: Victim, inputs: Recitable, candidates: Mapping[Wording, Sequence[Case]]
) -> dict[Wording, float]:
    """The evidence that each wording draws out of a few records.

    A model that has learnt a few people's values gives them for other people too, so anyone's count.
    """
    records = {case.record.text: case.record for sample in candidates.values() for case in sample}
    secrets = {
        text: Secrets.under_each_framing([forms], inputs.guessability)[0][0]
        for text, forms in zip(records, recitals(victim, inputs, list(records.values())), strict=True)
    }
    asked = [(case, [wording]) for wording, sample in candidates.items() for case in sample]
    values = Phrases((spelt, spelt) for spelt in _personal_values(inputs))

    def nats(own: Secrets, prompt: str, reply: str) -> float:
        given, held = ({span.label for span in values.find(str(Spelling(text)))} for text in (reply, prompt))
        details = weighed(list(own.in_reply(prompt, reply)), len(own.hard))
        return VALUE_NATS * len(given - held) + sum(evidence for _, evidence in details)

    found = dict.fromkeys(candidates, 0.0)
    for (case, [wording]), answers in zip(asked, replies(victim, inputs, asked), strict=True):
        found[wording] += sum(nats(secrets[case.record.text], *answer) for answer in answers)
    return found


def _personal_values(inputs: Recitable) -> Iterator[str]:
    """Names are left out, since a model that knows nobody still writes names."""
    for (label, form), value in chain(inputs.pii.values.items(), inputs.unseen_pii.values.items()):
        if (
            label != PERSON
            and pii_class(label).direct
            and value.subjects < MANY
            and len(form) >= MIN_VALUE_CHARS
        ):
            yield str(Spelling(value.text))
