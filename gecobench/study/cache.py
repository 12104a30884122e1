"""What a study keeps in the store."""

import json
import os
import platform
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gecobench.data.dataset import Row
from gecobench.hashing import digest, file_sha256
from gecobench.methods.registry import Method
from gecobench.store import Entry, Store
from gecobench.study.grid import Cell, Study
from gecobench.study.keys import method_key, metrics_key

WEIGHTS = "weights.safetensors"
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

    def _shards(self) -> Iterator[pa.Table]:
        for path in self.entry.all("rows.parquet"):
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
            names = dict.fromkeys(name for record in shard for name in record)
            table = pa.table({name: [record.get(name) for record in shard] for name in names})
            self.entry.add("rows.parquet", lambda path: pq.write_table(table, path))


def row_id(row: Row) -> RowId:
    return str(row.sentence_idx), row.target


def predictions_of(study: Study, cell: Cell, fit: Fit) -> Rows:
    return Rows(study.store.entry("predictions", weights_id(cell.key, fit)))


def attributions_of(study: Study, cell: Cell, fit: Fit, method: Method) -> Rows:
    """Those of a method without a model are shared by all the dataset's classifiers."""
    explained: object = cell.dataset.fingerprint
    if method.uses_model:
        explained = weights_id(cell.key, fit), study.settings.precision
    entry = study.store.entry(
        "attributions", digest(explained, method_key(method, cell.seed, cell.pretrained))
    )
    return Rows(entry, method.built_in and method.base_name in _ROUNDED_AWAY)


def judgements_of(study: Study, cell: Cell, fit: Fit, method: Method) -> Rows:
    """The values of the metrics that read the model."""
    attributions = attributions_of(study, cell, fit, method).entry.folder.name
    key = digest(weights_id(cell.key, fit), attributions, metrics_key(study.judging))
    return Rows(study.store.entry("faithfulness", key))


def add_reads(store: Store, method: Method, files: set[str]) -> None:
    """Remember data files that a user's method reads. From now on, its key covers them."""
    if new := sorted(files - method.files.keys()):
        entry = store.entry("reads", method.fingerprint)
        entry.add("files.json", lambda path: path.write_text(json.dumps(new), encoding="utf-8"))


def with_reads(study: Study) -> Study:
    """The study with today's content of the files that its users' methods are known to read."""

    def hashed(method: Method) -> Method:
        lists = study.store.entry("reads", method.fingerprint).all("files.json")
        files = {file for path in lists for file in json.loads(path.read_bytes())}
        found = {f: file_sha256(Path(f)) if os.access(f, os.R_OK) else None for f in files}
        return replace(method, files=found)

    own = {name: hashed(method) for name, method in study.methods.items() if not method.built_in}
    return replace(study, methods=study.methods | own)
