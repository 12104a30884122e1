"""Output folders: which ones may be written into, and replacing their files all at once.

A user's file is never overwritten or removed, a full disk leaves the old content whole, a write
that was killed is known as ours, and two writers take turns:

    RUN = Output("a run", mark="run.json")
    if RUN.check(folder):            # before the work starts
        read_description(folder)     # the mark is there; is it one that we can replace?
    with RUN.writing(folder, ours) as files:   # `ours`: the files that the mark records
        write_table(table, files.path("scores.parquet"))
        files.add("run.json", text)
        files.remove(["words.parquet"])

`staging` writes in the same way into a folder that has its mark already, as a report does.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from gecobench.errors import InputError
from gecobench.files import scratch_file

_SCRATCH = "." + "[0-9a-f]" * 32 + ".partial"


def check_ours(folder: Path, names: Iterable[str], ours: Collection[str]) -> None:
    """Refuse to write `names` if one of them is there, and is not among the files that we wrote."""
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name}: is in the way, and is not recorded as written by gecobench;"
                " move it, or choose another folder"
            )


def check_inputs(folder: Path, ours: Iterable[str], inputs: Iterable[Path]) -> None:
    """Refuse to replace an earlier output if one of its files is what the new one is made from."""
    replaced = {(folder / name).resolve() for name in ours}
    for path in inputs:
        if path.resolve() in replaced:
            raise InputError(f"{path}: is an input, and would be overwritten; choose another --out")


@dataclass(frozen=True)
class Staged:
    """Changes to a folder that have not taken effect yet. Names are relative to the folder."""

    folder: Path
    ours: Collection[str]
    """The files that may be replaced or removed."""
    _scratch: ExitStack
    _new: dict[str, Path] = field(default_factory=dict)
    _stale: list[str] = field(default_factory=list)

    def path(self, name: str) -> Path:
        """Where to write the file that will be `name`."""
        check_ours(self.folder, [name], self.ours)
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
        """Remove these files too, if they are ours and are not written anew."""
        self._stale.extend(name for name in names if name in self.ours)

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
    """Lists our files while the mark is away, in case the write is killed. One for each kind."""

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
        if nearest != folder:
            return False
        if names is not None:
            check_ours(folder, names, self.left_over(folder))
        elif not self.was_interrupted(folder) and any(
            not path.name.startswith(".") for path in folder.iterdir()
        ):
            raise InputError(
                f"{folder}: holds other files, not {self.kind}; choose a new or empty folder"
            )
        return False

    def was_interrupted(self, folder: Path) -> bool:
        return (folder / self.unfinished).exists()

    def left_over(self, folder: Path) -> list[str]:
        """The files of a write that was killed."""
        try:
            return json.loads((folder / self.unfinished).read_bytes())["files"]
        except (OSError, ValueError):
            return []

    @contextmanager
    def writing(self, folder: Path, ours: Collection[str]) -> Iterator[Staged]:
        """As `staging`, for a whole output in a checked folder. The mark takes its place last."""
        with locked(folder):
            for scratch in folder.glob(_SCRATCH):
                scratch.unlink()
            ours = {*ours, *self.left_over(folder)}
            with staging(folder, ours, self.mark) as files:
                yield files
                record = {"format_version": 1, "files": sorted({*ours, *files._new})}
                (folder / self.unfinished).write_bytes(json.dumps(record).encode())
            (folder / self.unfinished).unlink()


@contextmanager
def staging(folder: Path, ours: Collection[str], mark: str | None = None) -> Iterator[Staged]:
    """Files that take their places, in the order given, only if the block succeeds."""
    with locked(folder), ExitStack() as scratch:
        files = Staged(folder, ours, scratch)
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
