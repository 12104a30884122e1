"""Files: where they are cached, reading users' text, and never leaving half of one written."""

import codecs
import gzip
import logging
import math
import os
import re
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from charset_normalizer import from_bytes
from platformdirs import user_cache_path

from gecobench.errors import InputError

MAX_FILE_BYTES = 250_000_000

_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_UNREADABLE = {
    b"PK\x03\x04": "a workbook or zip archive; save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Office document; save it as CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
}

_T = TypeVar("_T")


def cache_folder(chosen: str | Path | None = None) -> Path:
    """The folder for downloads and the store: `chosen`, $GECOBENCH_CACHE or the user's cache."""
    folder = chosen or os.environ.get("GECOBENCH_CACHE") or user_cache_path("gecobench")
    return Path(folder).expanduser().absolute()


def check_size(source: object, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{source}: {size:,} bytes is over the limit of {limit:,}")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file that is within the size limit and neither packed nor a pointer."""
    try:
        check_size(path, path.stat().st_size, limit)
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    check_size(path, len(content), limit)  # A pipe has no size until it is read.
    for start, kind in _UNREADABLE.items():
        if content.startswith(start):
            raise InputError(f"{path}: the file is {kind}")
    return content


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def decode(content: bytes, source: object, *, warn: bool = True) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending made a newline."""
    wide = b"\0" in content[:2] or content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    known = _WIDE if wide else _NARROW
    readings = from_bytes(
        content, cp_isolation=known, threshold=math.inf, preemptive_behaviour=False
    )
    # The library ranks by likeness to prose, and so garbles tables. A wrong reading is the longer.
    reading = min(readings, key=lambda each: (not each.bom, len(str(each).encode())), default=None)
    if not wide and (reading is None or reading.encoding == "cp1252"):
        _check_not_utf8(content, source)
    if reading is None:
        raise InputError(f"{source}: not text in a known encoding; save the file as UTF-8")
    text = str(reading)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}, line {line}: a NUL character; this is not a text file")
    if warn and reading.encoding == "cp1252" and not text.isascii():
        # Any legacy encoding decodes as this one, so only the user can tell if the guess is right.
        words = (match[0] for match in re.finditer(r'[^ \t\r\n",;]{1,40}', text))
        logging.getLogger(__name__).warning(
            "%s is not UTF-8 and was read as windows-1252; if %r looks wrong, save it as UTF-8",
            source,
            next(word for word in words if not word.isascii()),
        )
    # Joining files leaves byte order marks at the starts of later lines.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    return text.lstrip("\ufeff").removesuffix("\x1a")


def _check_not_utf8(content: bytes, source: object) -> None:
    """A file that is partly UTF-8 is damaged, and reading it as Windows-1252 would garble it."""
    if not content.decode(errors="ignore").isascii():
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{source}, line {line}: not valid utf-8; save the file as UTF-8")


def parse_lines(path: Path, parse: Callable[[str], _T], *, skip: int = 0) -> Iterator[_T]:
    """Each line that is not blank through `parse`, whose ValueError is given the line's place.

    The file may be too large to hold in memory, and joined from parts in different encodings.
    """
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if b"\0" in line:
                    raise InputError(f"{path}, line {number}: a NUL character; save it as UTF-8")
                # MovieLens is published in Latin-1, which is no cause for a warning.
                text = line.decode() if line.isascii() else decode(line, path, warn=False)
                try:
                    if number > skip and text.strip():
                        yield parse(text.rstrip("\r\n"))
                except ValueError as error:
                    raise InputError(f"{path}, line {number}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    """An unused path in `folder`. Whatever is still there when the block ends is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f".{uuid.uuid4().hex}.partial"
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds."""
    with scratch_file(path.parent) as scratch:
        yield scratch
        scratch.replace(path)
