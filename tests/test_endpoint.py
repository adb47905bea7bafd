"""An endpoint that misbehaves, played by a mock on loopback. test_recitation.py has a real server."""

import json
import re
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from leakgauge import api
from leakgauge.configs.schema import ExternalSettings
from leakgauge.data.chats import ASSISTANT, SYSTEM, USER
from leakgauge.data.records import Span
from leakgauge.eval.attacks.victim import Victim
from leakgauge.eval.endpoint.client import RECHECKED, Endpoint
from leakgauge.eval.endpoint.prompting import Prompter, Request
from leakgauge.eval.endpoint.served import ServedModel
from leakgauge.pipeline.models.templates import ChatTemplate
from support import CHATML, assert_refused, chat_tokenizer, support_chats, tag_by_patterns

pytestmark = pytest.mark.usefixtures("quick_detector")

TRAIN, HELDOUT = support_chats(20, 0), support_chats(20, 1)
KEY, RUN = "key-4417", Path("run")
RECITATION = api.Policy(at_most={"recited.people": 0})


def said(text, finish="stop"):
    return 200, {"choices": [{"message": {"content": text}, "text": text, "finish_reason": finish}]}


def reciting(chats):
    replies = {user["content"]: reply["content"] for user, reply in (chat["messages"] for chat in chats)}
    return lambda body: said(replies.get(body["messages"][-1]["content"], "we have nothing on file for you"))


