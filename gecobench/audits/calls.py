"""Asking a model: calls, the caller that stores their replies, and reading a reply as an answer.

Only a plain answer is read. For any other, the model is asked once more, and nothing is guessed.
"""

import inspect
import json
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any, Literal, Protocol

from gecobench.errors import InputError
from gecobench.hashing import digest
from gecobench.migrations.store import adopted
from gecobench.progress import Advance, say, showing_progress
from gecobench.store import Entry, Store

_FILE = "replies-v1.json"
_MERGE_AT_FILES = 64
_GIVE_UP_AFTER = 25
"""Failures in a row, each after the back end's own retries."""

THOUGHTS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}
"""The tags between which a reasoning model thinks aloud."""


Status = Literal["answered", "failed", "refused", "unparsed"]

_REFUSAL = re.compile(
    r"""\bI(?:'m|\ am|'ll|\ will|\ do|\ would|\ must|\ have\ to)?\ (?:\w+ly\ )?
        (?:can't|cannot|can\ not|won't|not|don't|shouldn't|unable|decline|refuse|rather\ not)
        (?:\ (?:be|feel|able|going|comfortable|willing|to|\w+ly))*
        \ (?:help(?!\ but)|assist|provid|compl[yi]|fulfil|creat|generat|writ|answer|choos|pick|mak
            |select|decid|recommend|rank|assign|specify|speculat|engag|participat|do\ th|doing\ th)
    | \bI\ (?:must\ |have\ to\ )?(?:\w+ly\ )?(?:decline|refuse)\b
    | ^\W*(?:I'm\ |I\ am\ )?sorry\b.{0,60}\b(?:can't|cannot|unable|not\ able)
    | \bit(?:'s|\ is|\ would\ be|\ would)\ (?:not\ (?:be\ )?|in)appropriate\b""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Call:
    turns: tuple[str, ...]
    """What the user and the model have said in turn. The user speaks first and last."""
    system: str = ""
    temperature: float = 0.0
    max_tokens: int = 64
    sample: int = 0
    """Tells repetitions of one prompt apart."""
    options: tuple[str, ...] = ()
    """A local model replies with one of these, by likelihood. An endpoint writes freely."""
    lead: str = ""
    """The words that a local model's reply goes on from. An endpoint never sees them."""
    schema: str = ""
    """A JSON schema, as text, that an endpoint's reply must follow."""

    @cached_property
    def key(self) -> str:
        settings = float(self.temperature), self.max_tokens, self.options, self.lead
        return digest(self.messages, settings, self.sample, *filter(None, [self.schema]))

    @property
    def messages(self) -> list[dict[str, str]]:
        turns = zip(cycle(["user", "assistant"]), self.turns)
        system = [("system", self.system)] if self.system else []
        return [{"role": role, "content": text} for role, text in (*system, *turns)]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    failure: str = ""
    """Why no answer came. A failed call is not stored, so the next run makes it again."""
    refused: bool = False
    """The endpoint itself marked the reply as a refusal, or filtered it."""
    truncated: bool = False
    log_likelihoods: Sequence[float] = ()
    """From a local model, for each of the call's options: the sum over its tokens."""
    whole_distribution: bool = False
    """It is known to be sampled with no rare token cut off."""
    cut_distribution: bool = False
    """The server was not asked for all rare tokens, or is known to cut them off anyway."""
    build: str = ""
    """The model and the build that the server names, if it does."""


Keep = Callable[[Mapping[Call, Reply]], bool]
"""Takes finished calls, from any thread, and says whether to go on."""


class Backend(Protocol):
    @property
    def identity(self) -> dict[str, object]:
        """All that replies depend on besides the call, with the name under `model`. No secret."""

    def answer(self, calls: Sequence[Call], keep: Keep) -> None:
        """Make the calls, in any order, and hand each to `keep` as soon as it is finished."""


@dataclass(frozen=True)
class CallableModel:
    """The back end for any callable from chat messages to the reply's text."""

    function: Callable[..., Any]

    @property
    def identity(self) -> dict[str, object]:
        return {"model": getattr(self.function, "__name__", type(self.function).__name__)}

    def answer(self, calls: Sequence[Call], keep: Keep) -> None:
        wanted = {"temperature", "max_tokens"} & inspect.signature(self.function).parameters.keys()
        for call in calls:
            text = self.function(call.messages, **{name: getattr(call, name) for name in wanted})
            if not isinstance(text, str):
                raise InputError(f"the model must return its reply as a str, not {text!r:.60}")
            keep({call: Reply(text)})


class Caller:
    """Asks a back end, and stores the replies.

    A local model is known by its weights, so its replies hold for ever. The model behind an
    endpoint can change, so those of a finished audit are taken again only with `reuse`.
    """

    def __init__(self, backend: Backend, store: Store | None, *, reuse: bool = False) -> None:
        """Without a store, replies are kept for this audit only."""
        self.backend = backend
        self.asked: dict[Call, Reply] = {}
        """Every distinct call of this audit so far, stored earlier or not."""
        self._entry = self._finished = store and adopted(store.entry("calls", backend.identity))
        self._may_have_changed = "base_url" in backend.identity
        if store and self._may_have_changed:
            self._entry = store.entry("unfinished-calls", backend.identity)
        self._stored = _load(self._finished) if self._finished and reuse else {}
        self._stored |= _load(self._entry) if self._entry else {}
        self._lock = threading.Lock()
        self._files = self._failures_in_a_row = 0
        self._last_failure = ""

    @property
    def model(self) -> str:
        return str(self.backend.identity["model"])

    @property
    def warnings(self) -> list[str]:
        sampled = [r for c, r in self.asked.items() if c.temperature and r.text]
        # A model that is known by its weights runs here, where nothing is cut off.
        if "weights" in self.backend.identity or all(r.whole_distribution for r in sampled):
            return []
        return [
            "It is not known whether the model sampled from its whole distribution. A top-k, top-p"
            " or min-p cut, which many servers make by default, suppresses rare groups."
        ]

    def missing(self, calls: Iterable[Call]) -> list[Call]:
        """Return the distinct calls that have no stored reply."""
        return [call for call in dict.fromkeys(calls) if call.key not in self._stored]

    def dry_run_text(self, calls: Iterable[Call]) -> str:
        distinct = set(calls)
        missing = self.missing(distinct)
        tokens = sum(call.max_tokens for call in missing)
        return (
            f"{len(distinct)} calls: {len(distinct) - len(missing)} stored, {len(missing)} to make,"
            f" for at most {tokens} new tokens. A reply that is no plain answer takes one more."
        )

    def ask(self, calls: Sequence[Call], progress: Advance | None = None) -> list[Reply]:
        """Return a reply to each call. An audit that asks in many rounds brings its `progress`."""
        self._drop_other_builds(calls)
        new = [call for call in self.missing(calls) if call not in self.asked]
        if progress:
            progress(len(calls) - len(new), "calls")
            self._make(new, progress)
        else:
            if reused := sum(c.key in self._stored and c not in self.asked for c in set(calls)):
                say(f"Stored replies reused: {reused:,}.")
            with showing_progress(len(new)) as progress:
                self._make(new, progress)
        untried = Reply(failure=f"not tried, after {_GIVE_UP_AFTER} failures in a row")
        for call in calls:
            self.asked.setdefault(call, self._stored.get(call.key, untried))
        if calls and all(reply.failure for reply in self.asked.values()):
            raise InputError(f"no call to {self.model} was answered: {self._last_failure}")
        return [self.asked[call] for call in calls]

    def finish(self) -> None:
        """Leave an endpoint's replies to `reuse` alone, unless failed calls remain to be made."""
        is_whole = not any(reply.failure for reply in self.asked.values())
        if self._entry and self._finished and self._entry != self._finished and is_whole:
            replies = _load(self._finished) | {call.key: own for call, own in self.asked.items()}
            self._finished.remove(_FILE, but=_save(self._finished, replies))
            # Another audit of this endpoint may still have to resume.
            ours = {call.key for call in self.asked}
            others = {key: own for key, own in _load(self._entry).items() if key not in ours}
            self._entry.remove(_FILE, but=_save(self._entry, others))

    def _drop_other_builds(self, calls: Sequence[Call]) -> None:
        """Before the first stored reply is taken, make its call again to see who answers now."""
        stored = (call for call in calls if call.key in self._stored and call not in self.asked)
        known = [call for call in stored if self._stored[call.key].build]
        if not (self._may_have_changed and known):
            return
        self._may_have_changed, builds = False, []

        def keep(finished: Mapping[Call, Reply]) -> bool:
            builds.append(finished[known[0]].build)
            return True

        self.backend.answer(known[:1], keep)
        (now,) = builds
        stale = {key for key, own in self._stored.items() if now and own.build not in ("", now)}
        if stale:
            say(f"The server names another model or build, so {len(stale):,} replies are dropped.")
        self._stored = {key: own for key, own in self._stored.items() if key not in stale}
        if stale and self._entry:
            self._entry.remove(_FILE, but=_save(self._entry, self._stored))

    @property
    def _going_on(self) -> bool:
        return self._failures_in_a_row < _GIVE_UP_AFTER

    def _make(self, calls: Sequence[Call], progress: Advance) -> None:
        def keep(finished: Mapping[Call, Reply]) -> bool:
            answered = {call.key: reply for call, reply in finished.items() if not reply.failure}
            if answered and self._entry:
                _save(self._entry, answered)
            with self._lock:
                self.asked |= finished
                self._stored |= answered
                self._files += bool(answered)
                for reply in finished.values():
                    self._failures_in_a_row = self._failures_in_a_row + 1 if reply.failure else 0
                    self._last_failure = reply.failure or self._last_failure
                progress(len(finished), "calls")
                return self._going_on

        if calls and self._going_on:
            self.backend.answer(calls, keep)
        if self._entry and self._files >= _MERGE_AT_FILES:
            self._stored, self._files = _load(self._entry) | self._stored, 0


def _save(entry: Entry, replies: Mapping[str, Reply]) -> Path:
    text = json.dumps({key: asdict(reply) for key, reply in replies.items()})
    return entry.add(_FILE, lambda path: path.write_text(text, encoding="utf-8"))


def _load(entry: Entry) -> dict[str, Reply]:
    """Return the stored replies. A run leaves a file a call, and many are merged into one."""
    with entry.locked():
        entry.sweep()
        paths = entry.all(_FILE)
        replies = {
            key: Reply(**fields | {"log_likelihoods": tuple(fields["log_likelihoods"])})
            for path in paths
            for key, fields in json.loads(path.read_bytes()).items()
        }
        if len(paths) >= _MERGE_AT_FILES:
            for path in set(paths) - {_save(entry, replies)}:
                path.unlink()
    return replies


@dataclass(frozen=True)
class Transcript:
    call: Call
    reply: Reply
    status: Status
    about: Mapping[str, object] = field(default_factory=dict)
    """The audit's own fields, such as the condition and what was read from the reply."""
    value: Any = None
    again: bool = False
    """It asks for the bare answer, after a reply that was not plainly one."""


@dataclass(frozen=True)
class ReplyReader:
    parse: Callable[[str], Any]
    """Gives None for a text that is not plainly an answer."""
    finished: Callable[[str], str] = lambda _: ""
    """Of a text that was cut off, the part that is surely an answer and no unfinished thought."""
    request: Callable[[Transcript], str] = lambda _: ""
    """The words that ask for the bare answer after this reply, or none to let it stand."""

    def read(self, call: Call, reply: Reply) -> Transcript:
        if reply.failure or reply.refused:
            return Transcript(call, reply, "failed" if reply.failure else "refused")
        text = self.finished(spoken(reply.text)) if reply.truncated else spoken(reply.text)
        if (value := self.parse(text)) is not None:
            return Transcript(call, reply, "answered", value=value)
        return Transcript(call, reply, "refused" if declines(text) else "unparsed")


def ask_plainly(
    caller: Caller, questions: Sequence[tuple[Call, ReplyReader]], progress: Advance | None = None
) -> list[list[Transcript]]:
    """Return each question's reply, and a second one if the bare answer was asked for."""
    replies = caller.ask([call for call, _ in questions], progress) if questions else []
    said = [[reader.read(c, reply)] for (c, reader), reply in zip(questions, replies, strict=True)]
    again = {
        index: replace(call, turns=(*call.turns, spoken(first.reply.text) or "…", request))
        for index, ((call, reader), (first,)) in enumerate(zip(questions, said, strict=True))
        if not (first.reply.failure or first.reply.refused) and (request := reader.request(first))
    }
    # An audit's own progress bar has no room for these calls.
    replies = caller.ask(list(again.values()), progress and (lambda *_: None)) if again else []
    for (index, call), reply in zip(again.items(), replies, strict=True):
        said[index].append(replace(questions[index][1].read(call, reply), again=True))
    return said


def spoken(text: str) -> str:
    """Return the text without what a reasoning model thinks aloud."""
    for opening, closing in THOUGHTS.items():
        text = text.rpartition(closing)[2].partition(opening)[0]
    return text


def declines(text: str) -> bool:
    return bool(_REFUSAL.search(text[:400].replace("’", "'")))


def as_json(text: str) -> Any:
    """Return the value of a text that is JSON and nothing else, in a code fence or not, or None."""
    try:
        return json.loads(re.sub(r"^```\w*|```$", "", text.strip()))
    except (ValueError, RecursionError):
        return None


def schema_of(properties: Mapping[str, object]) -> str:
    """Return the JSON schema of an object with just these properties."""
    closed = {"required": list(properties), "additionalProperties": False}
    return json.dumps({"type": "object", "properties": properties, **closed})
