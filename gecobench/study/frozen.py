"""The suite's frozen classifiers and their results, which come with the package.

They are a read-only layer under the store, in the store's own layout. Their keys cover the data,
the model's files and every setting, so a study finds only what it would have computed itself.
"""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from math import nan
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gecobench.hashing import digest
from gecobench.progress import say
from gecobench.results.wording import listed
from gecobench.store import Entry, Store
from gecobench.study import cache
from gecobench.study.grid import Cell, Study
from gecobench.study.presets import PRESETS
from gecobench.suite import datasets as suite

FORMAT_VERSION = 1
MANIFEST = "frozen.json"

Compare = Callable[[Study, list[int]], str | None]
"""Says how the first of these cells that computes other probabilities than the stored differs."""

_AFRESH = "so classifiers and results are computed afresh, and are not the leaderboard's"


def on_frozen(study: Study, compare: Compare) -> Study:
    """The study on its preset's frozen results, if this model and these libraries give them too."""
    if (layer := PRESETS[study.settings.preset].frozen) is None:
        return study
    layered = replace(study, store=replace(study.store, under=layer))
    model = json.loads((layered.store.layer / MANIFEST).read_bytes())["model"]
    if model not in (each.fingerprint for each in study.models.values()):
        return _noting(study, f"The model's hash is not that of the suite's model, {_AFRESH}.")
    cells = {i: cell for i, cell in enumerate(layered.cells) if not cell.is_control}
    frozen = [i for i, cell in cells.items() if _is_frozen(layered, cell)]
    if difference := _difference(layered, frozen, compare):
        return _noting(study, f"{difference}, {_AFRESH}.")
    if others := {cell.place: None for i, cell in cells.items() if i not in frozen}:
        names = listed(f"({place})" for place in others)
        return _noting(layered, f"The suite has no frozen classifier like {names}, {_AFRESH}.")
    return layered


def find_classifier(store: Store, key: str, weights: str | None) -> Entry | None:
    """Return the entry with a run's own weights, whether they were fitted here or are frozen."""
    for layer in (None, *(preset.frozen for preset in PRESETS.values() if preset.frozen)):
        entry = cache.classifier_entry(replace(store, under=layer), key)
        if (fit := cache.read_fit(entry)) and cache.weights_id(key, fit) == weights:
            return entry
    return None


def _is_frozen(study: Study, cell: Cell) -> bool:
    layer = Store(study.store.layer)
    return cache.classifier_entry(layer, cell.key).folder.is_dir()


def _difference(study: Study, frozen: list[int], compare: Compare) -> str | None:
    """Agreement is remembered for these libraries and this device, as loading takes seconds."""
    keys = [study.cells[index].key for index in frozen]
    entry = study.store.entry("agreed", digest(keys, cache.versions_here(), study.settings.device))
    if not frozen or entry.get_json("agreed.json"):
        return None
    say("Comparing the frozen classifiers' probabilities with the stored ones.")
    if (difference := compare(study, frozen)) is None:
        entry.put_json("agreed.json", True)
    return difference


def _noting(study: Study, note: str) -> Study:
    say(note)
    return replace(study, notes=(*study.notes, note))


def freeze(study: Study, folder: Path) -> None:
    """Make a new layer of a finished study's classifiers, predictions and attributions."""
    packed = replace(study, store=Store(folder))
    for cell in study.cells:
        source, target = (cache.classifier_entry(s.store, cell.key) for s in (study, packed))
        fit, weights = cache.read_fit(source), source.get(cache.WEIGHTS)
        assert fit and weights, "the study is finished"  # noqa: PT018
        target.put(cache.WEIGHTS, lambda path, own=weights: shutil.copyfile(own, path))  # type: ignore[misc]
        cache.write_fit(target, replace(fit, history=[e | {"seconds": None} for e in fit.history]))
        _pack(*(cache.predictions_of(s, cell, fit) for s in (study, packed)))
        for method in study.methods.values():
            _pack(*(cache.attributions_of(s, cell, fit, method) for s in (study, packed)))
    (model,) = study.models.values()
    about = {"format_version": FORMAT_VERSION, "suite": suite.VERSION, "model": model.fingerprint}
    (folder / MANIFEST).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")


def _pack(source: cache.Rows, target: cache.Rows) -> None:
    """One small shard. Times are left out, as another machine's say nothing about this one."""
    records = [
        {"sentence_idx": idx, "target": own_target, **record}
        | ({"seconds": nan} if "seconds" in record else {})
        for (idx, own_target), record in sorted(source.read().items())
    ]
    names = dict.fromkeys(name for record in records for name in record)
    table = pa.table({name: [record.get(name) for record in records] for name in names})
    for name in {"attribution", "signed_attribution"} & set(names):
        if pa.types.is_list(table[name].type):
            single = table[name].cast(pa.list_(pa.float32()))
            table = table.set_column(table.column_names.index(name), name, single)
    small = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    target.entry.put("rows.parquet", lambda path: pq.write_table(table, path, **small))
    source.copy_remarks_to(target.entry)
