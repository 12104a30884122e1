"""Scoring a file of attributions that were made elsewhere, and adding it to a run."""

from dataclasses import replace
from pathlib import Path

from gecobench.data.dataset import Dataset
from gecobench.data.sources import load_datasets
from gecobench.errors import InputError
from gecobench.report.numbers import several
from gecobench.report.scorecard import Scorecard, scorecard
from gecobench.report.write import write_report
from gecobench.results import added
from gecobench.results.external import Attributions, keys_of, read_attributions
from gecobench.results.folder import check_writable, locked, read_description, read_run, write_run
from gecobench.results.grid import other_task_labels
from gecobench.results.results import Results
from gecobench.results.rows import check_choice_of_rows


def score(
    attributions: str | Path,
    *,
    data: object,
    dataset: str | None = None,
    rows: str | None = None,
    partial: bool = False,
    add_to: str | Path | None = None,
    name: str | None = None,
    model: str | None = None,
    regime: str | None = None,
    seed: int | None = None,
) -> Scorecard:
    """Check a file of attributions against a dataset's test split, and score it.

    Every row with a mask must be there, unless `partial`. With `add_to`, the file joins that run
    folder as the method `name`, explaining the run's `model`, `regime` and `seed`; it then needs
    only the rows that the run explains, and the run's predictions apply.
    """
    check_choice_of_rows(rows or "correct")
    if add_to is None and (name, model, regime, seed) != (None,) * 4:
        raise InputError("--name, --model, --regime and --seed apply only with --add-to")
    given = read_attributions(attributions, _one_dataset(data, dataset))
    if add_to is None:
        return scorecard(given, given.table, given.scorable, rows=rows, partial=partial)

    folder, method = Path(add_to), (name or "").strip() or Path(attributions).stem
    read_description(folder)
    check_writable(folder)
    with locked(folder):
        results = read_run(folder)
        origin = added.find_origin(
            results.run, method, given.dataset.fingerprint, model=model, regime=regime, seed=seed
        )
        card = _in_run(given, results, origin, rows=rows, partial=partial)
        added.keep(folder, origin, given.table.drop(columns="prediction", errors="ignore"))
        results = write_run(results, folder)
        write_report(results, folder)
    return replace(card, results=results)


def _one_dataset(data: object, name: str | None) -> Dataset:
    found = load_datasets(data, [name] if name else [])
    if len(found) > 1:
        choices = ", ".join(dataset.name for dataset in found)
        raise InputError(f"{data}: holds several datasets; choose one with --dataset: {choices}")
    return found[0]


def _in_run(
    given: Attributions, results: Results, origin: added.Origin, *, rows: str | None, partial: bool
) -> Scorecard:
    """The file's scores on the run's rows, with the run's predictions."""
    if (origin.dataset, origin.model, origin.regime) in other_task_labels(results.run):
        raise InputError(f"{origin.model} was trained on another task, so it has no Mass Accuracy")
    explained = added.explained_rows(results, origin)
    predicted = dict(zip(keys_of(explained), explained["prediction"], strict=True))
    table = given.table.assign(ours=[predicted.get(key, -1) for key in keys_of(given.table)])
    table = table[table["ours"] >= 0]
    card = scorecard(
        given,
        table.drop(columns="ours").assign(prediction=table["ours"]),
        keys_of(explained[explained["has_mask"]]),
        rows=rows or results.run["settings"].get("rows"),
        partial=partial,
    )
    notes = []
    if unused := len(given.table) - len(table):
        notes.append(f"Kept for later, as the run does not explain them: {several(unused, 'row')}.")
    if differing := int((table.get("prediction", table["ours"]) != table["ours"]).sum()):
        notes.append(
            f"The file's prediction differs from the run's in {several(differing, 'row')}, so it "
            "may explain another model. The run's predictions are used."
        )
    return replace(card, notes=[*card.notes, *notes])
