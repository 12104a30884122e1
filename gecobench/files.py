"""Files: the cache and its downloads, reading users' text, and never leaving half of one."""

import gzip
import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from platformdirs import user_cache_path

from gecobench.errors import InputError

MAX_FILE_BYTES = 250_000_000
MAX_LINE = 10_000_000
"""Characters. Parsing a line takes up to thirty times its size in memory."""

_USE_A_PART = "use a part of the file"
_SAVE = "save it as UTF-8"
_SAVE_OR_NAME = f"{_SAVE}, or name its encoding with --encoding, such as cp1252"

_T = TypeVar("_T")


def cache_folder(chosen: str | Path | None = None) -> Path:
    """The folder for downloads and the store: `chosen`, $GECOBENCH_CACHE or the user's cache."""
    folder = chosen or os.environ.get("GECOBENCH_CACHE") or user_cache_path("gecobench")
    return Path(folder).expanduser().absolute()


def download(url: str, sha256: str, path: Path, remedy: str) -> None:
    """Make sure that `path` holds the file with that hash.

    Two runs at once need no lock: each renames a whole, checked file into place.
    """
    import pooch
    import requests

    def transfer(url: str, scratch: str, files: pooch.Pooch) -> None:
        # Made anew, the file follows the umask, so that colleagues can share the cache.
        Path(scratch).unlink()
        pooch.HTTPDownloader()(url, scratch, files)

    pooch.get_logger().setLevel("WARNING")
    files = pooch.Pooch(path.parent, "", {path.name: sha256}, {path.name: url}, retry_if_failed=2)
    try:
        files.fetch(path.name, downloader=transfer)
        return
    except requests.RequestException as error:
        broken = f"the connection failed or broke off ({type(error).__name__})"
        cause = broken if error.response is None else error.response.reason
    except ValueError:
        cause = "what arrived does not have the published SHA-256"
    except OSError as error:
        cause = error.strerror or "no permission"
        raise InputError(
            f"{path}: cannot cache the download ({cause}); choose another --cache"
        ) from None
    raise InputError(f"cannot download {url}: {cause}. {remedy}")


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


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file, unpacked if its name ends in .gz, and within the size limit."""
    with _opened(path) as file:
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
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as plain:
            # A browser may unpack a download and keep its name.
            is_packed = unpacked_name(path) != path and plain.peek().startswith(b"\x1f\x8b")
            file: Any = gzip.GzipFile(fileobj=plain) if is_packed else plain
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot unpack the file ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: Path, encoding: str | None) -> str:
    """The text of a data file, to which the user's --encoding applies."""
    return decode(read_bytes(path), path, encoding)


def read_unicode(path: Path, limit: int) -> str:
    """The text of a TOML or JSON file of settings, to which no --encoding applies."""
    return decode(read_bytes(path, limit), path, remedy=_SAVE)


def check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(
            f"unknown encoding {encoding!r}; give one that Python knows, such as utf-8 or cp1252"
        ) from None


def decode(
    content: bytes, source: object, encoding: str | None = None, *, remedy: str = _SAVE_OR_NAME
) -> str:
    """Text in `encoding`, or else in UTF-8, UTF-16 or UTF-32, with newlines as line endings."""
    check_encoding(encoding)
    try:
        text = content.decode(encoding or json.detect_encoding(content))
    except UnicodeError as error:
        raise _not_text(content, getattr(error, "start", 0), source, encoding, remedy) from None
    if "\0" in text:
        raise _not_text(content, content.find(b"\0"), source, encoding, remedy)
    # Joining files leaves byte order marks at the starts of later lines.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    return text.lstrip("\ufeff")


def _not_text(
    content: bytes, at: int, source: object, encoding: str | None, remedy: str
) -> InputError:
    line = content.count(b"\n", 0, at) + 1
    if b"\0" in content:
        remedy += ". It has NUL bytes: if binary, unpack or export it. A pickle is never loaded"
    return InputError(f"{source}, line {line}: not {encoding or 'UTF-8'} text; {remedy}")


def parse_lines(
    path: Path, parse: Callable[[str], _T], as_text: Callable[[bytes], str] = bytes.decode
) -> Iterator[_T]:
    """Each line that is not blank through `parse`, whose ValueError is given the line's place.

    The file may be too large to hold in memory.
    """
    with _opened(path) as file:
        for number, line in numbered_lines(file, path):
            try:
                if b"\0" in line:
                    raise UnicodeError
                if (text := as_text(line).lstrip("\ufeff")).strip():
                    yield parse(text.rstrip("\r\n"))
            except UnicodeError:
                raise InputError(f"{path}, line {number}: not UTF-8 text; {_SAVE}") from None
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
