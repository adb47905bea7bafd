"""An endpoint under attack."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from leakgauge.configs.redaction import LOCAL
from leakgauge.eval.attacks.query import Answer, Query
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.endpoint.client import Endpoint
from leakgauge.eval.endpoint.prompting import Prompter
from leakgauge.eval.endpoint.served import ServedModel
from leakgauge.eval.metrics.results import Facts, Served
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.run import Run
from leakgauge.runtime import distributed


@dataclass(frozen=True)
class ServedVictim(Victim):
    """Its replies are cached one by one, and so its answers are not."""

    def ask[T](self, query: Query[T], *arguments: Any, is_public: bool = False) -> Answer[T]:
        return self._asked(self._served, query, arguments)

    @property
    def continues_replies(self) -> bool:
        return not self._served.prompter.by_chat

    def close(self) -> None:
        """The replies are dropped, since other weights may be served under the same name at the next run."""
        distributed.on_leader(self._served.endpoint.replies.clear)

    def described(self) -> Facts:
        endpoint, prompter = self._served.endpoint, self._served.prompter
        settings, times = endpoint.settings, endpoint.answered.values()
        name = str(settings.model)
        served = Served(
            url=str(settings.endpoint),
            model=LOCAL if name.startswith(("/", ".", "~")) or Path(name).exists() else name,
            api="chat" if prompter.by_chat else "completions",
            has_system_prompt=bool(settings.system_prompt),
            first_reply=min(times, default=None),
            last_reply=max(times, default=None),
            requests=len(times) + len(endpoint.unanswered),
            unanswered=len(endpoint.unanswered),
        )
        return self.facts.model_copy(update={"served": served})

    @cached_property
    def _served(self) -> ServedModel:
        assert self.run.config.external
        endpoint = Endpoint(self.run.config.external, self.run.folder.private / "replies.sqlite")
        return ServedModel(endpoint, prompter_of(self.run, self.encoder))


def prompter_of(run: Run, encoder: Encoder) -> Prompter:
    settings = run.config.external
    assert settings
    by_chat = settings.api == "chat" if settings.api else bool(run.corpus.chats)
    return Prompter(by_chat, settings.system_prompt, encoder.template)
