"""Laying the suite's frozen classifiers and results under a study's store.

Their keys cover the data, the model's files and every setting, so a study finds only what it would
have computed itself.
"""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from itertools import product

from gecobench.migrations.store import adopted
from gecobench.progress import say
from gecobench.store import Entry, Store, layer_folder
from gecobench.study import entries
from gecobench.study.cells import Cell
from gecobench.study.crews import Crew
from gecobench.study.grid import Study
from gecobench.study.plan import Compare
from gecobench.study.presets import PRESETS
from gecobench.study.processes import dismiss_idle
from gecobench.text import listed

MANIFEST = "frozen.json"

_AFRESH = "so classifiers and results are computed afresh, and are not the leaderboard's"


def on_frozen(study: Study) -> Study:
    """Return the study on each layer of its preset that its model gives here too."""
    if not (layers := PRESETS[study.settings.preset].layers):
        return study
    manifests = {own: json.loads((layer_folder(own) / MANIFEST).read_bytes()) for own in layers}
    by_model = {manifest["model"]: layer for layer, manifest in manifests.items()}
    for model in study.models.values():
        if layer := by_model.get(model.fingerprint):
            study = _on_layer(study, layer, model.name, manifests[layer]["cannot_run"])
        else:
            study = _noting(study, f"The hash of {model.name} is not that of a model of the suite")
    return study


def find_classifier(store: Store, key: str, weights: str | None) -> Entry | None:
    """Return the entry with a run's own weights, whether they were fitted here or are frozen."""
    layers = [layer_folder(layer) for preset in PRESETS.values() for layer in preset.layers]
    fitted = adopted(store.at("classifiers", key))
    frozen = (own for layer in layers for own in layer.glob("classifiers/*"))
    for entry in (fitted, *(replace(fitted, under=(own,)) for own in frozen)):
        if (fit := entries.read_fit(entry)) and fit.id == weights:
            return entry
    return None


def _on_layer(study: Study, layer: str, model: str, cannot_run: Mapping[str, str]) -> Study:
    def is_frozen(cell: Cell) -> bool:
        return (layer_folder(layer) / "classifiers" / cell.key).is_dir()

    layered = replace(study, store=replace(study.store, layers=(*study.store.layers, layer)))
    cells = {
        index: cell
        for index, cell in enumerate(study.cells)
        if cell.pretrained.name == model and not cell.is_control
    }
    for cell in filter(is_frozen, cells.values()):
        entry = entries.classifier_entry(layered.store, cell)
        if not (entries.read_fit(entry) and entry.get(entries.WEIGHTS)):
            return _noting(study, f"The frozen classifier ({cell.place}) is damaged")
    # One of each kind shows whether the libraries here compute the same.
    kinds = {cell.kind: index for index, cell in reversed(cells.items()) if is_frozen(cell)}
    if difference := _difference(layered, list(kinds.values())):
        return _noting(study, difference)
    for cell, method in product(filter(is_frozen, cells.values()), study.methods.values()):
        if method.built_in and method.base_name in cannot_run:
            layered.skips[cell.skip(method)] = cannot_run[method.base_name]
    if others := {f"({cell.place})": None for cell in cells.values() if not is_frozen(cell)}:
        return _noting(layered, f"The suite has no frozen classifier like {listed(others)}")
    return layered


def _difference(study: Study, frozen: list[int]) -> str | None:
    """Say how a frozen classifier differs here from its stored predictions, if one does.

    Loading them takes seconds, so it is remembered that these libraries and this device passed.
    """
    keys = [study.cells[index].key for index in frozen]
    entry = study.store.entry("compared", keys, entries.versions_here(), study.settings.device)
    if not frozen or entry.get_json("same.json"):
        return None
    model = study.cells[frozen[0]].pretrained.name
    say(f"Comparing the probabilities of the frozen {model} classifiers with the stored ones.")
    with closing(Crew(study)) as crew:
        difference = crew.ask(Compare(frozen))
    dismiss_idle()  # Frozen results leave the clean process nothing else to do.
    if difference is None:
        entry.put_json("same.json", True)
    return difference


def _noting(study: Study, cause: str) -> Study:
    say(note := f"{cause}, {_AFRESH}.")
    return replace(study, notes=(*study.notes, note))
