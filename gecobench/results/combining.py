"""One run from several that did the same study on other datasets, models, regimes or methods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gecobench import __version__
from gecobench.errors import InputError
from gecobench.progress import say
from gecobench.results.folder import TABLES, check_writable, load_results, write_run
from gecobench.results.joining import joined, same_classifiers
from gecobench.results.privacy import public_settings, withheld
from gecobench.results.record import (
    BY_MODEL,
    CELL,
    CLASSIFIER,
    ControlRecord,
    MethodRecord,
    ModelRecord,
    RegimeOnModel,
    Run,
)
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import ROW
from gecobench.text import listed

Classifier = tuple[str, str, str]

_MAY_DIFFER = {"limit", "seeds", "device", "preset", "reuse", "redraw"}
_OF_THE_REPORT = {"rank_by", "metrics", "against"}
"""Settings that decide no score. The combined run has those of its first classifier."""

_ROUNDING = 1e-3
"""How far publishing or another processor may move a word's share."""


@dataclass(frozen=True, eq=False)
class _Part:
    """A run, and the classifiers that are taken from it."""

    folder: str
    results: Outcome
    classifiers: list[Classifier]

    @property
    def run(self) -> Run:
        return self.results.description

    def names(self, axis: str) -> list[str]:
        """Its entries of an axis that are taken, in its own order."""
        taken = {classifier[CLASSIFIER.index(axis)] for classifier in self.classifiers}
        return [name for name in self.run.entries(axis) if name in taken]

    def seeds(self, dataset: str) -> set[int]:
        return {cell.seed for cell in self.run.cells if cell.dataset == dataset}


def combine(*run_folders: str | Path, out: str | Path) -> Outcome:
    """Save the runs' classifiers as one run.

    Runs on the very same classifiers may each have methods of their own. Other runs must have the
    same methods, and the same seeds on any dataset that they share. A classifier (a dataset, model
    and regime) that several of them have is taken from the last, with a line that says so. No
    method or seed is ever lost that way.

    Args:
        run_folders: The runs. Other models are contrasted with the first run's.
        out: The combined run's folder, which may be one of theirs.
    """
    if not run_folders:
        raise InputError("give the run folders to combine")
    check_writable(out)
    runs = _with_all_methods([(str(folder), load_results(folder)) for folder in run_folders])
    homes = _homes([results.description for _, results in runs])
    every = [
        _Part(folder, results, [each for each, home in homes.items() if home == number])
        for number, (folder, results) in enumerate(runs)
    ]
    parts = [part for part in every if part.classifiers]
    if len(every) > 1:
        _check_joinable(parts, every)
    for earlier, later in combinations(every, 2):
        _check_alike(earlier, later)
        _check_methods(earlier, later)
    run = _description(parts, every)
    tables = {table: _stacked(run, parts, table) for table in TABLES if table != "controls"}
    sources = {key: own for part in every for key, own in part.results.sources.items()}
    combined = Outcome(run, **tables, controls=_controls(every), sources=sources)
    for part in every:
        if lost := _lost(part.results, combined):
            raise InputError(
                f"{part.folder}: {lost} would be lost, as a later run has that classifier without"
                " it, and the runs' classifiers differ; run all the methods and seeds in one study"
            )
    if Path(out, "run.json").exists():
        _check_replaceable(out, combined)
    for part in every:
        if replaced := {cell.classifier for cell in part.run.cells} - {*part.classifiers}:
            say(f"{part.folder}: left out, as a later run has them too: {_named(replaced)}.")
    return write_run(combined, out)


def _with_all_methods(runs: list[tuple[str, Outcome]]) -> list[tuple[str, Outcome]]:
    """Return the runs, with those that have other methods on the same classifiers made one."""
    found: list[tuple[str, Outcome]] = []
    for folder, results in runs:
        for place, (name, earlier) in enumerate(found):
            has_others = earlier.description.methods.keys() != results.description.methods.keys()
            if has_others and same_classifiers(earlier.description, results.description):
                both = _Part(name, earlier, []), _Part(folder, results, [])
                _check_alike(*both)
                _check_methods(*both)
                found[place] = f"{name} and {folder}", joined(earlier, results)
                break
        else:
            found.append((folder, results))
    return found


def _controls(parts: Sequence[_Part]) -> pd.DataFrame | None:
    tables = [part.results.controls for part in parts if part.results.controls is not None]
    if not tables:
        return None
    return pd.concat(tables).drop_duplicates(["key", "method", *ROW], ignore_index=True)


def _lost(results: Outcome, combined: Outcome) -> str | None:
    """A classifier's method or seed that `results` has scores of, and `combined` has not."""
    for axis in ("method", "seed"):
        own, kept = (
            set(each.scores[[*CLASSIFIER, axis]].drop_duplicates().itertuples(index=False))
            for each in (results, combined)
        )
        if lost := own - kept:
            dataset, model, regime, name = min(lost)
            return f"the {axis} {name} for {_named([(dataset, model, regime)])}"
    return None


