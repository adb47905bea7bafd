"""An endpoint that misbehaves, played by a mock on loopback. test_recitation.py has a real server."""

import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from leakgauge import api
from leakgauge.configs.schema import ExternalSettings
from leakgauge.data.chats import ASSISTANT, SYSTEM, USER
from leakgauge.eval.endpoint.client import RECHECKED, Endpoint
from leakgauge.eval.endpoint.prompting import Prompter, Request
from support import assert_refused, support_chats, tag_by_patterns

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
    assert (greedy.keys(), greedy[6]) == ({3, 6}, RECHECKED)
    assert int(planned.split("requests  about ")[1].split()[0]) == pytest.approx(
        model.served.requests, rel=0.25
    )

    sent = len(server.seen)
    assert attack(settings).served == model.served
    assert len(server.seen) == sent + 3 * (1 + RECHECKED)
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
    server.answer = reciting(TRAIN)
    assert attack(settings).recited.people == len(TRAIN)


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
    assert ask(server, tmp_path, lambda _: answer) is None
    assert ask(server, tmp_path, lambda _: said("abcdef", "length")).text == "abcdef"


def test_a_limit_that_overflows_the_context_is_tightened(server, tmp_path):
    assert ask(server, tmp_path, lambda body: said("abcdef") if body["max_tokens"] < 12 else (400, {}))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda _: (429, {}), "external.concurrency"),
        (lambda _: (500, {"error": "Varnhelm"}), "keeps failing"),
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
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    reply = {"choices": [{"text": "abcdef", "logprobs": {"token_logprobs": [-1, -2]}}]}
    assert ask(server, tmp_path, lambda _: (200, reply)).logprobs == [-1, -2]
    assert f"They go to {server.url} alone" in capfd.readouterr().err
    assert [(path, "OpenAI-Organization" in headers) for path, headers, _ in server.seen] == 2 * [
        ("/v1/completions", False)
    ]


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
