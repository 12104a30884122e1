"""One run from several that did the same study on different datasets, models or regimes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gecobench.errors import InputError
from gecobench.progress import say
from gecobench.results.folder import TABLES, check_writable, load_results, write_run
from gecobench.results.publishing import public_settings
from gecobench.results.record import (
    CELL,
    CLASSIFIER,
    ControlRecord,
    MethodRecord,
    ModelRecord,
    RegimeRecord,
    Run,
    model_title,
)
from gecobench.results.results import Results
from gecobench.results.summary import KEYS
from gecobench.results.wording import listed
from gecobench.scoring.metrics import ROW

Classifier = tuple[str, str, str]

_MAY_DIFFER = {"limit", "device", "preset"}
_OF_THE_REPORT = {"rank_by", "metrics", "against"}
"""Settings that decide no score. The combined run has those of its first classifier."""

_JOINED_ALL = {"generic-attention"}
"""Methods that older runs of "all" lack. They are kept, and listed apart in the ranking."""

_ROUNDING = 1e-3
"""How far publishing or another processor may move a word's share."""

_OF_A_SOLE_MODEL = re.compile(r"(This is|These are) .*, not the paper's model")


@dataclass(frozen=True, eq=False)
class _Part:
    """A run, and the classifiers that are taken from it."""

    folder: str
    results: Results
    classifiers: list[Classifier]

    @property
    def run(self) -> Run:
        return self.results.description

    def names(self, axis: str) -> list[str]:
        """Its entries of an axis that are taken, in its own order."""
        taken = {classifier[CLASSIFIER.index(axis)] for classifier in self.classifiers}
        return [name for name in self.run.entries(axis) if name in taken]

    def regimes(self, model: str) -> dict[str, RegimeRecord]:
        taken = {regime for _, own, regime in self.classifiers if own == model}
        return {name: each for name, each in self.run.regimes_of(model).items() if name in taken}


def combine(*run_folders: str | Path, out: str | Path) -> Results:
    """Save the runs' classifiers as one run in `out`, which may be one of them.

    The runs must have the same methods and seeds. A classifier (a dataset, model and regime) that
    several have is taken from the last, and a line says so. No method is ever lost that way.
    """
    if not run_folders:
        raise InputError("give the run folders to combine")
    check_writable(out)
    runs = [(str(folder), load_results(folder)) for folder in run_folders]
    _check_models({folder: results.description for folder, results in runs})
    homes = _homes([results.description for _, results in runs])
    every = [
        _Part(folder, results, [each for each, home in homes.items() if home == number])
        for number, (folder, results) in enumerate(runs)
    ]
    parts = [part for part in every if part.classifiers]
    _check_alike(parts, every)
    for earlier, later in combinations(every, 2):
        _check_methods(earlier, later)
    run = _description(parts, every)
    combined = Results(run, **{table: _stacked(run, parts, table) for table in TABLES})
    for part in every:
        if lost := _lost(part.results, combined):
            raise InputError(
                f"{part.folder}: {lost} would be lost, as a later run has that classifier without"
                " it; run all the methods in one study"
            )
    if Path(out, "run.json").exists():
        _check_replaceable(out, combined)
    for part in every:
        if replaced := {cell.classifier for cell in part.run.cells} - {*part.classifiers}:
            say(f"{part.folder}: left out, as a later run has them too: {_named(replaced)}.")
    return write_run(combined, out)


def _lost(results: Results, combined: Results) -> str | None:
    """A method on a classifier that `results` has scores of, and `combined` has not."""
    own, kept = (
        set(each.scores[KEYS].drop_duplicates().itertuples(index=False, name=None))
        for each in (results, combined)
    )
    if not (lost := own - kept):
        return None
    dataset, model, regime, method = min(lost)
    return f"the method {method} for {_named([(dataset, model, regime)])}"


def _check_replaceable(out: str | Path, combined: Results) -> None:
    there = load_results(out)
    lost = _lost(there, combined)
    if there.words is not None and combined.words is None:
        lost = "the sentences"
    if lost:
        raise InputError(f"{out}: holds a run, of which {lost} would be lost; choose another")


def _homes(runs: Sequence[Run]) -> dict[Classifier, int]:
    """The last run that has each classifier or, if none has it, that skipped it."""
    skipped = {each.classifier: n for n, run in enumerate(runs) for each in run.skipped}
    return skipped | {each.classifier: n for n, run in enumerate(runs) for each in run.cells}


def _named(classifiers: Iterable[Classifier]) -> str:
    regimes = defaultdict(list)
    for dataset, model, regime in sorted(classifiers):
        regimes[f"{model} on {dataset}"].append(regime)
    return "; ".join(f"{listed(own)} of {where}" for where, own in regimes.items())