def _check_replaceable(out: str | Path, combined: Outcome) -> None:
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


def _check_joinable(parts: Sequence[_Part], every: Sequence[_Part]) -> None:
    """Refuse added methods, and different methods or seeds among what is taken."""
    for part in every:
        if added := [name for name, method in part.run.methods.items() if method.added]:
            raise InputError(
                f"{part.folder}: {added[0]} was added from a file; combine runs without it,"
                " and add it to the result"
            )
    newer = {name for part in parts for name in part.run.predates}
    for part in parts:
        if unshared := (part.run.methods.keys() ^ parts[0].run.methods.keys()) - newer:
            raise _unlike(parts[0], part, f"the method {min(unshared)}")
    for earlier, later in combinations(parts, 2):
        for dataset in sorted({*earlier.names("dataset")} & {*later.names("dataset")}):
            ours, theirs = earlier.seeds(dataset), later.seeds(dataset)
            if ours and theirs and ours != theirs:
                raise _unlike(earlier, later, f"on {dataset}, the setting seeds")


def _unlike(earlier: _Part, later: _Part, what: str, remedy: str = "") -> InputError:
    start = f"{later.folder}: not the same study as {earlier.folder}"
    return InputError(f"{start}: {what} differs{remedy}")


def _check_alike(earlier: _Part, later: _Part) -> None:
    """Refuse two runs that mean different things by one name."""
    ours, theirs = earlier.run, later.run
    for name in sorted(ours.models.keys() & theirs.models.keys()):
        if ours.models[name].fingerprint != theirs.models[name].fingerprint:
            remedy = "; to keep both, give their folders different names and run again"
            raise _unlike(earlier, later, f"the model {name}", remedy)
    for name in sorted({*ours.settings, *theirs.settings} - _MAY_DIFFER - _OF_THE_REPORT):
        if ours.settings.get(name) != theirs.settings.get(name):
            raise _unlike(earlier, later, f"the setting {name}")
    if unshared := _metrics(earlier) ^ _metrics(later):
        raise _unlike(earlier, later, f"the metric {min(unshared)[0]}")
    meant = dict(_meanings(ours))
    for key, meaning in _meanings(theirs):
        if meant.get(key, meaning) != meaning:
            raise _unlike(earlier, later, key[0])


def _metrics(part: _Part) -> set[tuple[str, bool, int]]:
    metrics = part.run.metrics_in(part.results.scores)
    return {
        (own.name, own.higher_is_better, part.run.metrics.get(own.name, own.version))
        for own in metrics
        if not own.needs
    }


def _meanings(run: Run) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield what the run means by each dataset and regime: everywhere, or on one model."""
    for name, dataset in run.datasets.items():
        yield (f"the dataset {name}",), (dataset.fingerprint, dataset.mask, dataset.samples_a_word)
    for name, regime in run.regimes.items():
        yield (f"the regime {name}",), regime.kind
    for model, described in run.models.items():
        # Settings are compared as published, so that a published run combines with any other.
        for name, own in described.regimes.items():
            yield (f"the regime {name}", model), public_settings(own.settings)
        for name, settings in described.tuned.items():
            yield (f"the method {name}", model), settings


def _check_methods(earlier: _Part, later: _Part) -> None:
    for name in sorted(earlier.run.methods.keys() & later.run.methods.keys()):
        if not _is_described_alike(earlier.run, later.run, name):
            raise _unlike(earlier, later, f"the method {name}")
        unnamed = [part for part in (earlier, later) if not part.run.methods[name].original]
        if not unnamed:
            continue
        # Equal source does not show that a user's methods are equal, so scores are compared.
        ours, theirs = _attributions(earlier, name), _attributions(later, name)
        shared = ours.keys() & theirs.keys()
        if not all(np.allclose(ours[row], theirs[row], rtol=0, atol=_ROUNDING) for row in shared):
            raise _unlike(earlier, later, f"on the same rows, the method {name}")
        if not shared and later.run.methods[name].built_in:
            raise InputError(
                f"{unnamed[0].folder}: does not record which method {name} is"
                " a variant of; run the study again, which takes its results from the store"
            )


def _is_described_alike(ours: Run, theirs: Run, name: str) -> bool:
    a, b = ours.methods[name], theirs.methods[name]
    if (a.built_in, a.code) != (b.built_in, b.code) or len({a.original, b.original} - {None}) > 1:
        return False
    # A variant whose original is not known may leave settings unstated.
    is_partial = a.built_in and not (a.original and b.original)
    stated = a.settings.keys() & b.settings.keys() if is_partial else {*a.settings, *b.settings}
    if _both_follow_the_model(ours, theirs, name):
        stated -= {"baseline"}
    stated -= _tuned(ours, name) & _tuned(theirs, name)
    if any(withheld(a.settings.get(key)) != withheld(b.settings.get(key)) for key in stated):
        return False
    return a.version == b.version or all(
        model.earliest_versions.get(name) == theirs.models[key].earliest_versions.get(name)
        for key, model in ours.models.items()
        if key in theirs.models
    )


def _tuned(run: Run, method: str) -> set[str]:
    """Return the settings of a method that the suite has chosen for each of the run's models."""
    return set.intersection(*(set(model.tuned.get(method, ())) for model in run.models.values()))


