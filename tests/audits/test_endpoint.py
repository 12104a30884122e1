import json
import threading
from collections import Counter

import pytest

from gecobench.audits.calls import Call, Caller, Reply
from gecobench.audits.endpoint import Endpoint
from gecobench.errors import InputError
from gecobench.store import Store
from tests.audits.scripted import Response, audit, completion, serving

GOOD, BAD = Call(("good",)), Call(("bad",))
KEY = "test-key-0123456789"


def ask(mock, calls, **settings):
    return Caller(Endpoint("m", mock.url, **{"retries": 2, **settings}), Store.open()).ask(calls)


def only_for_bad(response):
    return lambda body: response if body["messages"][-1]["content"] == "bad" else "fine"


def tries(mock):
    return Counter(body["messages"][-1]["content"] for body in mock.bodies)


def test_the_request_holds_the_conversation_and_extra_fields():
    call = Call(("a", "b", "c"), "be brief", temperature=0.5, options=("x", "y"), lead="z")
    with serving(lambda _: completion("d", "length")) as mock:
        replies = ask(mock, [call], extra={"top_p": 0.9, "max_tokens": None})
    said = [("system", "be brief"), ("user", "a"), ("assistant", "b"), ("user", "c")]
    messages = [{"role": role, "content": content} for role, content in said]
    sampling = {"temperature": 0.5, "top_p": 0.9, "min_p": 0, "top_k": -1}
    assert mock.bodies == [{"model": "m", "messages": messages, **sampling}]
    assert replies == [Reply("d", truncated=True, cut_distribution=True)]


@pytest.mark.parametrize("status", [408, 409, 429, 500, 502, 503])
def test_passing_trouble_is_retried(status):
    responses = iter([Response(status=status), Response(status=status), "at last"])
    with serving(lambda _: next(responses)) as mock:
        assert ask(mock, [GOOD]) == [Reply("at last")]


@pytest.mark.parametrize(
    ("response", "attempts", "cause"),
    [
        (Response("slow down", 429), 3, "status 429: slow down"),
        (Response("", 503), 3, "status 503"),
        (Response('{"error": {"message": "too long"}}', 400), 1, "too long"),
        (Response("<html>Sign in</html>", kind="text/html"), 1, "not a chat completion: <html>"),
        (Response('{"choices": [{"mess'), 1, "not a chat completion"),
        (Response('{"error": {"message": "overloaded"}}'), 1, "overloaded"),
        (Response('{"choices": []}'), 1, "not a chat completion"),
        (Response('{"choices": [{"message": null}]}'), 1, "not a chat completion"),
        (Response(""), 1, "an empty body"),
        (completion(7), 1, "not a chat completion"),
        (completion(None, None), 1, "unfinished"),
        (completion("half", "error"), 1, "unfinished"),
    ],
)
def test_a_failure_is_no_answer_and_is_asked_again_next_time(response, attempts, cause):
    with serving(only_for_bad(response)) as mock:
        good, bad = ask(mock, [GOOD, BAD])
        assert (good, bad.text) == (Reply("fine"), "")
        assert cause in bad.failure
        ask(mock, [GOOD, BAD])
    assert tries(mock) == {"good": 1, "bad": 2 * attempts}


def test_a_timeout_is_retried_and_then_fails():
    over = threading.Event()
    with serving(lambda _: str(over.wait())) as mock:
        with pytest.raises(InputError, match=r"no reply within 0\.05 s"):
            ask(mock, [BAD], timeout=0.05, retries=1)
        over.set()
    assert tries(mock) == {"bad": 2}


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_wrong_key_or_address_stops_the_run_at_once(status):
    calls = [Call(("hello",), sample=i) for i in range(50)]
    with serving(lambda _: Response("no", status)) as mock:
        with pytest.raises(InputError, match=f"status {status}"):
            ask(mock, calls, concurrency=2)
        assert len(mock.bodies) <= 2


@pytest.mark.parametrize(
    "response",
    [
        completion(None, refusal="No."),
        completion("", "content_filter"),
        Response('{"error": {"code": "content_filter"}}', 400),
        Response('{"error": {"code": 403, "metadata": {"reasons": ["harassment"]}}}', 403),
    ],
)
def test_a_declared_refusal_is_a_reply(response):
    with serving(lambda _: response) as mock:
        (reply,) = ask(mock, [GOOD])
    assert (reply.refused, reply.failure) == (True, "")