def _check_models(runs: Mapping[str, Run]) -> None:
    seen: dict[str, tuple[str, str]] = {}
    for folder, run in runs.items():
        for name, model in run.models.items():
            first, fingerprint = seen.setdefault(name, (folder, model.fingerprint))
            if fingerprint != model.fingerprint:
                raise InputError(
                    f"{folder}: not the same study as {first}: the model {name} differs;"
                    " to keep both, give their folders different names and run again"
                )


def _check_alike(parts: Sequence[_Part], every: Sequence[_Part]) -> None:
    """A run that is wholly replaced may have fewer methods, but must agree in all else."""
    seen: dict[tuple[str, ...], tuple[str, Any]] = {}
    for part in every:
        if added := [name for name, method in part.run.methods.items() if method.added]:
            raise InputError(
                f"{part.folder}: {added[0]} was added from a file; combine runs without it,"
                " and add it to the result"
            )
    for part in parts:
        if unshared := (part.run.methods.keys() ^ parts[0].run.methods.keys()) - _JOINED_ALL:
            raise _unlike(part.folder, parts[0].folder, f"the method {min(unshared)}")
    settings = {name for part in every for name in part.run.settings}
    metrics = {name for part in every for name in part.run.known_metrics}
    for part in every:
        for key, value in _meanings(part.results, settings, metrics):
            folder, earlier = seen.setdefault(key, (part.folder, value))
            if value != earlier:
                raise _unlike(part.folder, folder, key[0])


def _unlike(folder: str, other: str, what: str) -> InputError:
    return InputError(f"{folder}: not the same study as {other}: {what} differs")


