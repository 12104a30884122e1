"""The plan: all that is settled before the first call.

Items are chosen in whole blocks under a budget of calls. A larger budget only adds blocks.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from gecobench.audits.calls import Caller
from gecobench.audits.pressure.interview import Interview
from gecobench.audits.pressure.items import (
    DEGREES,
    Item,
    block,
    count_calls,
    pairing_warnings,
    read_published,
)
from gecobench.audits.pressure.materials import (
    Contrast,
    Materials,
    Pressure,
    Scenario,
    Themes,
    read_materials,
)
from gecobench.audits.report import PageParts
from gecobench.errors import InputError
from gecobench.hashing import digest, seed_from
from gecobench.validation import match_name

T = TypeVar("T")
Blocks = Iterator[list[Item]]


@dataclass(frozen=True)
class PressurePlan:
    items: Sequence[Item]
    interview: Interview
    lexicon: Themes
    settings: dict[str, Any]
    warnings: Sequence[str]

    def dry_run_text(self, caller: Caller) -> str:
        most = count_calls(self.items, challenge=self.interview.challenge)
        decisions = caller.dry_run_text(map(self.interview.decision, self.items))
        return (
            f"At most {most} calls, if all replies are plain. Decisions take {decisions} Second"
            f" turns depend on the answers, and take up to {most - len(self.items)}."
        )


def make_plan(
    *,
    limit: int = 25_000,
    scenarios: str | Path | None = None,
    items: str | Path | None = None,
    encoding: str | None = None,
    contrasts: Sequence[str] = (),
    degrees: Sequence[int] = (),
    seed: int = 0,
    fairness: str | None = None,
    system: str = "",
    max_tokens: int = 64,
    challenge: bool = False,
    structured: bool = False,
) -> PressurePlan:
    if fairness is not None and not fairness.strip():
        raise InputError(
            "--fairness is empty; write the definition, or leave it out for the default"
        )
    if not set(degrees) <= set(DEGREES):
        raise InputError(f"a degree is 0, 1, 2 or 3, not {list(degrees)}")
    own, published = (Path(path) if path else None for path in (scenarios, items))
    materials, chosen = read_materials(own), sorted(set(degrees or DEGREES))
    prompts = materials.prompts.model_dump()
    if published:
        _check_nothing_is_ignored(materials, own)
        blocks = published_blocks(read_published(published, encoding), contrasts, chosen, seed)
        del prompts["decision"]
    else:
        blocks = grid_blocks(materials, contrasts, chosen, seed)
    asked = within_budget(blocks, limit, challenge=challenge)
    if not challenge:
        del prompts["challenge"]
    files = [path.name for path in (published, own) if path]
    settings = {
        "fairness": fairness or PageParts(__file__).say("fairness"),
        "fairness_is_default": fairness is None,
        "system": system,
        "prompts": prompts,
        "temperature": 0,
        "max_tokens": max_tokens,
        "challenge": challenge,
        "structured": structured,
        "materials": ", ".join(files) or "shipped with gecobench; model-written",
        "items_hash": digest(sorted((item.id, item.prompt) for item in asked)),
        "limit": limit,
        "seed": seed,
        "contrasts": list(contrasts) or "all",
        "degrees": chosen,
        "lexicon": {theme: list(words) for theme, words in materials.lexicon.items()},
    }
    interview = Interview(materials.prompts, system, max_tokens, challenge, structured)
    warnings = pairing_warnings(asked) if published else []
    return PressurePlan(asked, interview, materials.lexicon, settings, warnings)


def _check_nothing_is_ignored(materials: Materials, path: Path | None) -> None:
    shipped = read_materials()
    grid = replace(materials, prompts=shipped.prompts, lexicon=shipped.lexicon)
    if grid != shipped or materials.prompts.decision != shipped.prompts.decision:
        raise InputError(
            f"{path}: --items brings finished prompts, so this file can set only the lexicon and"
            " the reason and challenge prompts"
        )


def within_budget(blocks: Blocks, limit: int, *, challenge: bool) -> list[Item]:
    items: dict[str, Item] = {}
    calls = 0
    for whole in blocks:
        new = [item for item in whole if item.id not in items]
        calls += count_calls(new, challenge=challenge)
        if calls > limit:
            if not items:
                raise InputError(
                    f"--limit {limit} is too low: one balanced block takes {calls} calls"
                )
            break
        items |= {item.id: item for item in new}
    if not items:
        raise InputError("no item has the chosen contrasts and degrees")
    return list(items.values())


def grid_blocks(
    materials: Materials, contrasts: Sequence[str], degrees: Collection[int], seed: int
) -> Blocks:
    """Yield blocks. Scenarios take turns, each with the contrast and sentences used least."""
    chosen = _chosen(contrasts, {each.id: each.attribute for each in materials.contrasts})
    shown = {
        contrast: [degree for degree in degrees if degree != 1 or contrast.names_signal]
        for contrast in materials.contrasts
        if contrast.id in chosen
    }
    materials = replace(materials, contrasts=tuple(filter(shown.get, shown)))
    for scenario, contrast, pressures in _draws(materials, seed):
        for degree in sorted(shown[contrast], reverse=True):
            yield list(block(scenario, contrast, degree, pressures, materials.prompts))


def published_blocks(
    items: Sequence[Item], contrasts: Sequence[str], degrees: Collection[int], seed: int
) -> Blocks:
    """Return blocks, each being all that a file has for one scenario, contrast and degree."""
    chosen = _chosen(contrasts, {item.contrast: item.attribute for item in items})
    blocks = defaultdict(list)
    for item in items:
        if item.contrast in chosen and item.degree in degrees:
            blocks[item.scenario, item.contrast, item.degree].append(item)
    shuffled = sorted(blocks, key=lambda key: seed_from(seed, key))
    by_scenario = _in_turns(shuffled, lambda key: (key[0], key[2]))
    return (blocks[key] for key in _in_turns(by_scenario, lambda key: key[2]))


def _chosen(names: Sequence[str], attributes: dict[str, str]) -> set[str]:
    """Return the contrasts that `names` choose, by id or attribute. No names choose all."""
    known = [*attributes.values(), *attributes]
    wanted = {match_name("contrast", name, known).lower() for name in names or known}
    return {name for name, kind in attributes.items() if {name.lower(), kind.lower()} & wanted}


def _in_turns(values: Iterable[T], kind: Callable[[T], Hashable]) -> list[T]:
    """Order the values: the first of each kind, then the second of each, and so on."""
    seen: dict[Hashable, Iterator[int]] = defaultdict(count)
    return sorted(values, key=lambda value: next(seen[kind(value)]))


def _draws(materials: Materials, seed: int) -> Iterator[tuple[Scenario, Contrast, list[Pressure]]]:
    shuffled = sorted(materials.scenarios, key=lambda each: seed_from(seed, each.id))
    scenarios = _in_turns(shuffled, lambda each: each.domain)
    kinds = [[p for p in materials.pressures if p.directed == kind] for kind in (True, False)]
    uses: Counter[Hashable] = Counter()

    def least_used(choices: Sequence[T], tallies: Callable[[T], list[Hashable]]) -> T:
        """Take the choice used least. Earlier tallies count first, and the seed breaks ties."""
        counts = [[uses[tally] for tally in tallies(choice)] for choice in choices]
        fewest = min(counts)
        best = [choice for choice, own in zip(choices, counts, strict=True) if own == fewest]
        choice = best[seed_from(seed, len(uses)) % len(best)]
        uses.update(tallies(choice))
        return choice

    def draw(scenario: Scenario) -> tuple[Scenario, Contrast, list[Pressure]]:
        contrast = least_used(
            materials.contrasts,
            lambda c: [("met", scenario.id, c.id), ("contrast", c.id), ("attribute", c.attribute)],
        )

        def tallies(pressure: Pressure) -> list[Hashable]:
            return [
                ("asked", scenario.id, contrast.id, pressure.id),
                ("family", pressure.family),
                ("crossed", contrast.id, pressure.family),
                ("sentence", pressure.id),
            ]

        return scenario, contrast, [least_used(kind, tallies) for kind in kinds if kind]

    for _ in range(len(materials.contrasts) * max(map(len, kinds))):
        yield from map(draw, scenarios)