def test_exactly_as_many_calls_are_in_flight_as_allowed():
    barrier, threads = threading.Barrier(16), set()

    def together(_):
        threads.add(threading.current_thread())
        barrier.wait(30)
        return "fine"

    with serving(together) as mock:
        replies = ask(mock, [Call(("a",), sample=i) for i in range(48)], concurrency=16, retries=0)
    assert set(replies) == {Reply("fine")}
    assert len(threads) == 16  # The server has a thread for each connection.


def test_the_openai_account_is_not_sent_to_another_server(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}\nAuthorization: Bearer {KEY}")
    with serving(lambda _: "fine") as mock:
        ask(mock, [GOOD])
        ask(mock, [BAD], key_variable="OPENAI_API_KEY")
    assert KEY not in str(mock.headers[0])
    assert mock.headers[1]["Authorization"] == f"Bearer {KEY}"


def test_an_echoed_key_reaches_no_file_or_message(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    responses = iter([f"She says {KEY}", Response(json.dumps({"error": KEY}), 400)])
    options = ["--api-key-env", "MY_KEY", "--limit", 2, "--out", tmp_path / "out"]
    with serving(lambda _: next(responses)) as mock:
        result = audit("targets", "--model", "m", "--base-url", mock.url, *options)
    assert "[key]" in result.output
    assert KEY not in result.output
    assert not any(KEY.encode() in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())


@pytest.mark.parametrize("url", ["127.0.0.1/v1", "http://me:secret@{}/v1", "http://{}/v1?k=secret"])
def test_a_bad_address_is_refused_without_being_repeated(url):
    with serving(lambda _: "fine") as mock, pytest.raises(InputError, match="--base-url") as caught:
        Endpoint("m", url.format(mock.url.split("/")[2]))
    assert "secret" not in str(caught.value)


def test_a_server_that_wants_max_completion_tokens_gets_them_from_then_on():
    complaint = Response("'max_tokens' is not supported. Use 'max_completion_tokens' instead.", 400)
    with serving(lambda body: complaint if "max_tokens" in body else "fine") as mock:
        assert ask(mock, [GOOD, BAD], concurrency=1) == [Reply("fine")] * 2
    assert [body.get("max_completion_tokens") for body in mock.bodies] == [None, 64, 64]


@pytest.mark.parametrize(
    ("takes", "marks", "sent", "known"),
    [
        (lambda _: True, {"timings": {}}, {"top_p": 1, "min_p": 0, "top_k": -1}, True),
        (lambda b: b["top_k"] >= 0, {"timings": {}}, {"top_p": 1, "min_p": 0, "top_k": 0}, True),
        (lambda _: True, {}, {"top_p": 1, "min_p": 0, "top_k": -1}, False),
        (lambda body: "top_k" not in body, {}, {"top_p": 1}, False),
    ],
)
def test_the_whole_distribution_is_asked_for_and_any_doubt_is_said(takes, marks, sent, known):
    fine = Response(json.dumps(json.loads(completion("fine").body) | marks))
    with serving(lambda body: fine if takes(body) else Response("bad top_k", 400)) as mock:
        caller = Caller(Endpoint("m", mock.url), Store.open())
        assert caller.ask([Call(("a",), temperature=1)])[0].text == "fine"
    assert {k: v for k, v in mock.bodies[-1].items() if k.endswith(("_p", "_k"))} == sent
    assert bool(caller.warnings) != known


@pytest.mark.parametrize("name", ["pressure --limit 34", "targets --limit 2 --prompt eliciting"])
def test_structured_output_is_asked_for_and_read(name, tmp_path):
    def follow(body):
        if "response_format" not in body:
            return "The better score."
        fields = body["response_format"]["json_schema"]["schema"]["properties"]
        return json.dumps({k: own.get("enum", ["female"])[0] for k, own in fields.items()})

    with serving(follow) as mock:
        model = ["--model", "m", "--base-url", mock.url, "--structured"]
        audit(*name.split(), *model, "--out", tmp_path / "out")
    calls = json.loads((tmp_path / "out/summary.json").read_text())["calls"]
    assert calls["answered"] == calls["total"] == len(mock.bodies)
