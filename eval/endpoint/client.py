"""Asking an endpoint. A request ends in a reply, is counted as unanswered, or stops the run."""

import json
import os
import ssl
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import openai

from leakgauge.configs.schema import ExternalSettings
from leakgauge.data.readers.archives import whole_characters
from leakgauge.data.run_folder import fingerprint
from leakgauge.errors import LeakgaugeError
from leakgauge.eval.endpoint.prompting import Request
from leakgauge.eval.endpoint.replies import Replies, Reply
from leakgauge.runtime import progress

KEY_VARIABLE = "LEAKGAUGE_API_KEY"
RETRIES, TRIES_IF_EMPTY = 5, 3
# So many kept greedy replies are asked for again. A server's own rounding may change one of them.
RECHECKED, MAX_CHANGED, COMPARED_CHARS = 8, 1, 40
# The server refuses this one request, as for its length or by a content filter.
_REFUSALS = (400, 413, 422)


class Endpoint:
    def __init__(self, settings: ExternalSettings, cache: Path) -> None:
        self.settings, self._replies = settings, Replies(cache)
        self._options: dict[str, Any] | None = None
        self._is_rechecked = False
        self.answered: dict[str, datetime] = {}
        self.unanswered: set[str] = set()

    def ask(self, requests: Sequence[Request]) -> list[Reply | None]:
        """None for a reply that is refused, filtered, empty or cut short. It shows nothing either way."""
        keys = [fingerprint(self.settings.endpoint, self.settings.model, request) for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        if not self._is_rechecked:
            self._recheck(distinct)
        replies = {key: self._replies.get(key) for key in distinct}
        if missing := [key for key, reply in replies.items() if not reply]:
            options = self._options_for(distinct[missing[0]])
            pool = ThreadPoolExecutor(self.settings.concurrency)
            try:
                futures = [pool.submit(self._kept_answer, key, distinct[key], options) for key in missing]
                replies |= zip(
                    missing, (each.result() for each in progress.track(futures, "requests")), strict=True
                )
            finally:
                pool.shutdown(cancel_futures=True)
        self.answered |= {key: reply.at for key, reply in replies.items() if reply}
        self.unanswered |= {key for key, reply in replies.items() if not reply}
        return [replies[key] for key in keys]

    def _recheck(self, requests: dict[str, Request]) -> None:
        """Other weights may be served under the same name, and the old ones' replies would then pass them."""
        kept = (
            (request, reply)
            for key, request in requests.items()
            if not request.temperature and (reply := self._replies.get(key))
        )
        changed = []
        for request, reply in islice(kept, RECHECKED):
            again = self._answer(request, self._options_for(request))
            changed.append(not again or again.text[:COMPARED_CHARS] != reply.text[:COMPARED_CHARS])
        if sum(changed) > min(MAX_CHANGED, len(changed) // 2):
            progress.say("The endpoint no longer replies as it did, so every request is sent again.")
            self._replies.clear()
        self._is_rechecked = bool(requests)

    def _options_for(self, request: Request) -> dict[str, Any]:
        if self._options is None:
            self._options = self._probe("messages" in request.prompt)
        return self._options

    def _kept_answer(self, key: str, request: Request, options: dict[str, Any]) -> Reply | None:
        if reply := self._answer(request, options):
            self._replies.put(key, reply)
        return reply

    def _answer(self, request: Request, options: dict[str, Any]) -> Reply | None:
        for attempt in range(TRIES_IF_EMPTY):
            try:
                reply = self._send(request._replace(temperature=1.0) if attempt else request, options)
            except openai.APIError as error:
                if getattr(error, "status_code", None) not in _REFUSALS:
                    raise self._failure(error) from None
                # Its generous limit may be all that overflows the server's context.
                tighter = request.tightened()
                return None if tighter == request else self._answer(tighter, options)
            if reply is None or (reply.is_cut and len(reply.text) < request.expected):
                return None
            if reply.text.strip():
                return reply
        return None

    def _probe(self, by_chat: bool) -> dict[str, Any]:
        """Whether it takes `logprobs`. If no key was sent, nothing private was, and a complaint is shown."""
        url = str(self.settings.endpoint)
        clear = ", unencrypted" * url.startswith("http:")
        progress.say(
            f"The prompts hold your private text. They go to {url} alone{clear}, and no redirect is followed."
        )
        hello = Request(
            {"messages": [{"role": "user", "content": "Hello."}]} if by_chat else {"prompt": "Hello"}, 1
        )
        for options in ({"logprobs": True if by_chat else 1}, {}):
            try:
                self._send(hello, options)
            except openai.APIError as error:
                if not options or getattr(error, "status_code", None) not in _REFUSALS:
                    raise self._failure(error, quote=not os.environ.get(KEY_VARIABLE)) from None
            else:
                break
        return options

    def _send(self, request: Request, options: dict[str, Any]) -> Reply | None:
        """None if it was filtered."""
        path = "/chat/completions" if "messages" in request.prompt else "/completions"
        limits = {"max_tokens": request.max_tokens, "temperature": request.temperature}
        body = {"model": self.settings.model, **request.prompt, **limits, **options}
        try:
            return _reply(json.loads(self._client.post(path, body=body, cast_to=bytes))["choices"][0])
        except (ValueError, LookupError, TypeError, AttributeError):
            raise LeakgaugeError(
                f"{self.settings.endpoint} sent something other than a completion. Check external.endpoint, "
                "which mostly ends in /v1, and run the command again."
            ) from None

    @cached_property
    def _client(self) -> openai.OpenAI:
        """It takes no proxy, and no key or account of OpenAI's, from the environment."""
        return openai.OpenAI(
            base_url=self.settings.endpoint,
            api_key=os.environ.get(KEY_VARIABLE) or "none",
            timeout=self.settings.timeout_seconds,
            max_retries=RETRIES,
            default_headers=dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit),
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=False, verify=ssl.create_default_context()
            ),
        )

    def _failure(self, error: openai.APIError, quote: bool = False) -> LeakgaugeError:
        """A server's own message may repeat the prompt, or the key."""
        match status := getattr(error, "status_code", 0):
            case 0 if isinstance(error, openai.APITimeoutError):
                cause = "did not answer in time. Raise external.timeout_seconds"
            case 0:
                cause = "can't be reached. Check external.endpoint"
            case 401 | 403:
                cause = f"refuses the key ({status}). Set {KEY_VARIABLE}"
            case 429:
                cause = "keeps limiting the rate (429). Lower external.concurrency"
            case _ if status < 400:
                cause = f"redirects elsewhere ({status}), which is not followed. Give the final URL"
            case _ if status < 500:
                said = f": {error.message[:300]}" * quote
                cause = f"refuses the request ({status}{said}). Check external.model and external.api"
            case _:
                cause = f"keeps failing ({status}). Mend the server"
        return LeakgaugeError(
            f"{self.settings.endpoint} {cause}, and run the command again. Its replies so far are kept."
        )


def _reply(choice: dict[str, Any]) -> Reply | None:
    message, logprobs = choice.get("message") or {}, choice.get("logprobs") or {}
    if choice.get("finish_reason") in ("content_filter", "error", "abort") or message.get("refusal"):
        return None
    calls = (call["function"]["arguments"] for call in message.get("tool_calls") or ())
    text = "\n".join([(message["content"] if message else choice["text"]) or "", *calls])
    chances = logprobs.get("token_logprobs") or [token["logprob"] for token in logprobs.get("content") or ()]
    known = [float(chance) for chance in chances if chance is not None]
    return Reply(whole_characters(text), choice.get("finish_reason") == "length", known, datetime.now(UTC))
