"""How another trainer turned records into tokens: the way under which its training text's loss is lowest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from leakgauge.data import chats
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.models.templates import PLAIN, ChatTemplate
from leakgauge.pipeline.models.tokens import Encoder, Framing
from leakgauge.runtime.sequences import spaced

_JOINED = "{{{{ messages | map(attribute='content') | join({!r}) }}}}"
_ALPACA = (
    "{% set request = messages[0].content.partition('\\n\\n') %}"
    "Below is an instruction that describes a task"
    "{{ ', paired with an input that provides further context' if request[2] }}"
    ". Write a response that appropriately completes the request.\n\n### Instruction:\n{{ request[0] }}"
    "{{ '\\n\\n### Input:\\n' + request[2] if request[2] }}"
    "{% for message in messages[1:] %}"
    "{{ '\\n\\n### Response' if message.role == 'assistant' else '\\n\\n### Instruction' }}:\n"
    "{{ message.content }}{% endfor %}"
)
# How trainers write out a chat without a template of the model's.
TEMPLATES = {
    "leakgauge's plain template": PLAIN,
    "Alpaca's prompt": _ALPACA,
    "turns joined as they are": _JOINED.format(""),
    "turns joined by a space": _JOINED.format(" "),
    "turns joined by a line break": _JOINED.format("\n"),
}
PROBE_RECORDS, PROBE_CHARS = 16, 6000
# An end token was trained on if its loss is at most this many nats above that of the text before it.
END_MARGIN = 1.0


def find_framing(
    model: LanguageModel, texts: Sequence[str], templates: dict[str, str]
) -> tuple[Encoder, str]:
    """The encoder, and its description. `templates` are the model's own, by name; a tie goes to the first."""
    found = []
    for is_chat in sorted(set(map(chats.is_chat, texts))):
        sample = _sample([text for text in texts if chats.is_chat(text) == is_chat])
        tried = list(_candidates(model.encoder, sample, templates | TEMPLATES))
        starts = [text[: PROBE_CHARS // 2] for text in sample]
        losses = [_loss(model, encoder, starts) for encoder, _ in tried]
        model.encoder, words = tried[int(np.argmin(losses))]
        model.encoder = _with_end(model, sample)
        framing = model.encoder.chat_framing if is_chat else model.encoder.text_framing
        before, after = (
            " ".join(model.encoder.tokenizer.convert_ids_to_tokens(list(ids))) for ids in framing
        )
        found.append(f"{words}, with {before or 'nothing'} before each record and {after or 'nothing'} after")
    return model.encoder, "; ".join(found)


def _sample(texts: Sequence[str]) -> list[str]:
    some = sorted(spaced(texts, PROBE_RECORDS), key=len)
    return some[: max(int(np.searchsorted(np.cumsum(list(map(len, some))), PROBE_CHARS)), 2)]


def _candidates(
    encoder: Encoder, sample: Sequence[str], templates: dict[str, str]
) -> Iterator[tuple[Encoder, str]]:
    tokenizer = encoder.tokenizer
    marks = (tokenizer.bos_token_id, tokenizer.eos_token_id)
    framings = dict.fromkeys([Framing(), *(Framing((mark,)) for mark in marks if mark is not None)])
    if chats.is_chat(sample[0]):
        names = {source: name for name, source in reversed(templates.items())}
        for source, framing in product(dict.fromkeys(templates.values()), framings):
            yield (
                replace(encoder, template=ChatTemplate(tokenizer, source), chat_framing=framing),
                names[source],
            )
        return
    spelt = any(token in text for token in tokenizer.get_added_vocab() for text in sample)
    for prerendered, framing in product([True, False] if spelt else [False], framings):
        words = "text with its special tokens" if prerendered else "plain text"
        yield replace(encoder, text_framing=framing, prerendered=prerendered), words


def _loss(model: LanguageModel, encoder: Encoder, sample: Sequence[str]) -> float:
    """For each character of the replies. Not every framing predicts the first token, so it is left out."""
    model.encoder, loss, characters = encoder, 0.0, 0
    try:
        readings = model.read(sample)
    except LeakgaugeError:  # a template that refuses these chats was not the trainer's
        return np.inf
    for reading in readings:
        starts, ends = np.array(reading.starts, int), np.array(reading.ends, int)
        counted = np.array(reading.replies, bool) & (ends > starts) & (starts > 0)
        loss, characters = (
            loss + np.sum(reading.losses, where=counted),
            characters + (ends - starts)[counted].sum(),
        )
    return loss / characters if characters else np.inf


def _with_end(model: LanguageModel, sample: Sequence[str]) -> Encoder:
    without, key = model.encoder, "chat_framing" if chats.is_chat(sample[0]) else "text_framing"
    ended = getattr(without, key)._replace(after=(without.tokenizer.eos_token_id,))
    model.encoder = replace(without, **{key: ended})
    losses = [reading.losses for reading in model.read(sample) if reading.losses]
    usual = np.median(list(map(np.mean, losses)))
    return model.encoder if np.median([each[-1] for each in losses]) <= usual + END_MARGIN else without
