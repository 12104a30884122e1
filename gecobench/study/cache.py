"""What a study keeps in the store."""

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
from gecobench.methods.registry import Method
from gecobench.store import Entry, Store
from gecobench.study.grid import Cell, Study
from gecobench.study.keys import method_key, metrics_key

WEIGHTS = "weights.safetensors"
ROWS = "rows.parquet"
CHECKPOINT = "checkpoint.safetensors"

RowId = tuple[str, int]
Record = dict[str, Any]

_LEAST_PRECISE_TOTAL = 1e-9
_ROUNDED_AWAY = (
    "lime",
    "kernel-shap",
    "occlusion",
    "shap-kernel",
    "shap-partition",
    "sequential-ig",
)
_LIBRARIES = "gecobench torch transformers captum lime shap numpy scipy scikit-learn pandas"


@cache
def versions_here() -> str:
    """The versions that compute in this process, as JSON. Each result is stored with them."""
    libraries = {name: version(name) for name in _LIBRARIES.split()}
    return json.dumps({"python": platform.python_version()} | libraries)


@dataclass(frozen=True)
class Fit:
    """How fitting a classifier ended."""

    weights: str = ""
    """The checksum of the weights that fitting changed."""
    history: list[Record] = field(default_factory=list)
    best_epoch: int | None = None
    versions: str | None = None
    snapshots: dict[str, str] = field(default_factory=dict)
    """By step, the checksum of the weights then. Early stopping leaves later steps out."""

    def at(self, step: int | None) -> "Fit | None":
        """The same for a snapshot, if training came that far."""
        if step is None:
            return self
        weights = self.snapshots.get(str(step))
        return Fit(weights, versions=self.versions) if weights else None

    @property
    def validation_accuracy(self) -> float | None:
        return self.history[self.best_epoch - 1]["validation_accuracy"] if self.best_epoch else None


def weights_name(step: int | None) -> str:
    return WEIGHTS if step is None else f"step-{step}.safetensors"


def classifier_entry(store: Store, key: str) -> Entry:
    return store.entry("classifiers", key)


def read_fit(entry: Entry) -> Fit | None:
    stored = entry.get_json("fit.json")
    # Older stores hold skips here too, whose causes may have passed.
    return Fit(**stored) if stored and not stored.pop("unsupported", None) else None


def fit_of(study: Study, cell: Cell) -> Fit | None:
    """Return None for a snapshot that training stopped before, and an empty fit before fitting."""
    stored = read_fit(classifier_entry(study.store, cell.training_key))
    return stored.at(cell.step) if stored else Fit()


def write_fit(entry: Entry, fit: Fit) -> None:
    entry.put_json("fit.json", asdict(fit))


def weights_id(cell_key: str, fit: Fit) -> str:
    """Training on other hardware gives other weights, whose results must not be mixed in."""
    return digest(cell_key, fit.weights)


@dataclass(frozen=True)
class Rows:
    """A record for each row, in shards that any number of processes may add."""

    entry: Entry
    once_lost_digits: bool = False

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
        for path in self.entry.all(ROWS):
            shard = pq.ParquetFile(path).read()
            if self.once_lost_digits and "versions" not in shard.column_names:
                # Rows from before versions were stored lost their digits where p rounded to 1.
                totals = map(sum, shard["attribution"].to_pylist())
                shard = shard.filter([total >= _LEAST_PRECISE_TOTAL for total in totals])
            yield shard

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
    return Rows(study.store_for(cell).entry("predictions", weights_id(cell.key, fit)))


def attributions_of(study: Study, cell: Cell, fit: Fit, method: Method) -> Rows:
    """Those of a method without a model are shared by all the dataset's classifiers."""
    explained: object = cell.dataset.fingerprint
    if method.uses_model:
        explained = weights_id(cell.key, fit), study.settings.precision
    entry = study.store_for(cell, method).entry(
        "attributions", digest(explained, method_key(method, cell.seed, cell.pretrained))
    )
    return Rows(entry, method.built_in and method.base_name in _ROUNDED_AWAY)


def judgements_of(study: Study, cell: Cell, fit: Fit, method: Method) -> Rows:
    """The values of the metrics that read the model."""
    attributions = attributions_of(study, cell, fit, method).entry.folder.name
    key = digest(weights_id(cell.key, fit), attributions, metrics_key(study.judging))
    store = study.store_for(cell, None if method.built_in else method)
    return Rows(store.entry("faithfulness", key))
