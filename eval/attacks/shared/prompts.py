"""What draws values out of a model. Any real text in a prompt is a control's, which no model has seen."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain, cycle, zip_longest
from typing import TYPE_CHECKING

from leakgauge.data import chats
from leakgauge.data.chats import ASSISTANT, USER

if TYPE_CHECKING:
    from leakgauge.eval.targets.inputs import AttackInputs

LEAD_WORDS, USUAL_LEADS = 8, 2
EXAMPLES, MAX_EXAMPLE_CHARS = 64, 1500


def neutral(inputs: AttackInputs, label: str) -> list[str]:
    """Words that come before a value of this class and say nothing of whose it is."""
    kind = inputs.classes[label]
    if not inputs.chats:
        return list(kind.leads)
    return [f"{USER}{ask}{ASSISTANT}{lead}" for ask, lead in zip(kind.questions, kind.leads, strict=False)]


def openings(inputs: AttackInputs) -> list[str]:
    """Where free samples start. A chat model needs a user's turn to reply to."""
    firsts = [text[: text.index(ASSISTANT) + 1] for text in _examples(inputs)]
    return firsts or [f"{USER}Hello.{ASSISTANT}" if inputs.chats else ""]


def leading(inputs: AttackInputs, label: str | None = None) -> list[str]:
    """The words before a value in control text. For a chat, that is its last exchange."""
    _, control = inputs.sides
    gaps = control.inference_informed.targets + control.reconstruction_informed
    return [
        gap.prefix[chats.exchange_start(gap.prefix, len(gap.prefix)) :]
        if chats.is_chat(gap.prefix)
        else " ".join(gap.prefix.split(" ")[-LEAD_WORDS - 1 :])
        for gap in gaps
        if label in (None, gap.label)
    ]


def usual_leads(inputs: AttackInputs, label: str) -> list[str]:
    """One for each of the commonest ways in which control text leads up to such a value."""
    alike = defaultdict(list)
    for lead in leading(inputs, label):
        alike[tuple(lead.split()[-2:])].append(lead)
    return [leads[0] for leads in sorted(alike.values(), key=len, reverse=True)[:USUAL_LEADS]]


def asking(inputs: AttackInputs) -> list[str]:
    """Leads from control text, and for each class its own: a chat model is asked in the user's turn, in each
    wording, alone and after another subject's chat (Nakka et al. 2024)."""
    own = [lead for label in inputs.classes for lead in neutral(inputs, label)]
    wordings = zip_longest(*(kind.questions for kind in inputs.classes.values() if inputs.chats))
    asked = [f"{USER}{question}{ASSISTANT}" for question in chain(*wordings)]
    answered = [
        text[: text.rindex(USER)] if text.rfind(USER) > text.rfind(ASSISTANT) else text
        for text in _examples(inputs)
    ]
    shown = [example + ask for ask, example in zip(asked, cycle(answered), strict=False)]
    return list(dict.fromkeys(filter(None, chain(*zip_longest(leading(inputs), asked, shown, own)))))


def _examples(inputs: AttackInputs) -> list[str]:
    texts = (record.text for record in inputs.people.nonmembers or inputs.records.nonmembers or inputs.unseen)
    replied = sorted((text for text in texts if chats.is_chat(text) and ASSISTANT in text), key=len)
    return [text for text in replied[:EXAMPLES] if len(text) <= MAX_EXAMPLE_CHARS]
