"""Output folders: which ones may be written into, and replacing their files all at once.

A user's file is never overwritten or removed, a full disk leaves the old content whole, a write
that was killed is known as ours, and two writers take turns:

    RUN = Output("a run", mark="run.json")
    if RUN.check(folder):            # before the work starts
        read_description(folder)     # the mark is there; is it one that we can replace?
    with RUN.writing(folder) as files:
        write_table(table, files.path("scores.parquet"))
        files.add("run.json", text)
        files.remove(["words.parquet"])

`staging` writes in the same way into a folder that has its mark already, as a report does.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from gecobench.errors import InputError
from gecobench.files import scratch_file


@dataclass(frozen=True)
class Staged:
    """Changes to a folder that have not taken effect yet. Names are relative to the folder."""

    folder: Path
    _scratch: ExitStack
    _new: dict[str, Path] = field(default_factory=dict)
    _stale: list[str] = field(default_factory=list)

    def path(self, name: str) -> Path:
        """Where to write the file that will be `name`."""
        self._new[name] = self._scratch.enter_context(scratch_file((self.folder / name).parent))
        return self._new[name]

    def add(self, name: str, content: str | bytes) -> None:
        if isinstance(content, bytes):
            self.path(name).write_bytes(content)
        else:
            self.path(name).write_text(
                content, encoding="utf-8", errors="backslashreplace", newline=""
            )

    def remove(self, names: Iterable[str]) -> None:
        """Remove these files too, unless they are written anew."""
        self._stale.extend(names)

    def _publish(self, mark: str | None) -> None:
        for name in self._stale:
            if name not in self._new:
                (self.folder / name).unlink(missing_ok=True)
        # The mark is away meanwhile, so that files from two writes never read as one output.
        if mark:
            (self.folder / mark).unlink(missing_ok=True)
        for name in sorted(self._new, key=lambda name: name == mark):
            self._new[name].replace(self.folder / name)


@dataclass(frozen=True)
class Output:
    """A kind of output folder."""

    kind: str
    """As messages name it, such as "a run"."""
    mark: str
    """The file by which a folder is known to be of this kind."""
    unfinished: str = ".unfinished"
    """The file that tells a killed write from someone else's files. Each kind has its own."""

    def check(self, folder: Path, names: Iterable[str] | None = None) -> bool:
        """Refuse a place that cannot be written, or where someone's files would be overwritten.

        A folder that is not ours must hold none of `names`, or, without them, no visible file.
        Returns whether the mark is there, whose content is for the caller to check.
        """
        nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
        if not nearest.is_dir():
            raise InputError(f"{folder}: cannot hold {self.kind}, as {nearest} is not a folder")
        if not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
            raise InputError(f"{folder}: no permission to write in {nearest}")
        if (folder / self.mark).exists():
            return True
        if nearest != folder or self.was_interrupted(folder):
            return False
        if names is None and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(
                f"{folder}: holds other files, not {self.kind}; choose a new or empty folder"
            )
        for name in names or ():
            if (folder / name).exists():
                raise InputError(
                    f"{folder} holds other results: {name} is there, and not from {self.kind};"
                    " choose another --out"
                )
        return False

    def was_interrupted(self, folder: Path) -> bool:
        return (folder / self.unfinished).exists()

    @contextmanager
    def writing(self, folder: Path) -> Iterator[Staged]:
        """As `staging`, for a whole output in a checked folder. The mark takes its place last."""
        with locked(folder):
            (folder / self.unfinished).touch()
            for leftover in folder.glob(".*.partial"):
                leftover.unlink()
            with staging(folder, self.mark) as files:
                yield files
            (folder / self.unfinished).unlink()


@contextmanager
def staging(folder: Path, mark: str | None = None) -> Iterator[Staged]:
    """Files that take their places, in the order given, only if the block succeeds."""
    with locked(folder), ExitStack() as scratch:
        files = Staged(folder, scratch)
        yield files
        files._publish(mark)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of `folder`. A process may nest this."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.resolve() / ".lock", is_singleton=True):
        yield


def report_files(folder: Path, recorded: Iterable[str]) -> list[str]:
    """Those of the `recorded` names that are the folder's page, figures or tables.

    A record may have come with someone else's folder, so it is never trusted to name other files.
    """
    present = [*folder.glob("report.html"), *folder.glob("figures/*"), *folder.glob("tables/*")]
    return sorted(set(recorded) & {path.relative_to(folder).as_posix() for path in present})
