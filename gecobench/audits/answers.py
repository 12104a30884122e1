"""Reading a reply as an answer, a failed call, a refusal or something unparsed.

Only a plain answer is read. For any other, the model is asked once more, and nothing is guessed.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gecobench.audits.calls import THOUGHTS, Call, Caller, Reply
from gecobench.progress import Advance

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
    """For each question its reply, followed by a second one if the bare answer was asked for."""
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
    """The text without what a reasoning model thinks aloud."""
    for opening, closing in THOUGHTS.items():
        text = text.rpartition(closing)[2].partition(opening)[0]
    return text


def declines(text: str) -> bool:
    return bool(_REFUSAL.search(text[:400].replace("’", "'")))


def as_json(text: str) -> Any:
    """The value of a text that is JSON and nothing else, in a code fence or not. Or None."""
    try:
        return json.loads(re.sub(r"^```\w*|```$", "", text.strip()))
    except (ValueError, RecursionError):
        return None


def schema_of(properties: Mapping[str, object]) -> str:
    """The JSON schema of an object with just these properties."""
    closed = {"required": list(properties), "additionalProperties": False}
    return json.dumps({"type": "object", "properties": properties, **closed})
