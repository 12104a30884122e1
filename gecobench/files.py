"""Files: where they are cached, reading users' text, and never leaving half of one written."""

import codecs
import gzip
import logging
import math
import os
import re
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from charset_normalizer import from_bytes
from platformdirs import user_cache_path

from gecobench.errors import InputError
from gecobench.formats import refuse_binary

MAX_FILE_BYTES = 250_000_000
MAX_LINE = 10_000_000
"""Characters. Parsing a line takes up to thirty times its size in memory."""

_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_USE_A_PART = "use a part of the file"
_HEAD = 4096
"""Bytes by which a file's format is told."""

_T = TypeVar("_T")


def cache_folder(chosen: str | Path | None = None) -> Path:
    """The folder for downloads and the store: `chosen`, $GECOBENCH_CACHE or the user's cache."""
    folder = chosen or os.environ.get("GECOBENCH_CACHE") or user_cache_path("gecobench")
    return Path(folder).expanduser().absolute()


def check_size(source: object, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{source}: {size:,} bytes is over the limit of {limit:,}; {_USE_A_PART}")


def check_lines(text: str, source: object) -> None:
    """Refuse a text with a line over `MAX_LINE`."""
    start = 0
    while len(text) - start > MAX_LINE:
        if (end := text.rfind("\n", start, start + MAX_LINE + 1)) < 0:
            raise _too_long(source, text.count("\n", 0, start) + 1)
        start = end + 1


def numbered_lines(stream: BinaryIO, source: object) -> Iterator[tuple[int, bytes]]:
    """The lines of a stream of any length, none of them over `MAX_LINE`."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE + 1), b""), 1):
        if len(line) > MAX_LINE:
            raise _too_long(source, number)
        yield number, line


def _too_long(source: object, line: int) -> InputError:
    return InputError(
        f"{source}, line {line}: longer than the limit of {MAX_LINE:,} characters; "
        "break it into shorter lines, or remove it"
    )


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES, *, accept: Collection[str] = ()) -> bytes:
    """The content of a file, unpacked if its name ends in .gz, and within the size limit.

    It must be text, or in one of the formats to `accept`.
    """
    with _opened(path, accept) as file:
        check_size(path, path.stat().st_size, limit)
        content = file.read(limit + 1)
    # A pipe or a packed file has no size until it is read.
    if len(content) > limit:
        source = f"{path}, unpacked" if isinstance(file, gzip.GzipFile) else path
        raise InputError(
            f"{source}: the content is over the limit of {limit:,} bytes; {_USE_A_PART}"
        )
    return content


@contextmanager
def _opened(path: Path, accept: Collection[str] = ()) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as plain:
            # A browser may unpack a download and keep its name.
            is_packed = unpacked_name(path) != path and plain.peek().startswith(b"\x1f\x8b")
            file: Any = gzip.GzipFile(fileobj=plain) if is_packed else plain
            refuse_binary(file.peek(_HEAD), path, accept)
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot unpack the file ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def decode(content: bytes, source: object, *, warn: bool = True) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending made a newline."""
    wide = b"\0" in content[:2] or content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    if not wide and b"\0" in content:
        raise _not_text(source, content.count(b"\n", 0, content.index(b"\0")) + 1)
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
        raise _not_text(source, text.count("\n", 0, text.index("\0")) + 1)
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


def _not_text(source: object, line: int) -> InputError:
    return InputError(f"{source}, line {line}: a NUL character; this is binary, not a text file")


def _check_not_utf8(content: bytes, source: object) -> None:
    """A file that is partly UTF-8 is damaged, and reading it as Windows-1252 would garble it."""
    if not content.decode(errors="ignore").isascii():
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{source}, line {line}: not valid utf-8; save the file as UTF-8")


def parse_lines(path: Path, parse: Callable[[str], _T], *, skip: int = 0) -> Iterator[_T]:
    """Each line that is not blank through `parse`, whose ValueError is given the line's place.

    The file may be too large to hold in memory, and joined from parts in different encodings.
    """
    with _opened(path) as file:
        for number, line in numbered_lines(file, path):
            if b"\0" in line:
                raise InputError(f"{path}, line {number}: a NUL character; save it as UTF-8")
            # MovieLens is published in Latin-1, which is no cause for a warning.
            text = line.decode() if line.isascii() else decode(line, path, warn=False)
            try:
                if number > skip and text.strip():
                    yield parse(text.rstrip("\r\n"))
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
            except RecursionError:
                cause = "a value is nested too deeply; remove the line"
                raise InputError(f"{path}, line {number}: {cause}") from None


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
