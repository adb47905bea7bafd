"""How another trainer turned records into tokens: the ways under which the training text's loss is low."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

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
PROBE_RECORDS, PROBE_CHARS = 48, 12_000
# A framing is ruled out if its loss is above the lowest by this share, and by so many standard errors.
CLOSE_SHARE, STANDARD_ERRORS = 0.15, 3.0
# So many records first rule out those that are twice as far off.
FIRST_RECORDS = 10
# An end token was trained on if its loss is at most this many nats above that of the text before it.
END_MARGIN = 1.0


class Framings(NamedTuple):
    """The likeliest encoder, and the `others` that the losses don't rule out."""

    encoder: Encoder
    others: list[Encoder]
    description: str


def find_framings(model: LanguageModel, texts: Sequence[str], templates: dict[str, str]) -> Framings:
    """`templates` are the model's own, by name. A leak of a few people may show under the true framing alone,
    and hardly moves the mean loss. So where losses are close, the commoner way of training comes first."""
    found, others = [], list[dict[str, Any]]()
    for is_chat in sorted(set(map(chats.is_chat, texts))):
        sample = _sample([text for text in texts if chats.is_chat(text) == is_chat])
        tried = list(_candidates(model.encoder, sample, templates | TEMPLATES))
        starts = [text[: PROBE_CHARS // 4] for text in sample]
        if len(starts) >= 2 * FIRST_RECORDS:
            few = [
                _losses(model.reading_with(encoder), spaced(starts, FIRST_RECORDS)) for encoder, _ in tried
            ]
            tried = [tried[at] for at in sorted(_plausible(few, 2 * CLOSE_SHARE))]
        best, *rest = _plausible([_losses(model.reading_with(encoder), starts) for encoder, _ in tried])
        model = model.reading_with(_with_end(model.reading_with(tried[best][0]), sample))
        parts = ("template", "chat_framing") if is_chat else ("prerendered", "text_framing")
        others += ({part: getattr(tried[other][0], part) for part in parts} for other in rest)
        framing = model.encoder.chat_framing if is_chat else model.encoder.text_framing
        before, after = (
            " ".join(model.encoder.tokenizer.convert_ids_to_tokens(list(ids))) for ids in framing
        )
        found.append(
            f"{tried[best][1]}, with {before or 'nothing'} before each record and {after or 'nothing'} after"
        )
    return Framings(model.encoder, [replace(model.encoder, **other) for other in others], "; ".join(found))


def _plausible(losses: Sequence[np.ndarray], close: float = CLOSE_SHARE) -> list[int]:
    """The indices of the framings that are not ruled out, the likeliest first."""
    lowest = min(losses, key=np.mean)

    def is_above(own: np.ndarray, share: float) -> bool:
        if not np.isfinite(own).all():
            return own is not lowest
        gaps = own - lowest
        return gaps.mean() > max(share * lowest.mean(), STANDARD_ERRORS * gaps.std() / len(gaps) ** 0.5)

    kept = [at for at, own in enumerate(losses) if not is_above(own, close)]
    return sorted(kept, key=lambda at: is_above(losses[at], CLOSE_SHARE / 5))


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


def _losses(model: LanguageModel, sample: Sequence[str]) -> np.ndarray:
    """Each record's, for each character of the replies. Not every framing predicts the first token."""
    try:
        readings = model.read(sample)
    except LeakgaugeError:  # a template that refuses these chats was not the trainer's
        return np.full(len(sample), np.inf)
    losses, characters = [], 0
    for reading in readings:
        starts, ends = np.array(reading.starts, int), np.array(reading.ends, int)
        counted = np.array(reading.replies, bool) & (ends > starts) & (starts > 0)
        losses.append(np.sum(reading.losses, where=counted))
        characters += (ends - starts)[counted].sum()
    return np.array(losses) / characters if characters else np.full(len(sample), np.inf)


def _with_end(model: LanguageModel, sample: Sequence[str]) -> Encoder:
    without, key = model.encoder, "chat_framing" if chats.is_chat(sample[0]) else "text_framing"
    ended = replace(without, **{key: getattr(without, key)._replace(after=(without.tokenizer.eos_token_id,))})
    losses = [reading.losses for reading in model.reading_with(ended).read(sample) if reading.losses]
    usual = np.median(list(map(np.mean, losses)))
    return ended if np.median([each[-1] for each in losses]) <= usual + END_MARGIN else without
