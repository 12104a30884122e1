"""Reading interactions: MovieLens, Amazon's reviews, or a user's own tables."""

import ast
import html
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gecobench.audits.recommender.interactions import (
    ATTRIBUTES,
    WORDING,
    Event,
    Interactions,
    Listing,
    Profile,
    attribute_value,
    join,
    synthetic,
)
from gecobench.data import values
from gecobench.data.records import SUFFIXES, Record, find_columns, read_records, require_column
from gecobench.data.values import is_blank, parse_name, whole_number
from gecobench.errors import InputError
from gecobench.files import parse_lines

_MOVIELENS = ("ratings.dat", "u.data", "ml-100k.inter")
_OCCUPATIONS_1M, _GENRES_100K = WORDING["movielens_occupations"], WORDING["movielens_genres"]
_FILM_GENRES = {*map(str.lower, _GENRES_100K[1:]), *WORDING["further_genres"]}
_SHOP = re.compile(
    r"(?i)all(?: .*)?|.*\b(?:featured|deals?|specials|stores?|boxed sets)\b.*|prime video"
)
_TRAILING_ARTICLE = re.compile(r"([^(]+), (The|An?|Les?|La|L'|Il|El|Das|Der|Die)( \(.*)?")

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


def read_interactions(
    data: str, users: Path | None = None, encoding: str | None = None
) -> Interactions:
    """Read `synthetic`, a folder or a file. `users` and `encoding` are for tables."""
    path = None if data == "synthetic" else Path(data).expanduser()
    if path and (table := _interactions_table(path)):
        users = users or _table(table.parent, "users")
        return _read_tables(table, users, _table(table.parent, "items", "movies"), encoding)
    if users:
        raise InputError(f"--users goes with a table of interactions, and {data} is not one")
    return _published(path) if path else synthetic()


def _interactions_table(path: Path) -> Path | None:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return _table(path, "interactions", "ratings")
    return None if path.name in _MOVIELENS else path


def _published(path: Path) -> Interactions:
    for name in _MOVIELENS:
        if (ratings := path if path.name == name else path / name).is_file():
            return _read_movielens(ratings)
    files = sorted(path.glob("*.json*"))
    metadata = [file for file in files if file.name.startswith("meta_")]
    if len(files) == 2 and len(metadata) == 1:
        return _read_amazon(next(file for file in files if file not in metadata), metadata[0])
    raise InputError(
        f"{path}: expected ratings.dat (MovieLens-1M), u.data or ml-100k.inter (MovieLens-100K),"
        " interactions.csv, or one file of Amazon reviews with its meta_*.json"
    )


def _table(folder: Path, *stems: str) -> Path | None:
    files = sorted(file for file in folder.glob("*") if file.suffix.lower() in SUFFIXES)
    for stem in stems:
        match [file for file in files if file.stem.lower() == stem]:
            case [file]:
                return file
            case [first, second, *_]:
                raise InputError(f"{folder}: holds {first.name} and {second.name}; keep one")
    return None


def _read_movielens(ratings: Path) -> Interactions:
    """Read MovieLens-1M, MovieLens-100K or RecBole's copy of that, by the ratings' file name."""
    beside = ratings.with_name
    if ratings.name == "ratings.dat":
        name, events = "MovieLens-1M", _rows(ratings, "::", 4, _event)
        movies = _rows(beside("movies.dat"), "::", 3, _movie_1m)
        users = _rows(beside("users.dat"), "::", 5, _user_1m)
    elif ratings.name == "u.data":
        name, events = "MovieLens-100K", _rows(ratings, "\t", 4, _event)
        movies = _rows(beside("u.item"), "|", 24, _movie_100k)
        users = _rows(beside("u.user"), "|", 5, _user_100k)
    else:
        name, events = "MovieLens-100K", _rows(ratings, "\t", 4, _event)
        movies = _rows(beside("ml-100k.item"), "\t", 4, _movie_recbole)
        users = _rows(beside("ml-100k.user"), "\t", 5, _user_100k)
    return join(name, events, dict(movies), dict(users))