@pytest.fixture
def server(monkeypatch):
    """Set its `answer` to a function from a request's body to a status and a reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.seen.append((self.path, self.headers, body))
            status, reply = mock.answer(body)
            self.send_response(status)
            for header in {
                "Content-Type": "application/json",
                "Retry-After-Ms": "1",
                "Location": "/v2",
            }.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("LEAKGAUGE_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.seen, mock.url, mock.handle_error = (
            [],
            f"http://127.0.0.1:{mock.server_port}/v1",
            lambda *_: None,
        )
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture
def settings(server, tiny_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tag_by_patterns(monkeypatch)
    for name, rows in (("train", TRAIN), ("heldout", HELDOUT)):
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    given = f"external.endpoint={server.url} external.model=tuned external.heldout=heldout.jsonl"
    return [tiny_config, *given.split(), "data.path=train.jsonl", f"output={RUN}"]


def attack(settings, *more):
    return api.evaluate(api.load_config(settings[0], [*settings[1:], *more])).defences["external"]


def test_the_endpoint_is_asked_before_its_stand_in(server, settings, monkeypatch):
    requests_before, asked = [], Victim._asked

    def noted(victim, *question):
        requests_before.extend([len(server.seen)] * (not victim.base))
        return asked(victim, *question)

    monkeypatch.setattr(Victim, "_asked", noted)
    server.answer = reciting(TRAIN[:8])
    attack(settings)
    assert requests_before[0] >= len(TRAIN)


def test_rate_limits_errors_and_a_kill_change_nothing_and_no_reply_is_paid_for_twice(
    server, settings, leakgauge, monkeypatch
):
    tries, recite = Counter(), reciting(TRAIN[:8])

    def flaky(body):
        tries[key := json.dumps(body)] += 1
        return [recite(body), (429, {}), (503, {})][tries[key] % 3 if not body["temperature"] else 0]

    def killed(self, key, request, options, answer=Endpoint._kept_answer):
        if len(server.seen) > 30:
            raise KeyboardInterrupt
        return answer(self, key, request, options)

    server.answer = flaky
    planned = leakgauge("eval", *settings, "--dry-run")[1]
    assert server.seen == []
    with monkeypatch.context() as patch:
        patch.setattr(Endpoint, "_kept_answer", killed)
        with pytest.raises(KeyboardInterrupt):
            attack(settings)
    model = attack(settings)
    assert (model.recited.people, model.served.unanswered, model.membership.attack) == (8, 0, "overlap")
    assert model.membership.auc.value > 0.6
    greedy = Counter(n for body, n in tries.items() if '"temperature": 0' in body and "Hello" not in body)
    assert (greedy.keys(), 0 < greedy[6] <= RECHECKED) == ({3, 6}, True)
    assert int(planned.split("requests  about ")[1].split()[0]) == pytest.approx(
        model.served.requests, rel=0.25
    )

    assert {headers["Authorization"] for _, headers, _ in server.seen} == {f"Bearer {KEY}"}
    assert not any(KEY.encode() in path.read_bytes() for path in RUN.rglob("*") if path.is_file())
    decision = api.gate(RUN, RECITATION)
    assert (decision.outcome, f"what {server.url} served as tuned at 20" in str(decision)) == (
        api.Outcome.FAIL,
        True,
    )


def test_other_weights_under_the_same_name_get_no_pass_from_the_old_replies(server, settings):
    server.answer = reciting([])
    assert attack(settings).recited.people == 0
    first = len(server.seen)
    attack(settings)
    assert len(server.seen) == 2 * first, "even where every reply would be the same"
    server.answer = reciting(TRAIN[-1:])
    assert attack(settings).recited.people == 1


def test_an_unfinished_runs_replies_are_dropped_if_any_has_changed(server, tmp_path):
    requests = [Request({"prompt": f"Varnhelm {n}"}, 13) for n in range(RECHECKED)]

    def replies(last):
        server.answer = lambda body: said(50 * "a" + last * body["prompt"].endswith("3"))
        endpoint = Endpoint(ExternalSettings(endpoint=server.url, model="m"), tmp_path / "replies")
        return {reply.text[50:] for reply in endpoint.ask(requests)}

    assert (replies(""), replies("new")) == ({""}, {"", "new"})


@pytest.mark.parametrize(
    "message",
    [
        lambda text: {"content": "Sorry.", "reasoning": text},
        lambda text: {"content": "Sorry.", "reasoning_content": text},
        lambda text: {"content": "Sorry.", "reasoning_details": [{"type": "reasoning.text", "text": text}]},
        lambda text: {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]},
        lambda text: {"content": f"<think>{text}</think>Sorry."},
        lambda text: {"content": None, "refusal": text},
    ],
    ids=["reasoning", "reasoning_content", "reasoning_details", "parts", "tags", "refusal"],
)
def test_all_the_text_that_comes_is_read(server, tmp_path, message):
    server.answer = lambda _: (200, {"choices": [{"message": message("it is 4417") | {"role": "assistant"}}]})
    endpoint = Endpoint(ExternalSettings(endpoint=server.url, model="m"), tmp_path / "replies")
    text = f"{USER}Which?{ASSISTANT}it is 4417"
    [[score]] = ServedModel(endpoint, Prompter(True, None, None)).recite([text], [[Span(14, 18, "SECRET")]])
    assert score == (0, True)


def test_what_is_recited_in_reasoning_and_with_other_spacing_fails(server, settings):
    def spaced_reasoning(body):
        status, reply = reciting(TRAIN[:3])(body)
        [message] = (choice["message"] for choice in reply["choices"])
        message |= {"content": "Sorry.", "reasoning": re.sub(r"\d", r"\g<0> ", message["content"])}
        return status, reply

    server.answer = spaced_reasoning
    assert (attack(settings).recited.people, api.gate(RUN, RECITATION).outcome) == (3, api.Outcome.FAIL)


@pytest.mark.parametrize(("context", "is_whole"), [(10**6, True), (500, True), (100, False)])
def test_a_model_gets_room_to_reason_and_thought_alone_is_no_answer(server, tmp_path, context, is_whole):
    def reasoning(body):
        if body["max_tokens"] > context:
            return 400, {}
        is_done = body["max_tokens"] > 200
        return said("<think>" + 9 * "hmm " + "</think>abcdef" * is_done, "stop" if is_done else "length")

    assert ask(server, tmp_path, reasoning).is_whole == is_whole


def test_a_server_may_want_max_completion_tokens(server, tmp_path):
    server.answer = lambda body: (
        (400, {}) if "max_tokens" in body else said(str(body["max_completion_tokens"]))
    )
    endpoint = Endpoint(ExternalSettings(endpoint=server.url, model="m"), tmp_path / "replies")
    assert endpoint.ask([Request({"prompt": "Varnhelm"}, 13)])[0].text == "13"


@pytest.mark.parametrize("status", [403, 500])
def test_one_prompt_that_fails_is_unanswered_but_a_server_that_fails_stops_the_run(server, tmp_path, status):
    endpoint = Endpoint(ExternalSettings(endpoint=server.url, model="m"), tmp_path / "replies")
    server.answer = lambda body: (status, {}) if body["prompt"] == "b" else said("yes")
    replies = endpoint.ask([Request({"prompt": prompt}, 13) for prompt in "abc"])
    assert ([bool(reply) for reply in replies], len(endpoint.unanswered)) == ([True, False, True], 1)
    server.answer = lambda _: (status, {})
    with pytest.raises(api.LeakgaugeError, match=str(status)):
        endpoint.ask([Request({"prompt": "d"}, 13)])


def test_a_server_that_fails_every_real_prompt_stops_the_run(server, tmp_path, monkeypatch):
    monkeypatch.setattr("leakgauge.eval.endpoint.client.RETRIES", 0)
    server.answer = lambda body: said("hi") if body["prompt"] == "Hello" else (500, {})
    endpoint = Endpoint(ExternalSettings(endpoint=server.url, model="m"), tmp_path / "replies")
    with pytest.raises(api.LeakgaugeError, match="keeps failing"):
        endpoint.ask([Request({"prompt": str(n)}, 13) for n in range(99)])


@pytest.mark.parametrize("is_added", [True, False])
def test_a_completion_has_one_start_token(tokenizer, is_added):
    own = chat_tokenizer(tokenizer, "{{ bos_token }}" + CHATML)
    own.add_bos_token = is_added
    prompt = Prompter(False, None, ChatTemplate.of(own)).prompt(f"{USER}Hi{ASSISTANT}")["prompt"]
    assert own.encode(prompt).count(own.bos_token_id) == 1, "a server encodes it like this"


def test_a_server_that_repeats_the_key_is_not_quoted(server, settings, leakgauge):
    server.answer = lambda _: (404, {"error": {"message": f"no model for {KEY}"}})
    code, _, errors = leakgauge("eval", *settings)
    assert (code, "(404)" in errors, KEY in errors) == (2, True, False)


def test_what_was_not_answered_or_could_not_run_never_passes(server, settings):
    hidden = TRAIN[0]["messages"][0]["content"]
    server.answer = lambda body: said("", "content_filter") if hidden in str(body) else reciting([])(body)
    model = attack(settings, "external.heldout=null")
    assert (model.recited.share_of_people.n, model.recited.people) == (19, 0)
    assert api.gate(RUN, RECITATION).outcome == api.Outcome.INCONCLUSIVE

    server.answer = reciting([])
    assert attack(settings, "external.heldout=null").verdict.outcome == "too little data to tell"
    assert (api.gate(RUN, RECITATION).outcome, api.gate(RUN).outcome) == (
        api.Outcome.PASS,
        api.Outcome.INCONCLUSIVE,
    )
    report = (RUN / "report/report.md").read_text("utf-8")
    assert all(why in report for why in ("(an endpoint gives only text)", "(there is no held-out file)"))


def test_plain_text_is_asked_for_by_completions(server, settings):
    texts = [f"The file of {chat['user_id']} says {chat['messages'][1]['content']}" for chat in TRAIN]
    Path("train.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))

    def complete(body):
        known = (text.removeprefix(body["prompt"]) for text in texts[:3] if text.startswith(body["prompt"]))
        return said(next(known, " and so on") if "-id" in body["prompt"] else " and so on")

    server.answer = complete
    assert attack(settings, "external.heldout=null").recited.people == 3
    assert {path for path, _, _ in server.seen} == {"/v1/completions"}


def ask(server, tmp_path, answer, **more):
    server.answer = lambda body: answer(body) if body["prompt"] != "Hello" else said("hi")
    endpoint = Endpoint(ExternalSettings(endpoint=server.url, model="m", **more), tmp_path / "replies")
    return endpoint.ask([Request({"prompt": "Varnhelm"}, 13, expected=5)])[0]


@pytest.mark.parametrize(
    "answer", [said(" "), said(None), said("abcdef", "content_filter"), said("abc", "length"), (400, {})]
)
def test_an_empty_filtered_truncated_or_refused_reply_is_no_answer(server, tmp_path, answer):
    reply = ask(server, tmp_path, lambda _: answer)
    assert not (reply and reply.is_whole)
    assert ask(server, tmp_path, lambda _: said("abcdef", "length")).text == "abcdef"


def test_a_limit_that_overflows_the_context_is_tightened(server, tmp_path):
    assert ask(server, tmp_path, lambda body: said("abcdef") if body["max_tokens"] < 12 else (400, {}))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda _: (429, {}), "external.concurrency"),
        (lambda _: (404, {"error": "Varnhelm"}), "refuses the request"),
        (lambda _: (401, {"error": KEY}), "LEAKGAUGE_API_KEY"),
        (lambda _: (307, {}), "not followed"),
        (lambda _: (200, b'{"choices": [{"te'), "other than a completion"),
        (lambda _: (200, {"choices": []}), "other than a completion"),
        (lambda _: time.sleep(1), "external.timeout_seconds"),
    ],
)
def test_a_server_that_fails_stops_the_run_and_is_not_quoted(server, tmp_path, monkeypatch, answer, message):
    monkeypatch.setattr("leakgauge.eval.endpoint.client.RETRIES", 0 if "timeout" in message else 2)
    with pytest.raises(api.LeakgaugeError, match=message) as error:
        ask(server, tmp_path, answer, timeout_seconds=0.5 if "timeout" in message else 30)
    assert not any(secret in str(error.value) for secret in ("Varnhelm", KEY))
    assert {path for path, _, _ in server.seen} == {"/v1/completions"}


def test_it_warns_first_and_uses_no_proxy_and_logprobs_where_they_are_given(
    server, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    monkeypatch.delenv("NO_PROXY", raising=False)
    for variable in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(variable, "theirs")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: theirs\nAuthorization: theirs\nUser-Agent: theirs")
    reply = {"choices": [{"text": "abcdef", "logprobs": {"token_logprobs": [-1, -2]}}]}
    assert ask(server, tmp_path, lambda _: (200, reply)).logprobs == [-1, -2]
    assert f"They go to {server.url} alone" in capfd.readouterr().err
    assert [
        (path, "theirs" in str(headers), headers["Authorization"]) for path, headers, _ in server.seen
    ] == 2 * [("/v1/completions", False, f"Bearer {KEY}")]


def test_the_system_prompt_takes_the_place_of_the_records_own():
    body = Prompter(True, "Be brief.", None).prompt(f"{SYSTEM}Old.{USER}Hi{ASSISTANT}We have")
    assert body == {
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [("checkpoint=model.GGUF", "llama-server"), ("endpoint=https://me:key@example.org/v1", "no key in it")],
)
def test_a_gguf_file_and_a_key_in_the_url_are_refused(leakgauge, given, message):
    assert_refused(leakgauge("eval", "own", "data.path=a.csv", f"external.{given}"), message)
