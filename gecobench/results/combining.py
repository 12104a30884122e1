"""One run from several that did the same study on different datasets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gecobench.errors import InputError
from gecobench.results.folder import TABLES, check_writable, load_results, write_run
from gecobench.results.results import Results
from gecobench.results.run import Run
from gecobench.scoring.metrics import METRICS

_MAY_DIFFER = {"limit", "device"}
_OF_THE_REPORT = {"rank_by", "metrics"}
"""Settings that decide no score. The combined run has those of its first dataset."""


def combine(*run_folders: str | Path, out: str | Path) -> Results:
    """Save the runs' datasets as one run in `out`, which may be one of them.

    The runs must have the same model, regimes, methods and seeds. A dataset that several have is
    taken from the last.
    """
    if not run_folders:
        raise InputError("give the run folders to combine")
    check_writable(out)
    runs = {str(folder): load_results(folder) for folder in run_folders}
    homes = {name: str(f) for f in run_folders for name in runs[str(f)].description.datasets}
    _check_alike({folder: runs[folder].description for folder in homes.values()})
    parts = {name: runs[homes[name]] for name in sorted(homes)}
    run = _description({name: part.description for name, part in parts.items()})
    return write_run(Results(run, **{table: _stacked(parts, table) for table in TABLES}), out)


def _check_alike(runs: Mapping[str, Run]) -> None:
    first = next(iter(runs))
    expected = _study(runs[first])
    for folder, run in runs.items():
        if added := [name for name, method in run.methods.items() if method.added]:
            raise InputError(
                f"{folder}: {added[0]} was added from a file; combine runs without it,"
                " and add it to the result"
            )
        own = _study(run)
        if unlike := [part for part in expected | own if expected.get(part) != own.get(part)]:
            raise InputError(f"{folder}: not the same study as {first}: {unlike[0]} differs")


def _study(run: Run) -> dict[str, Any]:
    """All that decides the scores, under the names that an error would give."""
    parts: dict[str, Mapping[str, Any]] = {
        "model": {name: model.fingerprint for name, model in run.models.items()},
        "regime": {name: (regime.kind, regime.settings) for name, regime in run.regimes.items()},
        "method": {name: (m.code, m.version or 1, m.settings) for name, m in run.methods.items()},
        "metric": dict.fromkeys(METRICS, 1) | run.metrics,
        "user's metric": run.users_metrics,
        "setting": {n: v for n, v in run.settings.items() if n not in _MAY_DIFFER | _OF_THE_REPORT},
    }
    return {f"the {kind} {name}": v for kind, own in parts.items() for name, v in own.items()}


def _description(runs: Mapping[str, Run]) -> Run:
    """`runs` has the run that each dataset is taken from."""
    first = next(iter(runs.values()))
    settings = _by_dataset({name: run.settings for name, run in runs.items()})
    return first.changed(
        settings=settings
        | {name: first.settings.get(name) for name in _OF_THE_REPORT & {*settings}},
        from_rounded=sorted({name for run in runs.values() for name in run.from_rounded}),
        controls=[c for name, run in runs.items() for c in run.controls if c.dataset == name],
        versions=_by_dataset({name: run.versions for name, run in runs.items()}),
        datasets={name: run.datasets[name] for name, run in runs.items()},
        cells=[c for name, run in runs.items() for c in run.cells if c.dataset == name],
        skipped=[s for name, run in runs.items() for s in run.skipped if s.dataset == name],
        notes=list(dict.fromkeys(note for run in runs.values() for note in run.notes)),
    )


def _by_dataset(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Each entry's value where the runs agree, and a value for each dataset where they do not."""
    merged = {}
    for key in dict.fromkeys(key for section in sections.values() for key in section):
        found = {name: section.get(key) for name, section in sections.items()}
        values = {name: v[name] if isinstance(v, dict) else v for name, v in found.items()}
        first, *others = values.values()
        merged[key] = first if all(other == first for other in others) else values
    return merged


def _stacked(parts: Mapping[str, Results], table: str) -> Any:
    frames = {name: getattr(part, table) for name, part in parts.items()}
    if table == "snapshots":
        frames = {name: frame for name, frame in frames.items() if frame is not None}
    if not frames or any(frame is None for frame in frames.values()):
        return None
    own_rows = [frame[frame["dataset"] == name] for name, frame in frames.items()]
    return pd.concat(own_rows, ignore_index=True)
