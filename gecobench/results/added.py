"""Attributions made elsewhere and kept in a run folder, under `added/`.

They cannot be computed again, so no run removes them. Each remembers the data and the weights that
it explains, and joins a run's tables only while those are the run's own.
"""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gecobench.errors import InputError, unknown_name
from gecobench.files import replacing
from gecobench.hashing import digest
from gecobench.results.grid import CELL, MODEL_FREE, Run, title
from gecobench.results.results import Results
from gecobench.scoring.metrics import ROW, add_metrics

_FORMAT_VERSION = 1
_NOTE = "Computed outside gecobench and added from a file."


@dataclass(frozen=True)
class Origin:
    """What a file of attributions explains."""

    method: str
    dataset: str
    model: str
    regime: str
    seed: int
    fingerprint: str
    weights: str | None


def find_origin(
    run: Run,
    method: str,
    fingerprint: str,
    *,
    model: str | None,
    regime: str | None,
    seed: int | None,
) -> Origin:
    """The run's one trained model that fits. A part may be left out if there is no choice."""
    own = [name for name, entry in run["methods"].items() if not entry.get("added")]
    taken = {text.lower() for name in own for text in (name, title(run, "method", name))}
    if method.lower() in taken | set(MODEL_FREE):
        raise InputError(f"the name {method!r} belongs to another method; give --name")
    cells = [c for c in run["cells"] if run["datasets"][c["dataset"]]["fingerprint"] == fingerprint]
    if not cells:
        raise InputError(f"the data is none of the run's datasets: {', '.join(run['datasets'])}")
    for axis, wanted in (("model", model), ("regime", regime), ("seed", seed)):
        cells = _narrowed(run, cells, axis, wanted)
    keys = {key: cells[0][key] for key in CELL}
    return Origin(method, fingerprint=fingerprint, weights=cells[0].get("weights"), **keys)


def keep(folder: Path, origin: Origin, attributions: pd.DataFrame) -> None:
    """Store `attributions`, in place of earlier ones of the same origin."""
    table = pa.Table.from_pandas(attributions, preserve_index=False)
    described = {"format_version": _FORMAT_VERSION, "origin": asdict(origin)}
    table = table.replace_schema_metadata({"gecobench": json.dumps(described)})
    with replacing(folder / "added" / f"{digest(asdict(origin))}.parquet") as scratch:
        pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)


def with_added(results: Results, folder: Path) -> Results:
    """`results` with the folder's added attributions, on the rows that the run explains."""
    paths = sorted(folder.glob("added/*.parquet"))
    if not paths:
        return results
    kept, notes = _read_all(paths)
    own = _without(results, {origin.method for origin, _ in kept})
    methods, tables = dict(own.run["methods"]), [own.scores]
    for origin, attributions in sorted(kept, key=lambda pair: pair[0].method):
        where = f"{origin.method} on {origin.dataset}, {origin.regime}, seed {origin.seed}"
        if obstacle := _obstacle(own.run, origin):
            notes.append(f"The added method {where} is kept but not shown: {obstacle}.")
            continue
        scores, wanted = _scored(own, origin, attributions)
        if (covered := scores["ma"].count()) < wanted:
            notes.append(f"The added method {where} covers {covered} of {wanted} rows.")
        tables.append(scores)
        name = origin.method
        methods[name] = {"title": name, "family": name, "added": True, "note": _NOTE}
    run = own.run | {"methods": methods, "added_notes": notes}
    return replace(own, run=run, scores=pd.concat(tables, ignore_index=True))


def explained_rows(results: Results, origin: Origin) -> pd.DataFrame:
    """The rows that the run explains with that model, with `prediction` and `has_mask`."""
    predictions, keys = results.predictions, ["dataset", *ROW]
    cell = predictions[(predictions[CELL] == [getattr(origin, key) for key in CELL]).all(axis=1)]
    rows = results.masks[keys].assign(has_mask=results.masks["mask"].map(np.any))
    return cell[[*CELL, *ROW, "prediction"]].merge(rows, on=keys)


def _narrowed(run: Run, cells: list[dict], axis: str, wanted: object) -> list[dict]:
    choices = list(dict.fromkeys(str(cell[axis]) for cell in cells))
    if wanted is None and len(choices) > 1:
        raise InputError(f"say with --{axis} which one the file explains: {', '.join(choices)}")
    if wanted is None:
        return cells
    for choice in choices:
        spellings = [choice, title(run, axis, choice)] if axis == "regime" else [choice]
        if str(wanted).lower() in map(str.lower, spellings):
            return [cell for cell in cells if str(cell[axis]) == choice]
    raise unknown_name(axis, str(wanted), choices)


def _read_all(paths: list[Path]) -> tuple[list[tuple[Origin, pd.DataFrame]], list[str]]:
    kept, notes = [], []
    for path in paths:
        try:
            table = pq.ParquetFile(path, page_checksum_verification=True).read()
            described = json.loads(table.schema.metadata[b"gecobench"])
            if described["format_version"] > _FORMAT_VERSION:
                notes.append(f"added/{path.name} needs a newer gecobench and is not shown.")
                continue
            kept.append((Origin(**described["origin"]), table.to_pandas()))
        except (OSError, ValueError, KeyError, TypeError):
            notes.append(f"added/{path.name} is damaged and not shown: add its attributions again.")
    return kept, notes


def _without(results: Results, names: set[str]) -> Results:
    """`results` without the rows that an earlier `with_added` gave to these methods."""
    methods = results.run["methods"]
    own = {name: m for name, m in methods.items() if not (m.get("added") and name in names)}
    scores = results.scores[results.scores["method"].isin(list(own))]
    return replace(results, run=results.run | {"methods": own}, scores=scores)


def _obstacle(run: Run, origin: Origin) -> str | None:
    cells = [c for c in run["cells"] if all(c[key] == getattr(origin, key) for key in CELL)]
    if origin.method in run["methods"]:
        return "the run has a method of the same name"
    if not cells:
        return "that classifier is not part of this run"
    if run["datasets"][origin.dataset]["fingerprint"] != origin.fingerprint:
        return "the data has changed since"
    if cells[0].get("weights") != origin.weights:
        return "it explains other weights than this run's"
    return None


def _scored(
    results: Results, origin: Origin, attributions: pd.DataFrame
) -> tuple[pd.DataFrame, int]:
    """The rows for the table of scores, and how many of the run's rows can be scored."""
    explained = explained_rows(results, origin)
    ids = attributions["sentence_idx"].astype(explained["sentence_idx"].dtype)
    rows = explained.merge(attributions.assign(sentence_idx=ids), on=ROW)
    costs = {cost: rows.get(cost, np.nan) for cost in ("seconds", "passes")}
    scores = add_metrics(rows.assign(method=origin.method, **costs), results.masks)
    return scores.drop(columns="has_mask"), int(explained["has_mask"].sum())
