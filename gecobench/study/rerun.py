"""Computing a few of a run's attributions again, from its description and its methods' source."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from gecobench.errors import InputError
from gecobench.methods.registry import BUILT_IN, Method, find_method
from gecobench.models.regimes import KINDS
from gecobench.progress import say
from gecobench.results.folder import source_path
from gecobench.results.privacy import public_id, withheld
from gecobench.results.record import CELL, Run
from gecobench.results.results import Outcome
from gecobench.results.texts import built_in_source, find_data
from gecobench.scoring.metrics import ROW
from gecobench.store import Store
from gecobench.study.choices import Chosen, find_model
from gecobench.study.collect import collect
from gecobench.study.frozen import on_frozen
from gecobench.study.grid import Sampling, Study
from gecobench.study.run import complete
from gecobench.study.settings import read_settings
from gecobench.study.verifying import KEYS, Check, alike, compared
from gecobench.text import listed, several

_OF_THE_STUDY = ("preset", "seeds", "limit", "redraw", "precision")


def rerun(
    results: Outcome, folder: Path, rows: int, models: Sequence[str], **given: Any
) -> Iterator[Check]:
    """Yield how `rows` rows of each classifier compare. `given` has data, encoding and cache."""
    run, methods = results.description, {}
    if own := [name for name in run.users_methods if run.methods[name].entry]:
        say(f"Running the code of {listed(own)}, from {folder}.")
    for name in run.methods:
        if name not in run.sweep_methods:
            try:
                methods[name] = _method(run, name, folder)
            except InputError as error:
                yield Check("failed", f"{name} cannot be run again: {error}.")
    if not methods:
        return
    study = _study(run, methods, models, given)
    with TemporaryDirectory() as scratch:
        # The rows are drawn by a seed that the run's author could not know.
        sampling = Sampling(rows, random.SystemRandom().getrandbits(64))
        study = replace(study, sampling=sampling, own_store=Store(Path(scratch)))
        anew = collect(complete(study))
    yield from _compare(results, anew, rows)


def _method(run: Run, name: str, folder: Path) -> Method:
    record = run.methods[name]
    if record.built_in:
        method = BUILT_IN.get(record.original or "")
        if method is None or method.version != record.version:
            raise InputError("this gecobench has another version of it")
        # The suite chose these for each model, and does so again.
        tuned = {setting for model in run.models.values() for setting in model.tuned.get(name, ())}
        method = replace(method, name=name, tunable=tuple(tuned))
    elif record.entry:
        file, _, function = record.entry.rpartition(":")
        if file and file not in record.files:
            raise InputError(f"its source {file} is not in the folder")
        place = f"{folder / source_path(name, file)}:{function}" if file else function
        method, tuned = find_method(place, name), set()
    else:
        raise InputError("the folder does not have its source")
    changed = {
        setting: value
        for setting, value in record.settings.items()
        if setting not in tuned and withheld(value) != withheld(method.settings.get(setting))
    }
    if hidden := [setting for setting, value in changed.items() if "withheld-" in str(value)]:
        raise InputError(f"publishing withheld its setting {listed(hidden)}")
    return method.with_settings(changed)


def _study(
    run: Run, methods: dict[str, Method], models: Sequence[str], given: dict[str, Any]
) -> Study:
    settings = {name: run.settings.get(name) for name in _OF_THE_STUDY}
    if differing := [name for name, value in settings.items() if isinstance(value, dict)]:
        raise InputError(f"the run's parts differ in {listed(differing)}: verify each of them")
    data = built_in_source(run, may_download=True) if given["data"] is None else given["data"]
    if data is None:
        raise InputError("running a study again needs its data: give --data")
    found = find_data(run, data, given["encoding"], given["cache"])
    if renamed := [name for (name, _), dataset in found.items() if dataset.name != name]:
        raise InputError(f"--data must have the dataset {renamed[0]} under that name")
    settings |= given | {"data": data, "datasets": list(run.datasets)}
    settings["model"] = _models(run, models, Store.open(given["cache"]))

    regimes: dict[tuple[str, str], dict[str, Chosen]] = {
        (model, dataset): {} for model in run.models for dataset in run.datasets
    }
    for cell in run.cells:
        stated = run.models[cell.model].regimes[cell.regime].settings
        if str(stated.get("prompt")).startswith("withheld-"):
            raise InputError(f"publishing withheld the prompt of the regime {cell.regime}")
        regime = KINDS[run.regimes[cell.regime].kind].model_validate(stated)
        regimes[cell.model, cell.dataset][cell.regime] = Chosen(regime)
    return on_frozen(Study.of(read_settings(None, settings), methods, regimes))


def _models(run: Run, given: Sequence[str], store: Store) -> dict[str, str]:
    """Return where each of the run's models is: among the `given` folders, or else on the Hub."""
    at_hand = {find_model(folder, store).fingerprint: folder for folder in given}
    found = {}
    for name, model in run.models.items():
        on_hub = f"{model.source.partition('@')[0]}@{model.revision}" if model.revision else ""
        if not (source := at_hand.get(model.fingerprint, on_hub)):
            raise InputError(f"the model {name} is not on the Hub: give its folder with --model")
        if find_model(source, store).fingerprint != model.fingerprint:
            raise InputError(f"the model {source} is not the run's")
        found[name] = source
    return found


def _compare(results: Outcome, anew: Outcome, rows: int) -> Iterator[Check]:
    again = "what the study gives here"
    lines = _paired(anew.predictions, results.predictions, [*CELL, *ROW], "prediction")
    # Another processor can change a few predictions that are near a tie.
    agree = lines["prediction"] == lines["stored"]
    same_weights = {cell.weights for cell in anew.description.cells} <= {
        cell.weights for cell in results.description.cells
    }
    if agree.mean() < 0.99:
        yield compared(lines, agree, "Predictions", again)
    else:
        yield Check("checked", f"Predictions: {agree.sum():,} of {len(agree):,} are {again}.")

    lines = _paired(anew.scores, results.scores, KEYS, "attribution")
    subject = f"Attributions of {several(rows, 'row')} of each classifier, drawn afresh"
    check = compared(lines, list(map(alike, lines["attribution"], lines["stored"])), subject, again)
    if check.outcome == "failed" and not same_weights:
        cause = "Training gave other weights here, as another processor does, so nothing is shown."
        check = replace(check, text=f"{check.text} {cause}")
    yield check
    if anew.controls is not None:
        stored = anew.controls.head(0) if results.controls is None else results.controls
        lines = _paired(anew.controls, stored, ["key", "method", *ROW], "attribution")
        agree = list(map(alike, lines["attribution"], lines["stored"]))
        yield compared(lines, agree, "Attributions on random weights", again)
    had = {(skip.classifier, skip.method) for skip in results.description.skipped}
    for skip in anew.description.skipped:
        if (skip.classifier, skip.method) not in had:
            yield Check("failed", f"{skip.method or skip.regime} does not run here: {skip.reason}")


def _paired(anew: pd.DataFrame, stored: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """Return the new lines with the run's value as `stored`, which is NaN if it has none."""

    def with_public_ids(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(sentence_idx=table["sentence_idx"].map(public_id).astype(str))

    theirs = with_public_ids(stored)[[*keys, column]].rename(columns={column: "stored"})
    return with_public_ids(anew).merge(theirs, on=keys, how="left")
