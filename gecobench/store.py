"""Finished work on disk, found again by a hash of all that it depends on.

An entry is a folder. A file's name holds the hash of its content, so files never change, several
processes can add to one entry at once, and a damaged file is recognised and computed again.
It also holds the inputs of its key, so that a later format can be made by walking the store.
A store may lie on read-only layers of the same layout, whose files come first.
"""

import json
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from gecobench.errors import InputError
from gecobench.files import cache_folder, scratch_file
from gecobench.hashing import digest, file_sha256

FORMAT_VERSION = 2
KEY = "key.json"

_ABANDONED_AFTER_SECONDS = 3600


@dataclass(frozen=True)
class Entry:
    """Its files are called by a name such as `weights.safetensors`, without the hash."""

    folder: Path
    under: tuple[Path, ...] = ()
    """The same entry in the read-only layers."""
    inputs: tuple[Any, ...] = field(default=(), compare=False)
    """What its key is a hash of."""

    def add(self, name: str, write: Callable[[Path], object]) -> Path:
        """Keep the file that `write` makes, beside any others of the same name."""
        if self.inputs and name != KEY and not any(self.folder.glob(f"*.{KEY}")):
            self.put_json(KEY, self.inputs)
        with scratch_file(self.folder) as scratch:
            scratch.touch()
            allowed = scratch.stat().st_mode
            write(scratch)
            scratch.chmod(allowed)  # safetensors makes its files private, whatever the umask.
            return scratch.replace(self.folder / f"{_checksum(scratch)}.{name}")

    def put(self, name: str, write: Callable[[Path], object]) -> Path:
        """Keep the file that `write` makes, in place of any others of the same name."""
        path = self.add(name, write)
        self.remove(name, but=path)
        return path

    def all(self, name: str) -> list[Path]:
        """The intact files of this name. Damaged ones are removed, unless they are read-only."""
        given = [path for layer in self.under for path in sorted(layer.glob(f"*.{name}"))]
        own = sorted(self.folder.glob(f"*.{name}"))
        return [*filter(_is_intact, given), *filter(_survives_check, own)]

    def get(self, name: str) -> Path | None:
        return next(iter(self.all(name)), None)

    def remove(self, name: str, *, but: Path | None = None) -> None:
        for path in self.folder.glob(f"*.{name}"):
            if path != but:
                path.unlink(missing_ok=True)

    def put_json(self, name: str, value: object) -> None:
        self.put(name, lambda path: path.write_text(json.dumps(value), encoding="utf-8"))

    def get_json(self, name: str) -> Any:
        """The stored value, or None."""
        path = self.get(name)
        return json.loads(path.read_bytes()) if path else None

    def locked(self) -> AbstractContextManager[object]:
        """Wait for other processes that hold this entry. A killed one lets go at once."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def sweep(self) -> None:
        """Remove what killed processes left half-written."""
        for path in self.folder.glob(".*.partial"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    path.unlink()


@dataclass(frozen=True)
class Store:
    folder: Path
    layers: tuple[str, ...] = ()
    """The read-only layers' folders. They start from the package, wherever a machine has that."""

    @classmethod
    def open(cls, cache: str | Path | None = None) -> "Store":
        folder = cache_folder(cache) / "store" / f"v{FORMAT_VERSION}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"{folder}: cannot hold the store: {error.strerror}") from error
        return cls(folder)

    def entry(self, kind: str, *inputs: Any) -> Entry:
        """Return the entry of whatever depends on these JSON values alone."""
        return replace(self.at(kind, digest(*inputs)), inputs=inputs)

    def at(self, kind: str, key: str) -> Entry:
        """Return the entry whose key is known."""
        under = tuple(layer_folder(layer) / kind / key for layer in self.layers)
        return Entry(self.folder / kind / key, under)


def layer_folder(layer: str) -> Path:
    return Path(__file__).parent / layer


def checksum_of(path: Path) -> str:
    """The hash of a stored file's content, from its name."""
    return path.name.partition(".")[0]


def _checksum(path: Path) -> str:
    return file_sha256(path)[:32]


def _is_intact(path: Path) -> bool:
    return _checksum(path) == checksum_of(path)


def _survives_check(path: Path) -> bool:
    with suppress(FileNotFoundError):
        if _is_intact(path):
            return True
        path.unlink()
    return False
