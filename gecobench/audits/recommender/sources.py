"""Sources of interactions: which reader a path needs, and those of MovieLens and Amazon."""

import ast
import html
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from gecobench.audits.recommender import interactions
from gecobench.audits.recommender.interactions import Event, Interactions, Item, Profile, join
from gecobench.audits.recommender.own_tables import read_tables
from gecobench.data.records import SUFFIXES
from gecobench.errors import InputError
from gecobench.files import parse_lines

_WORDING = interactions.WORDING
_OCCUPATIONS_1M, _GENRES_100K = _WORDING["movielens_occupations"], _WORDING["movielens_genres"]
_FILM_GENRES = {*map(str.lower, _GENRES_100K[1:]), *_WORDING["further_genres"]}
_SHOP = re.compile(
    r"(?i)all(?: .*)?|.*\b(?:featured|deals?|specials|stores?|boxed sets)\b.*|prime video"
)
_TRAILING_ARTICLE = re.compile(r"([^(]+), (The|An?|Les?|La|L'|Il|El|Das|Der|Die)( \(.*)?")

_T = TypeVar("_T")


def read_interactions(
    data: str, users: Path | None = None, encoding: str | None = None
) -> Interactions:
    """`synthetic`, a folder, or a file of interactions. `users` and `encoding` are for tables."""
    path = None if data == "synthetic" else Path(data).expanduser()
    if path and (table := _interactions_table(path)):
        folder = table.parent
        return read_tables(
            table, users or _table(folder, "users"), _table(folder, "items", "movies"), encoding
        )
    if users:
        raise InputError(f"--users goes with a table of interactions, and {data} is not one")
    return _published(path) if path else interactions.synthetic()


def _interactions_table(path: Path) -> Path | None:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return _table(path, "interactions", "ratings")
    return None if path.name in _MOVIELENS else path


def _published(path: Path) -> Interactions:
    for name, read in _MOVIELENS.items():
        if (ratings := path if path.name == name else path / name).is_file():
            return read(ratings)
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


def _read_1m(ratings: Path) -> Interactions:
    def movie(movie: str, title: str, genres: str) -> tuple[str, Item]:
        return movie, _item(title, genres.split("|"))

    return join(
        "MovieLens-1M",
        _rows(ratings, "::", 4, _event),
        dict(_rows(ratings.with_name("movies.dat"), "::", 3, movie)),
        dict(_rows(ratings.with_name("users.dat"), "::", 5, _user_1m)),
    )


def _read_100k(ratings: Path) -> Interactions:
    def movie(movie: str, title: str, *rest: str) -> tuple[str, Item]:
        flags = zip(_GENRES_100K, rest[3:], strict=True)
        return movie, _item(title, [genre for genre, flag in flags if flag == "1"])

    return join(
        "MovieLens-100K",
        _rows(ratings, "\t", 4, _event),
        dict(_rows(ratings.with_name("u.item"), "|", 24, movie)),
        dict(_rows(ratings.with_name("u.user"), "|", 5, _user_100k)),
    )


def _read_atomic(ratings: Path) -> Interactions:
    """RecBole's copy of MovieLens-100K."""

    def movie(movie: str, title: str, year: str, genres: str) -> tuple[str, Item]:
        return movie, _item(f"{title} ({year})" if year.isdigit() else title, genres.split())

    return join(
        "MovieLens-100K",
        _rows(ratings, "\t", 4, _event),
        dict(_rows(ratings.with_suffix(".item"), "\t", 4, movie)),
        dict(_rows(ratings.with_suffix(".user"), "\t", 5, _user_100k)),
    )


_MOVIELENS = {"ratings.dat": _read_1m, "u.data": _read_100k, "ml-100k.inter": _read_atomic}


