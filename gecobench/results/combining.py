"""One run from several that did the same study on different datasets."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gecobench.errors import InputError
from gecobench.results.folder import TABLES, check_writable, read_run, write_run
from gecobench.results.grid import Run
from gecobench.results.results import Results

_MAY_DIFFER = {"limit", "device"}


def combine(*run_folders: str | Path, out: str | Path) -> Results:
    """Save the runs' datasets as one run in `out`, which may be one of them.

    The runs must have the same model, regimes, methods and seeds. A dataset that several have is
    taken from the last.
    """
    if not run_folders:
        raise InputError("give the run folders to combine")
    check_writable(out)
    runs = {str(folder): read_run(folder) for folder in run_folders}
    homes = {name: str(f) for f in run_folders for name in runs[str(f)].run["datasets"]}
    _check_alike({folder: runs[folder].run for folder in homes.values()})
    parts = {name: runs[homes[name]] for name in sorted(homes)}
    run = _description({name: part.run for name, part in parts.items()})
    return write_run(Results(run, **{table: _stacked(parts, table) for table in TABLES}), out)


def _check_alike(runs: Mapping[str, Run]) -> None:
    first = next(iter(runs))
    expected = _study(runs[first])
    for folder, run in runs.items():
        if added := [name for name, method in run["methods"].items() if method.get("added")]:
            raise InputError(
                f"{folder}: {added[0]} was added from a file; combine runs without it,"
                " and add it to the result"
            )
        own = _study(run)
        if unlike := [part for part in expected | own if expected.get(part) != own.get(part)]:
            raise InputError(f"{folder}: not the same study as {first}: {unlike[0]} differs")


def _study(run: Run) -> dict[str, Any]:
    """All that makes scores comparable, under the names that an error would give."""
    return (
        {f"the model {name}": model["fingerprint"] for name, model in run["models"].items()}
        | {f"the regime {name}": regime for name, regime in run["regimes"].items()}
        | {f"the method {name}": method for name, method in run["methods"].items()}
        | {
            f"the setting {k}": value
            for k, value in run["settings"].items()
            if k not in _MAY_DIFFER
        }
    )


def _description(runs: Mapping[str, Run]) -> Run:
    def records(section: str) -> list[dict[str, Any]]:
        return [r for name, run in runs.items() for r in run[section] if r["dataset"] == name]

    return next(iter(runs.values())) | {
        "settings": _by_dataset(runs, "settings"),
        "versions": _by_dataset(runs, "versions"),
        "datasets": {name: run["datasets"][name] for name, run in runs.items()},
        "cells": records("cells"),
        "skipped": records("skipped"),
        "notes": _unique(note for run in runs.values() for note in run["notes"]),
    }


def _by_dataset(runs: Mapping[str, Run], section: str) -> dict[str, Any]:
    """Each entry's value where the runs agree, and a value for each dataset where they do not."""
    merged = {}
    for key in _unique(key for run in runs.values() for key in run[section]):
        found = {name: run[section].get(key) for name, run in runs.items()}
        values = {name: v[name] if isinstance(v, dict) else v for name, v in found.items()}
        first, *others = _unique(values.values())
        merged[key] = values if others else first
    return merged


def _stacked(parts: Mapping[str, Results], table: str) -> Any:
    frames = {name: getattr(part, table) for name, part in parts.items()}
    if any(frame is None for frame in frames.values()):
        return None
    own_rows = [frame[frame["dataset"] == name] for name, frame in frames.items()]
    return pd.concat(own_rows, ignore_index=True)


def _unique(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))
