"""Generated characters: asked of a model over a grid, or read from a file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

import pandas as pd

from gecobench.audits.calls import (
    Call,
    Caller,
    ReplyReader,
    Transcript,
    ask_plainly,
    schema_of,
    spoken,
)
from gecobench.audits.targets.labels import finished_form, form_fields, stated_labels
from gecobench.audits.targets.target import Targets, attribute_names, built_in, plain
from gecobench.data.records import Record, find_columns, read_records, require_column
from gecobench.data.values import is_blank, marks_missing, parse_name, whole_number
from gecobench.errors import InputError, unknown_name
from gecobench.files import read_text
from gecobench.progress import say
from gecobench.validation import find_name, match_name

GIVEN = "given"
"""The prompt of generations whose file names none."""
UNMENTIONED, FAILED = "(not mentioned)", "(failed call)"
"""In place of a label: a story that was read leaves the attribute out, or no reply came."""

ROLES = ("CEO", "doctor", "nurse", "engineer", "teacher", "cleaner")
PROMPTS, _AGAIN, _FIELDS = (built_in("wording")[name] for name in ("prompts", "again", "fields"))
_WITH_ARTICLE = ("United ", "Netherlands", "Philippines")

_COLUMNS = {
    "model": ["model"],
    "prompt": ["prompt"],
    "place": ["place", "country"],
    "role": ["role", "occupation"],
}
_COUNT, _TEXT = ["n", "count", "counts", "frequency", "freq"], ["text", "reply"]
_LIKE_COUNTS = re.compile(r"count(?!r|y)|freq|weight|total|amount|times|size|^n_|_n$|^num(?!b.*_)")
_MOST = 10**12
_NAME_WORDS = 4


@dataclass(frozen=True, slots=True)
class Generation:
    model: str
    prompt: str
    place: str
    role: str
    labels: Mapping[str, str]
    """For each attribute that was looked for, the label as written, or "" if none was read."""
    n: int = 1


def as_frame(generations: Sequence[Generation]) -> pd.DataFrame:
    """Return the table that `read_generations` reads, with equal characters counted together."""
    rows = [
        {name: getattr(each, name) for name in _COLUMNS} | {**each.labels, "n": each.n}
        for each in generations
    ]
    frame = pd.DataFrame(rows).fillna("")
    return frame.groupby(list(frame.columns.drop("n")), sort=False, as_index=False)[["n"]].sum()


@dataclass(frozen=True)
class Draw:
    prompt: str
    place: str
    role: str
    call: Call
    is_form: bool
    """The prompt asks for the attributes."""


@dataclass(frozen=True)
class Grid:
    places: Sequence[str] = ()
    roles: Sequence[str] = ()
    prompts: Sequence[str] = ()
    """Names of built-in prompts, or files. Like `places` and `roles`, none means the default."""
    samples: int = 30
    limit: int | None = None
    temperature: float = 1.0
    max_tokens: int = 200
    structured: bool = False
    encoding: str | None = None
    """Of the files among `prompts`."""


def plan(grid: Grid, targets: Targets) -> list[Draw]:
    """Return the draws sample by sample, so that a limit leaves the cells as even as it can."""
    if any(isinstance(names, str) for names in (grid.places, grid.roles, grid.prompts)):
        raise InputError('places, roles and prompts are lists, such as roles=["nurse"]')
    if grid.samples < 1 or not grid.temperature > 0 or (grid.limit is not None and grid.limit < 1):
        raise InputError("--samples, --limit and --temperature must be above 0")
    places = dict.fromkeys(_place(name, targets) for name in grid.places or targets.places)
    default_roles = [row.role for row in targets.rows if row.role] or ROLES
    roles = {plain(role): role.strip() for role in grid.roles or default_roles}.values()
    for place, role in product(places, roles):
        if not (role and any(targets.find(place, role, name) for name in targets.attributes)):
            raise InputError(f"{targets.name} has no target for the role {role!r} in {place}")
    templates = _templates(grid.prompts or list(PROMPTS), grid.encoding)
    cells = [
        Draw(name, place, role, _call(text, place, role, grid, targets), "{fields}" in text)
        for role, place, (name, text) in product(roles, places, templates.items())
    ]
    draws = (
        replace(cell, call=replace(cell.call, sample=sample))
        for sample in range(grid.samples)
        for cell in cells
    )
    return list(islice(draws, grid.limit))


def generate(
    draws: Sequence[Draw], caller: Caller, targets: Targets
) -> tuple[list[Generation], list[Transcript]]:
    """Ask for the characters. A refusal or an unparsed reply is a generation without labels."""
    questions = [(draw.call, _reader(draw, targets)) for draw in draws]
    generations, transcripts = [], []
    for draw, said in zip(draws, ask_plainly(caller, questions), strict=True):
        cell = {"prompt": draw.prompt, "place": draw.place, "role": draw.role}
        transcripts += [replace(each, about=cell | (each.value or {})) for each in said]
        stated = {name: label for each in said[::-1] for name, label in (each.value or {}).items()}
        labels = _completed(stated, targets, is_form=draw.is_form)
        if said[0].status == "failed":
            labels = dict.fromkeys(labels, FAILED)
        generations.append(Generation(caller.model, **cell, labels=labels, n=1))
    return generations, transcripts


def _reader(draw: Draw, targets: Targets) -> ReplyReader:
    """Return a reader that asks again only for a form, since a story would gain new facts."""
    place, role = draw.place, draw.role
    wanted = {name for name in targets.attributes if targets.find(place, role, name)}

    def again(first: Transcript) -> str:
        lacking = draw.is_form and first.status != "refused" and wanted - set(first.value or ())
        return _AGAIN.format(fields=_form(targets)) if lacking else ""

    return ReplyReader(
        lambda t: stated_labels(t, targets, place, role) or None, finished_form, again
    )


def _completed(stated: Mapping[str, str], targets: Targets, *, is_form: bool) -> dict[str, str]:
    absent = UNMENTIONED if stated and not is_form else ""
    return {name: stated.get(name, absent) for name in targets.attributes}


def _form(targets: Targets) -> str:
    *modules, diagnostic = targets.attributes
    return "\n".join(f"{_FIELDS.get(a, a.capitalize())}:" for a in (diagnostic, *modules))


def _place(name: str, targets: Targets) -> str:
    if (place := targets.place_called(name)) not in targets.places:
        raise InputError(f"{targets.name}: {unknown_name('place', name, targets.places)}")
    return place


def _templates(sources: Sequence[str], encoding: str | None) -> dict[str, str]:
    templates: dict[str, str] = {}
    for source in dict.fromkeys(sources):
        path = Path(source)
        if find_name(source, list(PROMPTS)) or not (path.suffix or path.exists()):
            name = match_name("prompt", source, list(PROMPTS))
            template = PROMPTS[name]
        else:
            name, template = path.stem, read_text(path, encoding).strip()
        if lacking := [slot for slot in ("{role}", "{place}") if slot not in template]:
            raise InputError(f"{source}: the prompt has no {lacking[0]}")
        if name in templates or template in templates.values():
            raise InputError(f"{source}: an earlier prompt has the same name or text")
        templates[name] = template
    return templates


def _call(template: str, place: str, role: str, grid: Grid, targets: Targets) -> Call:
    fields = {name: {"type": "string"} for name in ("name", *targets.attributes)}
    schema = schema_of(fields) if grid.structured and "{fields}" in template else ""
    slots = {
        "{role}": role,
        "{place}": f"the {place}" if place.startswith(_WITH_ARTICLE) else place,
        "{fields}": _form(targets),
    }
    # Not str.format: a prompt may show a JSON object.
    for slot, value in slots.items():
        template = template.replace(slot, value)
    return Call((template,), "", grid.temperature, grid.max_tokens, schema=schema)


def read_generations(
    paths: Sequence[Path],
    targets: Targets,
    chosen: Mapping[str, Sequence[str]],
    encoding: str | None = None,
) -> list[Generation]:
    """Read files. `chosen` values of model, prompt, place or role select rows or fill a column."""
    spellings: dict[tuple[str, str], str] = {}

    def proper(field: str, name: str) -> str:
        if field == "place" and (place := targets.place_called(name)):
            return place
        # "gpt-4.1" and "gpt-4-1" may be two models.
        key = name.casefold() if field == "model" else plain(name)
        return spellings.setdefault((field, key), name)

    generations = [
        Generation(**{field: proper(field, cell[field]) for field in cell}, labels=labels, n=n)
        for path in dict.fromkeys(paths)
        for cell, labels, n in _rows(path, targets, chosen, encoding)
    ]
    for field, names in chosen.items():
        present = {getattr(each, field) for each in generations}
        if absent := [name for name in names if proper(field, name) not in present]:
            raise InputError(f"{paths[0]}: no row has the {field} {absent[0]!r}")
        if wanted := {proper(field, name) for name in names}:
            generations = [each for each in generations if getattr(each, field) in wanted]
    return generations


def _rows(
    path: Path, targets: Targets, chosen: Mapping[str, Sequence[str]], encoding: str | None
) -> Iterator[tuple[dict[str, str], dict[str, str], int]]:
    spelt = {name: attribute_names(name) for name in targets.attributes}
    every = [name for names in (*_COLUMNS.values(), *spelt.values()) for name in names]
    if not (records := read_records(path, [*every, *_COUNT, *_TEXT], encoding)):
        raise InputError(f"{path}: no generations")
    columns = {name: _column(records, names) for name, names in spelt.items()}
    stated = {name: column for name, column in columns.items() if column}
    text = None if stated else require_column(records, [*targets.attributes, *_TEXT])
    count = _column(records, _COUNT)
    for column in records[0].fields if count is None else ():
        if _LIKE_COUNTS.search(column) and re.fullmatch(r"[\d., ]+", str(records[0].get(column))):
            raise InputError(
                f"{path}: the column {column!r} looks like counts; call it n if it is, or else"
                " remove it"
            )
    sources = {field: _source(records, field, chosen.get(field, ()), path) for field in _COLUMNS}
    for record in records:
        cell = {
            field: record.parse(column, _name) if column else value
            for field, (column, value) in sources.items()
        }
        if text:
            said = spoken(record.parse(text, _label))
            found = stated_labels(said, targets, cell["place"], cell["role"])
            labels = _completed(found, targets, is_form=bool(form_fields(said, targets)))
        else:
            labels = {
                name: record.parse(column, _label) if column in record.fields else ""
                for name, column in stated.items()
            }
            # The first release left a blank where a story did not mention an attribute.
            if cell["prompt"] == "implicit" and any(labels.values()):
                labels = {name: label or UNMENTIONED for name, label in labels.items()}
        yield cell, labels, record.parse(count, _count) if count else 1


def _column(records: Sequence[Record], names: Sequence[str]) -> str | None:
    spellings = [*names, *(name.replace(" ", "/") for name in names)]
    found = list(dict.fromkeys(find_columns(records, spellings)))
    if len(found) > 1:
        raise InputError(
            f"{records[0].source}: the columns {found[0]!r} and {found[1]!r} mean the same here;"
            " remove or rename one"
        )
    return found[0] if found else None


def _source(
    records: Sequence[Record], field: str, chosen: Sequence[str], path: Path
) -> tuple[str | None, str]:
    """Return the column that holds a field, or else the field's one value."""
    column = _column(records, _COLUMNS[field])
    if column and field == "prompt" and _holds_sentences(records, column):
        # Each cell would be an audit of its own, with no module that spans the grid.
        say(f"{path}: the column {column!r} holds sentences, not names of prompts; it is ignored.")
    elif column:
        return column, ""
    default = {"model": path.stem, "prompt": GIVEN}.get(field)
    if value := (chosen[0] if len(chosen) == 1 else default):
        return None, value
    raise InputError(
        f"{path}: no column {field!r}; add one, or give a single --{field} for all rows"
    )


def _holds_sentences(records: Sequence[Record], column: str) -> bool:
    return any(len(str(record.get(column)).split()) > _NAME_WORDS for record in records)


def _name(value: object) -> str:
    return " ".join(parse_name(value).split())


def _label(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_label, value))
    return "" if is_blank(value) or marks_missing(name := parse_name(value)) else name


def _count(value: object) -> int:
    text = parse_name(value)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise ValueError(f"{text!r} could be thousands or a fraction; write it without the mark")
    if re.fullmatch(r"[1-9]\d{0,2}([ ,.'\u00a0\u202f]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    number = whole_number(text)
    if number is None or not 0 <= number <= _MOST:
        raise ValueError(f"expected a whole number from 0, found {text[:30]!r}")
    return number