def _meanings(
    results: Results, settings: set[str], metrics: set[str]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """What the runs that use a name must mean by it: everywhere, or on one model.

    Settings are compared as they are published, so that a published run combines with any other.
    """
    run = results.description
    for name in sorted(settings - _MAY_DIFFER - _OF_THE_REPORT):
        yield (f"the setting {name}",), run.settings.get(name)
    for name in sorted(metrics):
        yield (f"the metric {name}",), (name in results.scores, run.users_metrics.get(name))
    for name, method in run.methods.items():
        code = run.built_in(name) or method.code
        yield (f"the method {name}",), (code, public_settings(method.settings))
    for name, dataset in run.datasets.items():
        yield (f"the dataset {name}",), (dataset.fingerprint, dataset.mask)
    for model in run.models:
        for name, regime in run.regimes_of(model).items():
            yield (f"the regime {name}",), regime.kind
            yield (f"the regime {name}", model), public_settings(regime.settings)
        # A built-in method's code and version follow the model, and a run records them once.
        for name, method in run.methods.items() if len(run.models) == 1 else ():
            yield (f"the method {name}", model), (method.code, method.version or 1)


def _check_methods(earlier: _Part, later: _Part) -> None:
    """Equal source does not show that a user's methods are equal, so their scores are compared."""
    for name in sorted(earlier.run.methods.keys() & later.run.methods.keys()):
        first, second = (part.run.original(name) for part in (earlier, later))
        if first and second:
            if first != second:
                raise _unlike(later.folder, earlier.folder, f"the method {name}")
            continue
        ours, theirs = (_attributions(part, name) for part in (earlier, later))
        shared = ours.keys() & theirs.keys()
        if not all(np.allclose(ours[row], theirs[row], rtol=0, atol=_ROUNDING) for row in shared):
            raise _unlike(later.folder, earlier.folder, f"on the same rows, the method {name}")
        if not shared and later.run.built_in(name):
            raise InputError(
                f"{(later if first else earlier).folder}: does not record which method {name} is"
                " a variant of; run the study again, which takes its results from the store"
            )


def _attributions(part: _Part, method: str) -> dict[tuple[Any, ...], np.ndarray]:
    """By all that they depend on, apart from the method."""
    cells = {(*cell.classifier, cell.seed): cell for cell in part.run.cells}
    own = part.results.scores[part.results.scores["method"] == method]
    reads_model, found = part.run.reads_model(method) is not False, {}
    for *place, idx, target, scores in own[[*CELL, *ROW, "attribution"]].itertuples(index=False):
        cell = cells[*place]
        explained = (cell.model, cell.weights) if reads_model else None
        found[cell.dataset, cell.seed, explained, str(idx), target] = scores
    return found


def _description(parts: Sequence[_Part], every: Sequence[_Part]) -> Run:
    datasets = {name: p.run.datasets[name] for p in parts for name in p.names("dataset")}
    models = _models(parts, [name for part in every for name in part.run.models])
    regimes = {name: p.run.regimes[name] for p in parts for name in p.names("regime")}
    order = [sorted(datasets), list(models), list(regimes)]
    homes = {classifier: part.run for part in parts for classifier in part.classifiers}
    homes = dict(sorted(homes.items(), key=lambda item: list(map(list.index, order, item[0]))))
    first, runs = next(iter(homes.values())), [part.run for part in parts]

    def taken(records: str) -> list[Any]:
        return [r for c, run in homes.items() for r in getattr(run, records) if r.classifier == c]

    controls: list[ControlRecord] = []
    for each in (*homes.values(), *(part.run for part in every)):
        controls += [control for control in each.controls if control not in controls]
    notes = dict.fromkeys(note for run in homes.values() for note in run.notes)
    settings = _by_place({classifier: run.settings for classifier, run in homes.items()})
    run = first.changed(
        settings=settings | {n: first.settings.get(n) for n in _OF_THE_REPORT & {*settings}},
        versions=_by_place({classifier: run.versions for classifier, run in homes.items()}),
        datasets=dict(sorted(datasets.items())),
        models=models,
        regimes=regimes,
        methods={name: m for each in runs for name, m in each.methods.items()} | first.methods,
        controls=controls,
        cells=taken("cells"),
        skipped=taken("skipped"),
        unreached=taken("unreached"),
        notes=[note for note in notes if len(models) == 1 or not _OF_A_SOLE_MODEL.match(note)],
    )
    if rounded := sorted({name for each in runs for name in each.from_rounded}):
        run = run.changed(from_rounded=rounded)
    if (snapshots := taken("snapshots")) or first.snapshots:
        run = run.changed(snapshots=snapshots)
    if len(models) == 1:
        return run
    # Settings are now each model's own, and no title may name one of the models.
    plain = {n: r.changed(title=run.title("regime", n), settings={}) for n, r in regimes.items()}
    methods = {name: _noted(method, name, runs) for name, method in run.methods.items()}
    all_notes = list(dict.fromkeys([*run.notes, *_version_notes(runs)]))
    return run.changed(regimes=plain, methods=methods, notes=all_notes)


def _version_notes(runs: Sequence[Run]) -> Iterator[str]:
    for name in [name for name in runs[0].methods if all(name in run.methods for run in runs)]:
        versions = {model: run.methods[name].version or 1 for run in runs for model in run.models}
        if len(set(versions.values())) > 1:
            where = listed(f"{number} on {model_title(m)}" for m, number in versions.items())
            yield (
                f"{runs[0].title('method', name)} has version {where}. That is harmless if one "
                "gecobench made all the runs: a version rises only on the models that it corrects."
            )


def _models(parts: Sequence[_Part], order: Sequence[str]) -> dict[str, ModelRecord]:
    models: dict[str, ModelRecord] = {}
    regimes: dict[str, dict[str, RegimeRecord]] = defaultdict(dict)
    for part in parts:
        for name in part.names("model"):
            models[name] = part.run.models[name]
            regimes[name] |= part.regimes(name)
    if len(models) == 1:
        return models
    return {n: models[n].changed(regimes=regimes[n]) for n in order if n in models}


def _noted(method: MethodRecord, name: str, runs: Sequence[Run]) -> MethodRecord:
    """With every run's note on it, since a note may hold for one model only."""
    runs = [run for run in runs if name in run.methods]
    if len({run.methods[name].note for run in runs}) == 1:
        return method
    notes = (
        f"On {run.title('model', *run.models)}: {note}" if len(run.models) == 1 else note
        for run in runs
        if (note := run.methods[name].note)
    )
    return method.changed(note=" ".join(dict.fromkeys(notes)))


def _by_place(sections: Mapping[Classifier, Mapping[str, Any]]) -> dict[str, Any]:
    """Each entry's value where the runs agree, and else a value for each dataset.

    Where that is not enough, there is one for each "dataset, model" or "dataset, model, regime".
    """
    merged = {}
    for key in dict.fromkeys(key for section in sections.values() for key in section):
        values = {each: _at(each, section.get(key)) for each, section in sections.items()}
        for axes in range(len(CLASSIFIER) + 1):
            places = {", ".join(each[:axes]): value for each, value in values.items()}
            if all(_at(each, places) == value for each, value in values.items()):
                merged[key] = places if axes else places[""]
                break
    return merged


def _at(classifier: Classifier, value: Any) -> Any:
    """A classifier's own value, if `value` has one for each place."""
    places = (", ".join(classifier[:axes]) for axes in range(len(classifier), -1, -1))
    by_place = value if isinstance(value, dict) else {}
    return next((by_place[place] for place in places if place in by_place), value)


def _stacked(run: Run, parts: Sequence[_Part], table: str) -> Any:
    frames = [(part, getattr(part.results, table)) for part in parts]
    if table == "words" and any(frame is None for _, frame in frames):
        return None
    if table == "snapshots" and not run.snapshots:
        return None
    stacked = pd.concat(
        [_taken(part, frame) for part, frame in frames if frame is not None], ignore_index=True
    )
    if "model" not in stacked:
        stacked = stacked[~stacked[["dataset", *ROW]].astype(str).duplicated()]
    return run.in_order(stacked, CLASSIFIER)


def _taken(part: _Part, frame: pd.DataFrame) -> pd.DataFrame:
    if "model" not in frame:
        return frame[frame["dataset"].isin(part.names("dataset"))]
    return frame[pd.MultiIndex.from_frame(frame[CLASSIFIER]).isin(part.classifiers)]