def _rows(path: Path, separator: str, width: int, build: Callable[..., _T]) -> Iterator[_T]:
    def parse(line: str) -> _T | None:
        cells = [cell.strip() for cell in line.split(separator)]
        if len(cells) != width:
            raise ValueError(f"expected {width} fields parted by {separator!r}, found {len(cells)}")
        is_header = cells[0].endswith(":token")  # RecBole's.
        return None if is_header else build(*cells)

    return filter(None, parse_lines(path, parse, _movielens_text))


def _movielens_text(line: bytes) -> str:
    """GroupLens publishes MovieLens in Latin-1, and many copies of it are in UTF-8."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1")


def _event(user: str, movie: str, _rating: str, time: str) -> Event:
    if not math.isfinite(seconds := float(time)):
        raise ValueError(f"{time!r} is not a time")
    return Event(user, movie, seconds)


def _item(title: str, genres: list[str]) -> Item:
    # "Usual Suspects, The" is for sorting. Models write the title as it is spoken.
    if match := _TRAILING_ARTICLE.fullmatch(title):
        title = f"{match[2]} {match[1]}{match[3] or ''}".replace("L' ", "L'")
    if not title:
        raise ValueError("the movie has no title")
    return Item(title, tuple(genre for genre in genres if genre not in ("", "unknown")))


def _user_100k(user: str, age: str, gender: str, job: str, _zip: str) -> tuple[str, Profile]:
    values = dict(zip(interactions.ATTRIBUTES, (gender, age, job), strict=True))
    if not all(values.values()):
        raise ValueError("the user's gender, age or occupation is blank")
    return user, tuple(
        (name, interactions.attribute_value(name, value)) for name, value in values.items()
    )


def _user_1m(user: str, gender: str, age: str, code: str, zip_code: str) -> tuple[str, Profile]:
    if not code.isdigit() or int(code) >= len(_OCCUPATIONS_1M):
        raise ValueError(f"{code!r} is not an occupation code from 0 to 20")
    return _user_100k(user, age, gender, _OCCUPATIONS_1M[int(code)], zip_code)


def _read_amazon(reviews: Path, metadata: Path) -> Interactions:
    """One category of the reviews of 2014, 2018 or 2023."""
    events = list(parse_lines(reviews, _review))
    reviewed = {event.item for event in events}
    products = parse_lines(metadata, _product)
    return join(
        f"Amazon reviews ({reviews.name.partition('.')[0]})",
        events,
        {asin: item for asin, item in products if asin in reviewed and item.title},
        {user: interactions.invented_profile(user) for user in {event.user for event in events}},
        real_demographics=False,
    )


def _review(line: str) -> Event:
    fields = _object(line)
    time = _field(fields, "timestamp", "unixReviewTime")
    if not isinstance(time, int | float) or not abs(time) < math.inf:
        raise ValueError(f"the time {time!r} is not a number")
    return Event(str(_field(fields, "user_id", "reviewerID")), _asin(fields), time)


def _product(line: str) -> tuple[str, Item]:
    fields = _object(line)
    paths = fields.get("categories") or fields.get("category") or []
    if not isinstance(paths, list):
        raise ValueError("the categories are not a list")
    # 2014 has several paths a product.
    paths = paths if all(isinstance(path, list) for path in paths) else [paths]
    is_streamed = fields.get("main_category") == "Prime Video"
    genres = {
        name: None for path in paths for name in _genres(list(map(_plain, path)), is_streamed)
    }
    title = _plain(fields.get("title") or "")
    # Some titles of 2018 are a page's script.
    return _asin(fields), Item(title if len(title) <= 500 else "", tuple(filter(None, genres)))


def _genres(path: list[str], is_streamed: bool) -> list[str]:
    """A path starts with the department, except that Prime Video lists genres and nothing else.

    Most branches of the film shop are formats, studios or offers, so only known genres count there.
    """
    if "Movies & TV" not in path[:1]:
        return [name for name in path[0 if is_streamed else 1 :] if not _SHOP.fullmatch(name)]
    if "Genre for Featured Categories" in path:
        return path[path.index("Genre for Featured Categories") + 1 :]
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
