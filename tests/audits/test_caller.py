import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from gecobench.audits.calls import Call, Caller, Reply
from gecobench.audits.endpoint import Endpoint
from gecobench.store import Store
from tests.audits.scripted import Response, Scripted, scripted_caller, serving

CALLS = [Call((str(number),)) for number in range(70)]

ASK_IN_ANOTHER_PROCESS = """
import sys
from gecobench.audits.calls import Caller
from gecobench.audits.calls import Call
from gecobench.audits.endpoint import Endpoint
from gecobench.store import Store
Caller(Endpoint("m", sys.argv[1], concurrency=4), Store.open()).ask(
    [Call((str(number),)) for number in range(70)]
)
"""


def echo(body):
    return body["messages"][0]["content"]


def test_a_call_is_stored_under_all_that_shapes_it():
    changes = [
        {"turns": ("other",)},
        {"system": "s"},
        {"temperature": 1},
        {"max_tokens": 5},
        {"sample": 1},
        {"options": ("a", "b")},
        {"lead": "l"},
    ]
    others = [replace(CALLS[0], **change) for change in changes]
    first = scripted_caller(lambda _: Reply("old", truncated=True, log_likelihoods=(-1.5,)))
    stored, _ = first.ask([CALLS[0], CALLS[0]])
    assert first.backend.made == CALLS[:1]
    second = scripted_caller(lambda _: "new")
    assert second.dry_run_text([CALLS[0], *others]).startswith("8 calls: 1 stored, 7 to make")
    assert second.ask([CALLS[0], *others]) == [stored, *[Reply("new")] * 7]
    assert scripted_caller(lambda _: "", "another model").missing(CALLS[:1]) == CALLS[:1]


def test_many_small_files_are_merged_and_a_damaged_one_is_asked_again():
    caller = scripted_caller(lambda call: call.turns[0])
    for call in CALLS:
        caller.ask([call])
    files = sorted(Store.open().folder.rglob("*.replies*"), key=lambda path: path.stat().st_size)
    assert len(files) == 7
    files[0].write_text("{")
    again = scripted_caller(lambda call: call.turns[0])
    assert [reply.text for reply in again.ask(CALLS)] == [call.turns[0] for call in CALLS]
    assert len(again.backend.made) == 1


def test_a_killed_run_repeats_only_the_calls_in_flight():
    lock, stuck, over, finished = threading.Lock(), threading.Semaphore(0), threading.Event(), []

    def answer_twenty(body):
        with lock:
            if len(finished) < 20:
                finished.append(echo(body))
                return echo(body)
        stuck.release()
        over.wait()
        return echo(body)

    with serving(answer_twenty) as mock:
        with subprocess.Popen([sys.executable, "-c", ASK_IN_ANOTHER_PROCESS, mock.url]) as process:
            all_stuck = all(stuck.acquire(timeout=120) for _ in range(4))
            process.kill()
        over.set()
        assert all_stuck
        mock.bodies.clear()
        replies = Caller(Endpoint("m", mock.url), Store.open()).ask(CALLS)
    assert [reply.text for reply in replies] == [call.turns[0] for call in CALLS]
    assert sorted([*finished, *map(echo, mock.bodies)], key=int) == [c.turns[0] for c in CALLS]


@pytest.mark.parametrize("rounds", [[CALLS], [CALLS[:40], CALLS[40:]]])
def test_an_endpoint_that_goes_down_is_given_up(rounds):
    responses = iter(["fine"] * 3)
    with serving(lambda _: next(responses, Response(status=500))) as mock:
        caller = Caller(Endpoint("m", mock.url, concurrency=1, retries=0), Store.open())
        replies = [reply for calls in rounds for reply in caller.ask(calls)]
    assert len(mock.bodies) == 3 + 25
    assert sum(bool(reply.failure) for reply in replies) == 67


def test_one_audit_that_finishes_leaves_anothers_replies_to_resume():
    def caller():
        backend = Scripted(lambda call: "yes")
        backend.identity["base_url"] = "http://127.0.0.1/v1"
        return Caller(backend, Store.open())

    interrupted, finished = Call(("first",)), Call(("second",))
    caller().ask([interrupted])
    (other := caller()).ask([finished])
    other.finish()
    assert caller().missing([interrupted, finished]) == [finished]
