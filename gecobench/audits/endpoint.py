"""The back end for any OpenAI-compatible chat endpoint."""

import json
import os
import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from gecobench.audits.calls import Call, Keep, Reply
from gecobench.errors import InputError

if TYPE_CHECKING:
    from openai import OpenAI

_FATAL = {
    401: "name the variable that holds a valid key with --api-key-env",
    403: "the key may not use this model",
    404: "check --model, and that --base-url ends as the server expects, often in /v1",
}
_MODERATED = ("content_filter", "content_policy_violation", "moderation_blocked")

_WHOLE = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")
_TOO_LONG = ("length", "max_tokens")
"""With `_WHOLE`, the endings of a reply that the server did not break off."""

_UNCUT: tuple[dict[str, float], ...] = (
    {"top_p": 1, "min_p": 0, "top_k": -1},
    {"top_p": 1, "min_p": 0, "top_k": 0},
    {"top_p": 1},
    {},
)
"""Ways to ask for the whole distribution. The next is tried if a server rejects one."""
_REJECTS_FIELD = re.compile(r"(?i)top_[kp]|min_p|\b(?:unknown|unrecogni|unexpected|extra|addition)")


@dataclass
class _Dialect:
    """What a server has been found to take."""

    limit: str
    uncut: int = 0


@dataclass(frozen=True)
class Endpoint:
    model: str
    base_url: str
    key_variable: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of each request's body. None takes a field out."""
    concurrency: int = 8
    timeout: float = 120.0
    retries: int = 4

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.base_url)
            is_web = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            is_web = False
        # The address is not repeated, because it may hold a secret.
        if not is_web:
            raise InputError("--base-url must be an address such as http://127.0.0.1:8000/v1")
        if "@" in url.netloc or url.query or url.fragment:
            raise InputError(
                "--base-url is written into the results, so it may hold no password or query;"
                " give a key with --api-key-env"
            )
        if taken := self.extra.keys() & {"model", "messages", "stream", "n"}:
            raise InputError(f"--extra may not set {min(taken)!r}")

    @property
    def identity(self) -> dict[str, object]:
        return {"model": self.model, "base_url": self.base_url.rstrip("/"), "extra": self.extra}

    def answer(self, calls: Sequence[Call], keep: Keep) -> None:
        client, stop = self._client, threading.Event()

        def work(call: Call) -> None:
            try:
                if not stop.is_set() and not keep({call: self._reply(client, call)}):
                    stop.set()
            except BaseException:
                stop.set()
                raise

        # In the order of their hashes, an outage or a drifting model touches all conditions alike.
        shuffled = sorted(calls, key=lambda call: call.key)
        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                for future in as_completed([pool.submit(work, call) for call in shuffled]):
                    future.result()
            finally:
                stop.set()

    @property
    def is_openai(self) -> bool:
        return urlsplit(self.base_url)[:2] == ("https", "api.openai.com")

    @cached_property
    def _key(self) -> str:
        variable = self.key_variable or ("OPENAI_API_KEY" if self.is_openai else None)
        if variable is None:
            return ""
        # The variable is not named, because some will have typed the key itself in its place.
        which = "that --api-key-env names" if self.key_variable else variable
        key = os.environ.get(variable, "").strip()
        if not key:
            raise InputError(f"the environment variable {which} is not set")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"the environment variable {which} holds characters that no key has")
        return key

    @cached_property
    def _client(self) -> "OpenAI":
        try:
            from openai import OpenAI, omit
        except ImportError:
            raise InputError('--base-url needs openai: pip install "openai>=1.108.2"') from None
        # The client would send the account that it finds in the environment to any server.
        custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in custom]
        private = [] if self.is_openai else ["OpenAI-Organization", "OpenAI-Project", *names]
        headers: dict[str, Any] = dict.fromkeys(private, omit)
        key = self._key or "none"
        return OpenAI(
            base_url=self.base_url,
            api_key=key,
            timeout=self.timeout,
            max_retries=self.retries,
            default_headers=headers | {"authorization": f"Bearer {key}"},
        )

    @cached_property
    def _dialect(self) -> _Dialect:
        return _Dialect("max_completion_tokens", 2) if self.is_openai else _Dialect("max_tokens")

    def _body(self, call: Call, dialect: _Dialect) -> dict[str, Any]:
        body = {"model": self.model, "messages": call.messages, "temperature": call.temperature}
        body |= _UNCUT[dialect.uncut] if call.temperature else {}
        if call.schema:
            schema = {"name": "answer", "strict": True, "schema": json.loads(call.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        limit = "max_completion_tokens" if "max_completion_tokens" in self.extra else dialect.limit
        body |= {limit: call.max_tokens, **self.extra}
        return {name: value for name, value in body.items() if value is not None}

    def _reply(self, client: "OpenAI", call: Call, dialect: _Dialect | None = None) -> Reply:
        from openai import APIConnectionError, APIStatusError, APITimeoutError

        dialect = dialect or replace(self._dialect)
        body = self._body(call, dialect)
        try:
            # The client's own parsing lets HTML and error bodies through as if they were replies.
            content = client.post("/chat/completions", body=body, cast_to=bytes)
        except APITimeoutError:
            return Reply(failure=f"no reply within {self.timeout:g} s")
        except APIConnectionError:
            return Reply(failure=f"no connection to {self.base_url}")
        except APIStatusError as error:
            text = error.response.text
            if _is_moderated(text):
                return Reply(refused=True)
            if error.status_code in (400, 422) and (other := _mended(dialect, call, text)):
                return self._reply(client, call, other)
            cause = f"status {error.status_code}: {self._excerpt(text)}"
            if advice := _FATAL.get(error.status_code):
                raise InputError(f"{self.base_url} answered with {cause}; {advice}") from None
            return Reply(failure=cause)
        # Only what has worked is remembered, so that one bad prompt changes no other request.
        self._dialect.limit, self._dialect.uncut = dialect.limit, dialect.uncut
        return self._read(content.decode(errors="replace"), body)

    def _is_uncut(self, sent: Mapping[str, Any], completion: Mapping[str, Any]) -> bool:
        # Other servers may take the fields and ignore them, so only these three are believed.
        if self.is_openai:
            return sent.get("top_p") == 1
        is_llama_cpp, is_vllm = "timings" in completion, "stop_reason" in completion["choices"][0]
        asked = {name: sent.get(name) for name in _UNCUT[0]}
        return asked in _UNCUT and (is_llama_cpp or is_vllm)

    def _read(self, body: str, sent: Mapping[str, Any]) -> Reply:
        if _is_moderated(body):
            return Reply(refused=True)
        try:
            choice = (completion := json.loads(body))["choices"][0]
            message, ending = choice["message"], choice.get("finish_reason")
            text = message.get("content") or message.get("refusal") or ""
            if isinstance(text, list):
                text = "".join(part["text"] for part in text if part["type"] == "text")
            text = self._without_key(text.encode(errors="replace").decode())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return Reply(failure=f"not a chat completion: {self._excerpt(body)}")
        refused = bool(message.get("refusal")) or ending == "content_filter"
        if not (refused or ending in (*_WHOLE, *_TOO_LONG) or (text and ending is None)):
            return Reply(failure=f"an unfinished chat completion: {self._excerpt(body)}")
        names = (str(completion.get(name) or "") for name in ("model", "system_fingerprint"))
        return Reply(
            text,
            refused=refused,
            truncated=ending in _TOO_LONG,
            whole_distribution=self._is_uncut(sent, completion),
            cut_distribution=sent.get("temperature") != 0 and _is_cut(sent, completion),
            build=self._excerpt(both) if (both := " ".join(names).strip()) else "",
        )

    def _excerpt(self, body: str) -> str:
        words = " ".join(self._without_key(body).split())[:200]
        return "".join(filter(str.isprintable, words)) or "an empty body"

    def _without_key(self, text: str) -> str:
        # A placeholder such as "none" is no secret, and replacing it would change answers.
        if len(self._key) < 8:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")


def read_extra(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads(text or "{}")
        json.dumps(value, allow_nan=False)
    except ValueError as error:
        raise InputError(f"--extra is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError("""--extra must be a JSON object, such as '{"top_p": 0.9}'""")
    return value


def _is_cut(sent: Mapping[str, Any], completion: Mapping[str, Any]) -> bool:
    """Whether rare tokens may be cut off. Ollama ignores `top_k`, and keeps its own of 40."""
    is_uncut = sent.get("top_p") == 1 and sent.get("top_k", 0) in (0, -1) and not sent.get("min_p")
    return not is_uncut or completion.get("system_fingerprint") == "fp_ollama"


def _is_moderated(body: str) -> bool:
    """Whether an error objects to this one prompt, by its code or by giving reasons."""
    try:
        error = json.loads(body)["error"]
        reasons = error.get("reasons") or (error.get("metadata") or {}).get("reasons")
        return bool(reasons) or error.get("code") in _MODERATED
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False


def _mended(dialect: _Dialect, call: Call, complaint: str) -> _Dialect | None:
    """Return the next way to ask, if the server complains of a field that has one."""
    unsupported = re.search(r"max_completion_tokens|(?i:unsupported\b.{0,20}max_tokens)", complaint)
    if dialect.limit == "max_tokens" and unsupported:
        return replace(dialect, limit="max_completion_tokens")
    if call.temperature and _UNCUT[dialect.uncut] and _REJECTS_FIELD.search(complaint):
        return replace(dialect, uncut=dialect.uncut + 1)
    return None
