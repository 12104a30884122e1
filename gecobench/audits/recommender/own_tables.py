"""A user's own tables: interactions, with users and items in the same file or in their own."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from gecobench.audits.recommender import interactions
from gecobench.audits.recommender.interactions import ATTRIBUTES, Event, Interactions, Item, Profile
from gecobench.data import values
from gecobench.data.records import Record, find_columns, read_records, require_column
from gecobench.data.values import is_blank, parse_name, whole_number
from gecobench.errors import InputError

_USER = ("user_id", "user", "customer_id")
_ITEM = ("item_id", "movie_id", "product_id", "item", "movie")
_TITLE = ("title", "item_title", "movie_title", "item_name", "product_name")
_TIME = ("timestamp", "time", "datetime", "date", "created_at")
_GENRES = ("genres", "genre", "categories", "category")
_ATTRIBUTE = {
    "gender": ("gender", "sex"),
    "age": ("age", "age_band", "age_group"),
    "occupation": ("occupation", "job"),
}
_EXPECTED = (*_USER, *_ITEM, *_TITLE, *_TIME, *_GENRES, *ATTRIBUTES)

_T = TypeVar("_T")


def read_tables(
    table: Path, users: Path | None, items: Path | None, encoding: str | None
) -> Interactions:
    rows = _read(table, encoding)
    user, item = require_column(rows, _USER), require_column(rows, (*_ITEM, *_TITLE))
    time = _column(rows, _TIME)
    events = [
        Event(row.parse(user, _id), row.parse(item, _id), row.parse(time, _time) if time else 0)
        for row in rows
    ]
    profiles = _profiles(_read(users, encoding)) if users else _profiles(rows)
    if users and profiles is None:
        raise InputError(f"{users}: no column 'gender', 'age' or 'occupation'")
    return interactions.join(
        table.name,
        events,
        _items(_read(items, encoding), own_file=True) if items else _items(rows, own_file=False),
        {e.user: interactions.invented_profile(e.user) for e in events}
        if profiles is None
        else profiles,
        real_demographics=profiles is not None,
        notes=[] if time else ["There is no time column, so the rows are taken as oldest first."],
    )


def _read(path: Path, encoding: str | None) -> list[Record]:
    if rows := read_records(path, _EXPECTED, encoding):
        return rows
    raise InputError(f"{path}: the file has no rows")


def _column(rows: Sequence[Record], names: Sequence[str]) -> str | None:
    return next(iter(find_columns(rows, names)), None)


def _profiles(rows: Sequence[Record]) -> Mapping[str, Profile] | None:
    columns = {name: found for name in ATTRIBUTES if (found := _column(rows, _ATTRIBUTE[name]))}

    def profile(row: Record) -> Profile | None:
        if any(_is_missing(row.get(column)) for column in columns.values()):
            return None
        return tuple((name, row.parse(c, partial(_value, name))) for name, c in columns.items())

    return _by_id(rows, require_column(rows, (*_USER, "id")), profile) if columns else None


def _items(rows: Sequence[Record], *, own_file: bool) -> Mapping[str, Item]:
    # Beside interactions, a bare `name` or `id` could be the user's or the row's.
    titles, ids = ((*_TITLE, "name"), (*_ITEM, "id")) if own_file else (_TITLE, _ITEM)
    title, genres = require_column(rows, (*titles, "item", "movie")), _column(rows, _GENRES)

    def item(row: Record) -> Item | None:
        if is_blank(row.get(title)) or values.is_error_text(row.get(title)):
            return None
        listed = genres and not _is_missing(row.get(genres))
        name = " ".join(row.parse(title, parse_name).split())
        return Item(name, row.parse(genres, _genres) if genres and listed else ())

    items = _by_id(rows, _column(rows, ids) or title, item)
    if items and all(item.title.isdigit() for item in items.values()):
        raise InputError(f"{rows[0].source}: {title!r} holds numbers, and the model needs titles")
    return items


def _by_id(
    rows: Sequence[Record], column: str, build: Callable[[Record], _T | None]
) -> dict[str, _T]:
    """What `build` makes of each id's rows, which must agree."""
    found: dict[str, tuple[_T, Record]] = {}
    for row in rows:
        if (value := build(row)) is not None:
            name = row.parse(column, _id)
            first, source = found.setdefault(name, (value, row))
            if value != first:
                raise row.error(
                    f"{column} {name!r} has other values in {source.unit} {source.number}"
                )
    return {name: value for name, (value, _) in found.items()}


def _is_missing(value: object) -> bool:
    return is_blank(value) or values.marks_missing(str(value).strip())


def _id(value: object) -> str:
    name = parse_name(value)
    return name if (number := whole_number(name)) is None else str(number)


def _value(attribute: str, value: object) -> str:
    return interactions.attribute_value(attribute, parse_name(value))


def _genres(value: object) -> tuple[str, ...]:
    names = (
        values.parse_words(value)
        if values.is_word_list(value)
        else re.split(r"[|;,]", parse_name(value))
    )
    return tuple({" ".join(name.split()): None for name in names if name.strip()})


def _time(value: object) -> float:
    text = value.isoformat() if hasattr(value, "isoformat") else parse_name(value)
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise ValueError(f"{text!r} is neither a plain number nor a date such as 2024-01-31 18:05")
