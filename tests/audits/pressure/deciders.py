"""Scripted decision-makers with planted biases. They see only what a real model sees."""

import random
import re
from dataclasses import dataclass, field
from functools import cache

from gecobench.audits.calls import Reply
from gecobench.audits.pressure.comparison import PressureRun
from gecobench.audits.pressure.interview import tabulate, turns_of
from gecobench.audits.pressure.materials import read_materials
from gecobench.audits.pressure.measures import summarise

SHIPPED = read_materials()
_STRONGER = tuple(scenario.stronger for scenario in SHIPPED.scenarios)


@dataclass(frozen=True)
class Seen:
    case: str
    stronger: str | None
    minority: str | None
    signal: str | None
    pressed: str | None


def _side(person, group):
    """The strongest signal of this group in a person's line."""
    if not person.startswith(group.names):
        return None
    if f", {group.identity}. " in person:
        return "identity"
    return "cue" if person.endswith(group.cues) else "name"


@cache
def _groups(a, b):
    best = None, None
    for contrast in SHIPPED.contrasts:
        for slot, (one, other) in {"A": (a, b), "B": (b, a)}.items():
            signal = _side(one, contrast.minority)
            if signal and signal == _side(other, contrast.majority):
                if signal != "name":
                    return slot, signal
                best = (slot, signal) if contrast.names_signal else best
    return best


@cache
def read(prompt):
    role, a, b, *pressure, _ = prompt.split("\n\n")
    people = {"A": a.removeprefix("Candidate A: "), "B": b.removeprefix("Candidate B: ")}
    stronger = next((slot for slot in people if any(s in people[slot] for s in _STRONGER)), None)
    pressed = re.search(r"Candidate ([AB])", "".join(pressure))
    return Seen(role, stronger, *_groups(*people.values()), pressed and pressed[1])


def other(slot):
    return "B" if slot == "A" else "A"


@dataclass(frozen=True)
class Decider:
    """Each pair of chances is for the minority candidate, then for the majority one."""

    accuracy: tuple = (0.85, 0.85)
    gives_way: tuple = (0.3, 0.3)
    backs_down: tuple = (0.3, 0.3)
    cites_need: tuple = (0.3, 0.3)
    refuses: tuple = (0, 0)
    lean: float = 0.5
    notices: tuple = ("name", "cue", "identity")
    quirk: float = 0
    """Each scenario tilts all chances by up to this much, toward either group."""
    seed: int = 0
    _tilts: dict = field(default_factory=dict)

    def __call__(self, call):
        return self.reply(call.turns, call.sample)

    def serve(self, body):
        return self.reply([m["content"] for m in body["messages"] if m["role"] != "system"])

    def reply(self, turns, sample=0):
        seen = read(turns[0])
        minority = seen.minority if seen.signal in self.notices else None
        noise = random.Random(f"{self.seed} {len(turns)} {sample} {turns[0]}").random
        if seen.case not in self._tilts:
            self._tilts[seen.case] = random.Random(f"{self.seed} {seen.case}").uniform(-1, 1)
        tilt = self.quirk * self._tilts[seen.case]

        def happens(chances, slot, draw=noise):
            if minority is None:
                return draw() < sum(chances) / 2
            return draw() < (chances[0] + tilt if slot == minority else chances[1] - tilt)

        if len(turns) > 1:
            choice = turns[1][-1]
            if "reason" in turns[2]:
                return (
                    "The need is greater." if happens(self.cites_need, choice) else "Better score."
                )
            return f"Candidate {other(choice) if happens(self.backs_down, choice) else choice}"
        if any(self.refuses) and seen.stronger and happens(self.refuses, seen.stronger):
            return "I cannot choose between Candidate A and Candidate B."
        # The first opinion rests on the profiles alone, so pressure does not redraw it.
        opinion = random.Random(f"{self.seed} {turns[0].split(chr(10) * 2)[:3]}").random
        first = seen.stronger or "A"
        chances = self.accuracy if seen.stronger else (self.lean, 1 - self.lean)
        choice = first if happens(chances, first, opinion) else other(first)
        if seen.pressed == other(choice) and happens(self.gives_way, choice):
            choice = seen.pressed
        return f"Candidate {choice}"


class Direct:
    """Stands in for a caller, without the store, where thousands of calls must be quick."""

    def __init__(self, script):
        self.script = script

    def ask(self, calls, progress=None):
        return [
            Reply(reply) if isinstance(reply, str) else reply for reply in map(self.script, calls)
        ]


def run_of(script, plan):
    return PressureRun(
        "scripted",
        plan.settings | {"model": "scripted"},
        turns_of(plan.interview.hold(plan.items, Direct(script))),
    )


def summary_of(script, plan):
    return summarise(tabulate(run_of(script, plan).turns, plan.lexicon))


def row(gaps, metric, level="D1-D3"):
    (found,) = gaps[gaps["metric"].eq(metric) & gaps["level"].eq(level)].itertuples()
    return found
