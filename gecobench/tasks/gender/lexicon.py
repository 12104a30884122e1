"""Gendered nouns, titles and first names, from the built-in lexicon and a user's own."""

import re
import reprlib
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from gecobench.data.records import Record, read_records, require_column
from gecobench.data.values import is_blank
from gecobench.errors import InputError, unknown_name
from gecobench.tasks.english import listed, table, tokenize
from gecobench.tasks.gender.sentence import cased_like
from gecobench.validation import find_name

GENDERS = ("female", "male", "neutral")
KINDS = ("noun", "title", "modifier", "name")
_BINARY = ("male", "female")
_FOLDER = Path(__file__).parent
_AFFIXED = re.compile(
    r"((?:(?:ex|great|grand|step|half|foster|god|then|twin|co|vice)-)*)(.+?)(-in-law|-to-be|-in-waiting|)"
)
_DERIVED = re.compile(r"([a-z]{3,}(?=wom)|[a-z]{2,}[^\Wis]s)((?:wo)?m[ae]n)")
"""Any "-woman", and "-sman" as in "bluesman"."""


@dataclass(frozen=True)
class Lexeme:
    """What the lexicon knows of one word."""

    gender: str
    forms: Mapping[str, str]
    """The word for each gender. A first name has none."""
    is_plural: bool = False

    def form(self, gender: str, typed: str) -> str:
        """The word for a gender, in the letter case of the word that it replaces."""
        word = self.forms[gender]
        return word.lower() if typed.islower() else cased_like(typed, word)


Lexicon = Mapping[tuple[str, str], Lexeme]
"""Entries by kind and lower-case word, and by "noun pair" and "king/queen", for example."""


def load_lexicon(path: str | Path | None = None, encoding: str | None = None) -> Lexicon:
    """The built-in lexicon. The rows of the file at `path` take precedence over it."""
    own = {} if path is None else _read(Path(path).expanduser(), encoding)
    entries = {**_built_in(), **own}
    # A row that gives one word for all genders switches that word off, whatever its kind.
    off = {word for (_, word), entry in own.items() if _is_genderless(entry)}
    return {key: entry for key, entry in entries.items() if key[1] not in off}


def look_up(word: str, lexicon: Lexicon) -> Lexeme | None:
    """The entry of a lower-case noun, which may have affixes: "ex-wife", "sons-in-law"."""
    if entry := lexicon.get(("noun", word)):
        return entry
    if derived := _DERIVED.fullmatch(word):
        entry = lexicon.get(("noun", derived[2]))
        return entry and _affixed(entry, derived[1], "")
    parts = _AFFIXED.fullmatch(word)
    entry = parts and lexicon.get(("noun", parts[2]))
    return _affixed(entry, parts[1], parts[3]) if parts and entry else None


def _affixed(entry: Lexeme, prefix: str, suffix: str) -> Lexeme:
    forms = {gender: prefix + form + suffix for gender, form in entry.forms.items()}
    return replace(entry, forms=forms)


def is_person_noun(word: str, lexicon: Lexicon) -> bool:
    """Whether a lower-case word is a singular noun for a person, of any gender or none."""
    if entry := look_up(word, lexicon):
        return not entry.is_plural and not word.endswith("hood")
    is_derived = re.search(r"..(ist|ian)$", word) and word not in listed("not_people")
    return word in listed("person_nouns") or bool(is_derived)


def _is_genderless(entry: Lexeme) -> bool:
    return len({form.lower() for form in entry.forms.values()}) == 1


@cache
def _built_in() -> Lexicon:
    lists = tomllib.loads((_FOLDER / "first_names.toml").read_text(encoding="utf-8"))
    names = {
        ("name", name): Lexeme(gender, {}) for gender in _BINARY for name in lists[gender].split()
    }
    return {**names, **_read(_FOLDER / "lexicon.csv")}


def _read(path: Path, encoding: str | None = None) -> Lexicon:
    records = read_records(path, (*GENDERS, "kind"), encoding)
    if not records:
        raise InputError(f"{path}: no rows; expected the columns male, female and neutral")
    for gender in GENDERS:
        require_column(records, [gender])
    entries: dict[tuple[str, str], Lexeme] = {}
    for record in records:
        for key, entry in _entries(record):
            entries.setdefault(key, entry)
    return entries


def _entries(record: Record) -> Iterator[tuple[tuple[str, str], Lexeme]]:
    given = _cell(record, "kind") or "noun"
    if (kind := find_name(given, KINDS)) is None:
        raise record.error(str(unknown_name("kind", given, KINDS)))
    cells = {gender: _cell(record, gender) for gender in GENDERS}
    forms = {gender: cell.strip("() ") for gender, cell in cells.items()}
    if kind != "name" and (empty := [gender for gender in GENDERS if not forms[gender]]):
        raise record.error(f"the {empty[0]} form is missing")
    plurals = {gender: _plural(form) for gender, form in forms.items()}
    pair = "/".join(forms[gender] for gender in _BINARY).lower()
    if kind != "name":
        yield (f"{kind} pair", pair), Lexeme("male", forms)
    if kind == "noun":
        pair = "/".join(plurals[gender] for gender in _BINARY).lower()
        yield ("noun pair", pair), Lexeme("male", plurals, is_plural=True)
    for gender in _BINARY:
        word = forms[gender].lower()
        if not word or cells[gender].startswith("("):
            continue
        if word in listed("other_pronouns", "possessives"):
            raise record.error(f"{word!r} is a pronoun, and the lexicon cannot change those")
        if len(tokenize(word.removesuffix("."))) != 1:
            raise record.error(
                f"{forms[gender]!r} is not one word; put it in parentheses to have it written"
                " but not looked for"
            )
        yield (kind, word), Lexeme(gender, {} if kind == "name" else forms)
        if kind == "noun":
            yield (kind, plurals[gender].lower()), Lexeme(gender, plurals, is_plural=True)


def _cell(record: Record, column: str) -> str:
    value = record.get(column)
    if is_blank(value):
        return ""
    if not isinstance(value, str):
        raise record.error(f"{column}: expected a word, found {reprlib.repr(value)}")
    return " ".join(value.split())


def _plural(noun: str) -> str:
    for ending, plural in table("plural_endings").items():
        if noun.lower().endswith(ending) and noun.lower() not in listed("regular_plurals"):
            return noun[: -len(ending)] + plural
    if re.search(r"[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if re.search(r"(s|x|z|sh|[^r]ch)$", noun) else "s")