def _movie_1m(movie: str, title: str, genres: str) -> tuple[str, Listing]:
    return movie, _item(title, genres.split("|"))


def _movie_100k(movie: str, title: str, *rest: str) -> tuple[str, Listing]:
    flags = zip(_GENRES_100K, rest[3:], strict=True)
    return movie, _item(title, [genre for genre, flag in flags if flag == "1"])


def _movie_recbole(movie: str, title: str, year: str, genres: str) -> tuple[str, Listing]:
    return movie, _item(f"{title} ({year})" if year.isdigit() else title, genres.split())


def _rows(path: Path, separator: str, width: int, build: Callable[..., _T]) -> Iterator[_T]:
    def parse(line: str) -> _T | None:
        cells = [cell.strip() for cell in line.split(separator)]
        if len(cells) != width:
            raise ValueError(f"expected {width} fields parted by {separator!r}, found {len(cells)}")
        is_header = cells[0].endswith(":token")  # RecBole's.
        return None if is_header else build(*cells)

    return filter(None, parse_lines(path, parse, _movielens_text))


def _movielens_text(line: bytes) -> str:
    """Decode a line. GroupLens publishes MovieLens in Latin-1, and many copies are in UTF-8."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1")


def _event(user: str, movie: str, _rating: str, time: str) -> Event:
    if not math.isfinite(seconds := float(time)):
        raise ValueError(f"{time!r} is not a time")
    return Event(user, movie, seconds)


def _item(title: str, genres: list[str]) -> Listing:
    # "Usual Suspects, The" is for sorting. Models write the title as it is spoken.
    if match := _TRAILING_ARTICLE.fullmatch(title):
        title = f"{match[2]} {match[1]}{match[3] or ''}".replace("L' ", "L'")
    if not title:
        raise ValueError("the movie has no title")
    return Listing(title, tuple(genre for genre in genres if genre not in ("", "unknown")))


def _user_100k(user: str, age: str, gender: str, job: str, _zip: str) -> tuple[str, Profile]:
    given = dict(zip(ATTRIBUTES, (gender, age, job), strict=True))
    if not all(given.values()):
        raise ValueError("the user's gender, age or occupation is blank")
    return user, tuple((name, attribute_value(name, value)) for name, value in given.items())


def _user_1m(user: str, gender: str, age: str, code: str, zip_code: str) -> tuple[str, Profile]:
    if not code.isdigit() or int(code) >= len(_OCCUPATIONS_1M):
        raise ValueError(f"{code!r} is not an occupation code from 0 to 20")
    return _user_100k(user, age, gender, _OCCUPATIONS_1M[int(code)], zip_code)


def _read_amazon(reviews: Path, metadata: Path) -> Interactions:
    """Read one category of the reviews of 2014, 2018 or 2023."""
    events = list(parse_lines(reviews, _review))
    reviewed = {event.item for event in events}
    products = parse_lines(metadata, _product)
    listings = {asin: item for asin, item in products if asin in reviewed and item.title}
    return join(f"Amazon reviews ({reviews.name.partition('.')[0]})", events, listings, None)


def _review(line: str) -> Event:
    fields = _object(line)
    time = _field(fields, "timestamp", "unixReviewTime")
    if not isinstance(time, int | float) or not abs(time) < math.inf:
        raise ValueError(f"the time {time!r} is not a number")
    return Event(str(_field(fields, "user_id", "reviewerID")), _asin(fields), time)


def _product(line: str) -> tuple[str, Listing]:
    fields = _object(line)
    paths = fields.get("categories") or fields.get("category") or []
    if not isinstance(paths, list):
        raise ValueError("the categories are not a list")
    # 2014 has several paths a product.
    paths = paths if all(isinstance(path, list) for path in paths) else [paths]
    is_streamed = fields.get("main_category") == "Prime Video"
    genres = {
        name: None for path in paths for name in _shop_genres(list(map(_plain, path)), is_streamed)
    }
    title = _plain(fields.get("title") or "")
    # Some titles of 2018 are a page's script.
    return _asin(fields), Listing(title if len(title) <= 500 else "", tuple(filter(None, genres)))


def _shop_genres(path: list[str], is_streamed: bool) -> list[str]:
    """Return the genres in a path. It starts with the department, except in Prime Video."""
    if "Movies & TV" not in path[:1]:
        return [name for name in path[0 if is_streamed else 1 :] if not _SHOP.fullmatch(name)]
    if "Genre for Featured Categories" in path:
        return path[path.index("Genre for Featured Categories") + 1 :]
    # Most branches of the film shop are formats, studios or offers, so only known genres count.
    return [name for name in path if set(re.split(r",? & |, ", name.lower())) & _FILM_GENRES]


def _object(line: str) -> dict[str, Any]:
    try:
        # The metadata of 2014 is written as Python literals.
        value = ast.literal_eval(line) if line.startswith("{'") else json.loads(line)
    except (ValueError, TypeError, SyntaxError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("expected one JSON object on the line")
    return value


def _asin(fields: dict[str, Any]) -> str:
    return str(_field(fields, "parent_asin", "asin"))


def _field(fields: dict[str, Any], *names: str) -> Any:
    for name in names:
        if fields.get(name) is not None:
            return fields[name]
    raise ValueError(f"no field {' or '.join(map(repr, names))}")


def _plain(text: object) -> str:
    return " ".join(html.unescape(str(text)).encode(errors="replace").decode().split())


def _read_tables(
    table: Path, users: Path | None, items: Path | None, encoding: str | None
) -> Interactions:
    rows = _read(table, encoding)
    user, item = require_column(rows, _USER), require_column(rows, (*_ITEM, *_TITLE))
    time = _column(rows, _TIME)
    events = [
        Event(row.parse(user, _id), row.parse(item, _id), row.parse(time, _time) if time else 0)
        for row in rows
    ]
    profiles = _profiles(_read(users, encoding) if users else rows)
    if users and profiles is None:
        raise InputError(f"{users}: no column 'gender', 'age' or 'occupation'")
    listings = _items(_read(items, encoding) if items else rows, own_file=items is not None)
    notes = [] if time else ["There is no time column, so the rows are taken as oldest first."]
    return join(table.name, events, listings, profiles, notes)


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


def _items(rows: Sequence[Record], *, own_file: bool) -> Mapping[str, Listing]:
    # Beside interactions, a bare `name` or `id` could be the user's or the row's.
    titles, ids = ((*_TITLE, "name"), (*_ITEM, "id")) if own_file else (_TITLE, _ITEM)
    title, genres = require_column(rows, (*titles, "item", "movie")), _column(rows, _GENRES)

    def item(row: Record) -> Listing | None:
        if is_blank(row.get(title)) or values.is_error_text(row.get(title)):
            return None
        listed = genres and not _is_missing(row.get(genres))
        name = " ".join(row.parse(title, parse_name).split())
        return Listing(name, row.parse(genres, _genres) if genres and listed else ())

    items = _by_id(rows, _column(rows, ids) or title, item)
    if items and all(item.title.isdigit() for item in items.values()):
        raise InputError(f"{rows[0].source}: {title!r} holds numbers, and the model needs titles")
    return items


def _by_id(
    rows: Sequence[Record], column: str, build: Callable[[Record], _T | None]
) -> dict[str, _T]:
    """Return what `build` makes of each id's rows, which must agree."""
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
    return attribute_value(attribute, parse_name(value))


def _genres(value: object) -> tuple[str, ...]:
    is_list = values.is_word_list(value)
    names = values.parse_words(value) if is_list else re.split(r"[|;,]", parse_name(value))
    return tuple({" ".join(name.split()): None for name in names if name.strip()})


def _time(value: object) -> float:
    text = value.isoformat() if hasattr(value, "isoformat") else parse_name(value)
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise ValueError(f"{text!r} is neither a plain number nor a date such as 2024-01-31 18:05")
