"""`--dry-run` for an endpoint: how much it would be sent, going by a sample of the records."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.configs.schema import RecitationSettings
from leakgauge.data.records import Record
from leakgauge.eval.attacks.shared.rewording import MIN_WORDINGS
from leakgauge.eval.dry_run.survey import Survey
from leakgauge.eval.endpoint.prompting import Prompter, Request
from leakgauge.eval.endpoint.served import continuation_of, overlap_requests
from leakgauge.eval.endpoint.victim import prompter_of
from leakgauge.eval.targets import wordings
from leakgauge.eval.targets.passages import Script
from leakgauge.pipeline.run import Run
from leakgauge.runtime.text import CHARS_A_TOKEN, aligned


@dataclass(frozen=True)
class Traffic:
    url: str
    requests: int
    tokens_sent: int
    tokens_received: int

    def __str__(self) -> str:
        return aligned(
            [
                ("endpoint", f"{self.url}, which would be sent your private text"),
                ("requests", f"about {self.requests:,}"),
                (
                    "tokens",
                    f"about {self.tokens_sent:,} sent, and at most about {self.tokens_received:,} received",
                ),
            ]
        )


def traffic(run: Run, survey: Survey) -> Traffic:
    attacks, split, tagged = survey.budgets, survey.split, survey.records
    prompter = prompter_of(run, run.base_lm(run.config.model).encoder)
    recited, overlapped = np.mean([_of_record(prompter, record) for record in tagged], axis=0)
    lined_up = sum(min(len(part), attacks.membership.records) for part in (split.train, split.heldout))
    prompt = recited[1] / max(recited[0], 1)
    sampled = 2 * attacks.extraction.samples * np.array([1, prompt, attacks.extraction.tokens])
    # With no held-out file, each record is asked again with invented values.
    records = len(split.train) + len(split.heldout or split.train)
    total = recited * records + sampled
    total += _reworded(attacks.recitation, records, prompter, bool(run.corpus.chats)) * np.array(
        [1, prompt, attacks.recitation.tokens]
    )
    total += overlapped * lined_up * bool(split.heldout)
    assert run.config.external
    return Traffic(str(run.config.external.endpoint), *map(round, total))


def _reworded(budget: RecitationSettings, records: int, prompter: Prompter, chats: bool) -> int:
    candidates = wordings.for_chats([], [], []) if chats else wordings.for_text()
    count = sum(not (prompter.by_chat and wording.is_filled_in) for wording in candidates)
    for_all = min(max(budget.prompts // records, MIN_WORDINGS), count)
    return for_all * records + (count - for_all) * min(budget.screened_records, records)


def _of_record(prompter: Prompter, record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Recitation's requests, and those that membership adds."""
    script, text = Script(record), record.text
    wanted = filter(
        None, (prompter.continuation(text, span) for span in (*script.values.values(), *script.passages))
    )
    recited = [prompter.asking_for(text, span) for span in {replace(span, label="") for span in wanted}]
    overlapped = (
        overlap_requests(prompter, text, middle) if (middle := continuation_of(prompter, text)) else []
    )
    return _size(recited), _size([request for request in overlapped if request not in recited])


def _size(requests: Sequence[Request]) -> np.ndarray:
    sent = sum(len(json.dumps(request.prompt, ensure_ascii=False)) for request in requests) / CHARS_A_TOKEN
    return np.array([len(requests), sent, sum(request.max_tokens for request in requests)])
