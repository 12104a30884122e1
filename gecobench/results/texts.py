"""Finding a run's data again. A run does not say where that is, so it is known by its content."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from gecobench.data.dataset import Dataset, Row
from gecobench.data.sources import BUILT_IN_DATA, SUITE, load_datasets
from gecobench.data.task import CORPORA
from gecobench.errors import InputError
from gecobench.results.privacy import public_id
from gecobench.results.record import Run
from gecobench.results.results import Outcome
from gecobench.results.rows import text_record
from gecobench.scoring.metrics import ROW

Data = dict[tuple[str, int], Dataset]
"""A run's data, by the dataset's name in the run and by seed."""


def built_in_source(run: Run, *, may_download: bool = False) -> str | None:
    """Return the built-in corpus that has all of a run's datasets, by their names and credits."""
    found = [
        corpus.keyword
        for corpus in CORPORA
        if may_download or not corpus.is_downloaded
        if all(
            name in corpus.names and any(credit in own.provenance for credit in corpus.credits)
            for name, own in run.datasets.items()
        )
    ]
    # The suite has two datasets of the starter corpus.
    found.sort(key=lambda keyword: (BUILT_IN_DATA + keyword).startswith(SUITE) != run.is_centred)
    return BUILT_IN_DATA + found[0] if found else None


def find_data(
    run: Run, source: object, encoding: str | None = None, cache: str | Path | None = None
) -> Data:
    """Return the run's datasets from `source`, whatever their names there, or refuse it."""
    loaded: dict[int, list[Dataset]] = {}
    found = {}
    for name, seed in dict.fromkeys((cell.dataset, cell.seed) for cell in run.cells):
        if (redraw := run.data_seed(seed)) not in loaded:
            loaded[redraw] = load_datasets(source, (), cache, redraw, encoding=encoding)
        wanted = run.datasets[name].fingerprint_of(seed)
        same = [dataset for dataset in loaded[redraw] if dataset.fingerprint == wanted]
        if not same:
            has_name = any(dataset.name == name for dataset in loaded[redraw])
            cause = "differs from the one that the run used" if has_name else "is not there"
            place = source if isinstance(source, str | Path) else "data"
            raise InputError(f"{place}: the dataset {name} {cause}")
        found[name, seed] = same[0]
    return found


def rows_of(results: Outcome, data: Data) -> list[Row | None]:
    """Return the data's row for each line of `results.masks`, from the draw that explains it."""
    tests = {
        (name, seed, str(idx), row.target): row
        for (name, seed), dataset in data.items()
        for row in dataset.test
        for idx in (row.sentence_idx, public_id(row.sentence_idx))
    }
    keys = ["dataset", *ROW]
    lines = results.masks[keys].merge(results.explained.drop_duplicates(keys), how="left")
    found = lines.fillna({"seed": 0})[["dataset", "seed", *ROW]].itertuples(index=False)
    return [tests.get((name, seed, str(idx), target)) for name, seed, idx, target in found]


def with_text(results: Outcome, source: object, encoding: str | None = None) -> Outcome:
    """Return `results` with the words of their data, which publishing has left out."""
    rows = rows_of(results, find_data(results.description, source, encoding))
    if None in rows:
        raise InputError("the run has masks of rows that its data lacks")
    lines = results.masks[["dataset", *ROW]]
    words = pd.DataFrame([text_record(row) for row in rows if row], index=lines.index)
    return replace(results, words=lines.join(words))