def _both_follow_the_model(ours: Run, theirs: Run, name: str) -> bool:
    """Whether a method has each model's default baseline, which is the same where models are."""
    if any(
        theirs.models.get(key, own).baseline != own.baseline for key, own in ours.models.items()
    ):
        return False
    return all(
        run.methods[name].settings.get("baseline") in ("auto", model.baseline)
        for run in (ours, theirs)
        for model in run.models.values()
    )


def _attributions(part: _Part, method: str) -> dict[tuple[Any, ...], np.ndarray]:
    """Return a method's attributions, keyed by all else that they depend on."""
    cells = {(*cell.classifier, cell.seed): cell for cell in part.run.cells}
    own = part.results.scores[part.results.scores["method"] == method]
    reads_model, found = part.run.methods[method].reads_model is not False, {}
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

    controls: dict[object, ControlRecord] = {}
    for control in (own for part in every for own in part.run.controls):
        controls.setdefault((control.key or control.model_dump_json(), control.method), control)
    notes = dict.fromkeys(note for run in homes.values() for note in run.notes)
    settings = _by_place({classifier: run.settings for classifier, run in homes.items()})
    methods = dict.fromkeys(name for each in runs for name in each.methods)
    return first.changed(
        gecobench=__version__,
        settings=settings | {n: first.settings.get(n) for n in _OF_THE_REPORT & {*settings}},
        versions=_by_place({classifier: run.versions for classifier, run in homes.items()}),
        datasets=dict(sorted(datasets.items())),
        models=models,
        regimes=regimes,
        methods={name: _method(name, runs) for name in methods},
        predates=sorted({name for each in runs for name in each.predates}),
        from_rounded=sorted({name for each in runs for name in each.from_rounded}),
        controls=list(controls.values()),
        cells=taken("cells"),
        snapshots=taken("snapshots"),
        skipped=taken("skipped"),
        unreached=taken("unreached"),
        notes=list(dict.fromkeys([*notes, *_version_notes(methods, runs)])),
    )


def _version_notes(methods: Iterable[str], runs: Sequence[Run]) -> Iterator[str]:
    for name in methods:
        own = [run for run in runs if name in run.methods]
        # Where a model has two versions, they have been found to give the same scores.
        own.sort(key=lambda run: run.methods[name].version or 0)
        versions = {m.title: run.methods[name].version for run in own for m in run.models.values()}
        if len(set(versions.values())) > 1:
            where = listed(f"{number} on {model}" for model, number in versions.items())
            yield (
                f"{own[0].title('method', name)} has version {where}. That may be harmless: a "
                "version changes the scores only on the models that it corrects."
            )


def _models(parts: Sequence[_Part], order: Sequence[str]) -> dict[str, ModelRecord]:
    """Return each model with those of its regimes that are taken."""
    models: dict[str, ModelRecord] = {}
    regimes: dict[str, dict[str, RegimeOnModel]] = defaultdict(dict)
    for part in parts:
        for name in part.names("model"):
            models[name] = model = part.run.models[name]
            taken = {regime for _, own, regime in part.classifiers if own == name}
            regimes[name] |= {key: own for key, own in model.regimes.items() if key in taken}
    return {n: models[n].changed(regimes=regimes[n]) for n in order if n in models}


def _method(name: str, runs: Sequence[Run]) -> MethodRecord:
    """Return its oldest version's record, with every note, as one may hold for some models only."""
    records = [(run, run.methods[name]) for run in runs if name in run.methods]
    oldest = min((own for _, own in records), key=lambda own: own.version or 0)
    for setting in ("output", "baseline"):
        if len({own.settings.get(setting) for _, own in records} - {None}) > 1:
            value = BY_MODEL if setting in _tuned(records[0][0], name) else "auto"
            oldest = oldest.changed(settings=oldest.settings | {setting: value})
    # Runs of the same models differ at most in a note's wording.
    if len({own.note for _, own in records}) == 1 or len({(*run.models,) for run in runs}) == 1:
        return oldest
    notes = (
        f"On {listed(run.title('model', model) for model in run.models)}: {own.note}"
        for run, own in records
        if own.note
    )
    return oldest.changed(note=" ".join(dict.fromkeys(notes)))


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
