"""Results of a user's code, which are computed anew in every study.

No key can cover all that such code depends on: its helpers, libraries, files and environment. So a
study keeps these results in a store of its own, which starts empty, with two exceptions. A study
takes over the store of the same study if that was interrupted. And with `reuse`, it starts from
the scores that finished studies have left in the shared store. Either way, a method's rows are
dropped unless a few of them come out the same again.
"""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from gecobench.hashing import digest
from gecobench.methods.registry import Method
from gecobench.progress import say
from gecobench.store import Store
from gecobench.study import entries
from gecobench.study.crews import Crew
from gecobench.study.entries import ROWS, Rows
from gecobench.study.grid import Study
from gecobench.study.plan import Recheck


@contextmanager
def with_own_store(study: Study) -> Iterator[Study]:
    """Give the study a store that no other can take over until the block ends."""
    owners = sorted(name for name, method in study.methods.items() if not method.built_in)
    if not (owners or any(cell.users_model for cell in study.cells)):
        yield study
        return
    key = digest([cell.key for cell in study.cells], study.settings.limit, owners)
    # Rows that were reused must not pass, after an interruption, for rows that were computed.
    kind, takes_over = ("reusing", "*") if study.settings.reuse else ("anew", "anew")
    home = study.store.folder / "unfinished"
    # Under a new name, it gets no rows from a cluster's worker that is still busy with old code.
    folder = home / f"{key}-{kind}-{uuid.uuid4().hex}"
    home.mkdir(exist_ok=True)
    with _holding(folder):
        for other in sorted(filter(Path.is_dir, home.glob(f"{key}-{takes_over}-*"))):
            with suppress(Timeout, FileNotFoundError), _holding(other):
                shutil.rmtree(folder, ignore_errors=True)
                other.rename(folder)
        # A TorchModel predicts again, which costs no more than checking would.
        shutil.rmtree(folder / "predictions", ignore_errors=True)
        yield replace(study, own_store=Store(folder))


def start_from_stored(study: Study, crew: Crew) -> None:
    """Leave in the study's own store only rows of methods that still give the same scores."""
    # Built-in methods come first: on a TorchModel, their process makes the predictions.
    for method in sorted(study.methods.values(), key=lambda method: not method.built_in):
        by_cell = _entries(study, method)
        for rows in by_cell.values() if study.settings.reuse else ():
            kept = study.store.entry("attributions", *rows.entry.inputs)
            if not rows.ids() and (file := kept.get(ROWS)):
                rows.entry.add(ROWS, partial(shutil.copyfile, file))
                Rows(kept).copy_remarks_to(rows.entry)
        stored = [index for index, rows in by_cell.items() if rows.ids()]
        if not stored:
            continue
        requests = (Recheck(own, method.owner, method.name) for own in study.by_process(stored))
        if all(map(crew.ask, requests)):
            say(f"{method.name} gives the same scores as before on a few rows, so they are kept.")
            continue
        say(f"{method.name} gives other scores than before, so it is computed anew.")
        assert study.own_store
        for rows in by_cell.values():
            shutil.rmtree(rows.entry.folder, ignore_errors=True)
        shutil.rmtree(study.own_store.folder / "faithfulness", ignore_errors=True)


def finish(study: Study) -> None:
    """Leave the study's attributions for `reuse`, in place of earlier ones, and end its store."""
    if study.own_store is None:
        return
    for method in study.methods.values():
        for rows in _entries(study, method).values():
            rows.copy_to(study.store.entry("attributions", *rows.entry.inputs))
    shutil.rmtree(study.own_store.folder, ignore_errors=True)


def _entries(study: Study, method: Method) -> dict[int, Rows]:
    """Return the method's entries in the study's own store, each under the first cell to use it."""
    found: dict[Rows, int] = {}
    for index, cell in enumerate(study.cells):
        is_own = cell.runs(method) and cell.runs_users_code(method)
        if is_own and (fit := entries.fit_of(study, cell)):
            found.setdefault(entries.attributions_of(study, cell, fit, method), index)
    return {index: rows for rows, index in found.items()}


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    """Raise Timeout if a living process holds the folder."""
    file = folder.with_suffix(".lock")
    with FileLock(file, timeout=0):
        try:
            yield
        finally:
            with suppress(OSError):
                file.unlink()
