"""What a study keeps in the store, and under which keys.

A key follows behaviour: the content of the data and the model, every setting, and an explicit
version for each piece of our own code. Moving or renaming code changes none.
"""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gecobench.data.dataset import Row
from gecobench.hashing import digest
from gecobench.methods.registry import SAMPLES_A_WORD, Method
from gecobench.migrations.store import adopted
from gecobench.store import Entry, Store
from gecobench.study.cells import Cell, key_at
from gecobench.study.grid import Study

WEIGHTS = "weights.safetensors"
ROWS = "rows.parquet"
CHECKPOINT = "checkpoint.safetensors"

RowId = tuple[str, int]
Record = dict[str, Any]

_LIBRARIES = "gecobench torch transformers captum lime shap numpy scipy scikit-learn pandas"


@cache
def versions_here() -> str:
    """The versions that compute in this process, as JSON. Each result is stored with them."""
    libraries = {name: version(name) for name in _LIBRARIES.split()}
    return json.dumps({"python": platform.python_version()} | libraries)


@dataclass(frozen=True)
class Fit:
    """How fitting a classifier ended."""

    key: str
    """The key under which it was fitted."""
    weights: str = ""
    """The checksum of the weights that fitting changed."""
    history: list[Record] = field(default_factory=list)
    best_epoch: int | None = None
    versions: str | None = None
    snapshots: dict[str, str] = field(default_factory=dict)
    """By step, the checksum of the weights then. Early stopping leaves later steps out."""

    @property
    def id(self) -> str:
        """The id of its weights. Training on other hardware gives others, with other results."""
        return digest(self.key, self.weights)

    def at(self, step: int | None) -> "Fit | None":
        """The same for a snapshot, if training came that far."""
        if step is None:
            return self
        weights = self.snapshots.get(str(step))
        return Fit(key_at(self.key, step), weights, versions=self.versions) if weights else None

    @property
    def validation_accuracy(self) -> float | None:
        return self.history[self.best_epoch - 1]["validation_accuracy"] if self.best_epoch else None


def weights_name(step: int | None) -> str:
    return WEIGHTS if step is None else f"step-{step}.safetensors"


def classifier_entry(store: Store, cell: Cell) -> Entry:
    return adopted(store.entry("classifiers", cell.inputs), cell.pretrained, cell.dataset.test)


def read_fit(entry: Entry) -> Fit | None:
    stored = entry.get_json("fit.json")
    return Fit(**stored) if stored else None


def fit_of(study: Study, cell: Cell) -> Fit | None:
    """Return None for a snapshot that training stopped before, and an empty fit before fitting."""
    stored = None if cell.is_control else read_fit(classifier_entry(study.store, cell))
    return stored.at(cell.step) if stored else Fit(cell.key)


def write_fit(entry: Entry, fit: Fit) -> None:
    entry.put_json("fit.json", asdict(fit))


@dataclass(frozen=True)
class Rows:
    """A record for each row, in shards that any number of processes may add."""

    entry: Entry

    def read(self) -> dict[RowId, Record]:
        records = (record for shard in self._shards() for record in shard.to_pylist())
        return {(record.pop("sentence_idx"), record.pop("target")): record for record in records}

    def ids(self) -> set[RowId]:
        found: set[RowId] = set()
        for shard in self._shards():
            columns = shard.select(["sentence_idx", "target"]).to_pydict()
            found.update(zip(columns["sentence_idx"], columns["target"], strict=True))
        return found

    @property
    def notes(self) -> list[str]:
        """What a reader of these rows should know."""
        return self.entry.get_json("notes.json") or []

    def note(self, notes: list[str]) -> None:
        if notes:
            self.entry.put_json("notes.json", notes)

    @property
    def unreached(self) -> list[str] | None:
        """The steps of the model that the method's rule misses, if that has been checked."""
        return self.entry.get_json("unreached.json")

    def note_unreached(self, steps: list[str] | None) -> None:
        if steps is not None:
            self.entry.put_json("unreached.json", steps)

    def copy_remarks_to(self, entry: Entry) -> None:
        Rows(entry).note(self.notes)
        Rows(entry).note_unreached(self.unreached)

    def _shards(self) -> Iterator[pa.Table]:
        return (pq.ParquetFile(path).read() for path in self.entry.all(ROWS))

    def add(self, records: Iterable[tuple[Row, Mapping[str, Any]]]) -> None:
        shard = [
            {"sentence_idx": str(row.sentence_idx), "target": row.target, **record}
            | {"versions": versions_here()}
            for row, record in records
        ]
        if shard:
            self.entry.add(ROWS, partial(pq.write_table, _table(shard)))

    def copy_to(self, entry: Entry) -> None:
        """Replace the entry's rows by these, in one file, so that no reader finds a mixture."""
        if records := [record for shard in self._shards() for record in shard.to_pylist()]:
            entry.put(ROWS, partial(pq.write_table, _table(records)))
            self.copy_remarks_to(entry)


def _table(records: list[Record]) -> pa.Table:
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({name: [record.get(name) for record in records] for name in names})


def row_id(row: Row) -> RowId:
    return str(row.sentence_idx), row.target


def predictions_of(study: Study, cell: Cell, fit: Fit) -> Rows:
    return _rows(study.store_for(cell), "predictions", {"weights": fit.id}, cell)


def attributions_of(study: Study, cell: Cell, fit: Fit, method: Method) -> Rows:
    inputs = _attribution_inputs(study, cell, fit, method)
    return _rows(study.store_for(cell, method), "attributions", inputs, cell)


def judgements_of(study: Study, cell: Cell, fit: Fit, method: Method) -> Rows:
    """Return the values of the metrics that read the model."""
    inputs = {
        "weights": fit.id,
        "attributions": _attribution_inputs(study, cell, fit, method),
        "metrics": [(metric.name, metric.version) for metric in study.judging],
    }
    store = study.store_for(cell, None if method.built_in else method)
    return _rows(store, "faithfulness", inputs, cell)


def method_inputs(method: Method, seed: int) -> dict[str, Any]:
    """Return all that a method's scores depend on, apart from the classifier and the data."""
    if method.built_in:
        identity = {"method": method.base_name, "version": method.version}
    else:  # Two functions of one source can have different closures, so the name counts.
        identity = {"method": method.name, "source": method.code}
    settings = {**method.settings, **({"samples_a_word": SAMPLES_A_WORD} if method.grows else {})}
    return identity | {"settings": settings, "seed": seed if method.seeded else None}


def _attribution_inputs(study: Study, cell: Cell, fit: Fit, method: Method) -> dict[str, Any]:
    method = cell.settled(method)
    if method.uses_model:
        explained = {"weights": fit.id, "precision": study.settings.precision}
        if cell.is_centred and not (method.built_in and method.settings.get("output") != "logit"):
            explained["logits"] = "centred"  # The other outputs are the same either way.
    else:  # All of a dataset's classifiers then share the scores.
        explained = {"dataset": cell.dataset.fingerprint}
    return explained | method_inputs(method, cell.seed)


def _rows(store: Store, kind: str, inputs: Mapping[str, Any], cell: Cell) -> Rows:
    return Rows(adopted(store.entry(kind, inputs), cell.pretrained))
