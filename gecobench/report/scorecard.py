"""Scoring a file of attributions that were made elsewhere, alone or as a method of a run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, isnan
from pathlib import Path
from typing import Any

import pandas as pd

from gecobench.data.dataset import Dataset
from gecobench.data.records import Record
from gecobench.data.sources import load_datasets
from gecobench.data.task import mask_kind
from gecobench.errors import InputError
from gecobench.output import locked
from gecobench.report.findings import verdict
from gecobench.report.terminal import bullet
from gecobench.report.wording import counted_rows
from gecobench.report.write import write_files
from gecobench.results import external
from gecobench.results.external import Attributions, Key, Placement
from gecobench.results.folder import check_writable, load_results, read_description, write_run
from gecobench.results.record import CELL, Run
from gecobench.results.results import Outcome
from gecobench.results.rows import mask_record
from gecobench.results.summary import choice_of_rows, mark_rows, masked_share, summarise_scores
from gecobench.results.texts import built_in_source
from gecobench.scoring.metrics import (
    MASS_ACCURACY,
    METRICS,
    ROW,
    MaskKind,
    add_metrics,
    has_mask,
    model_free_metrics,
)
from gecobench.text import fixed, several, with_interval

_OF_RUNS_ONLY = ["n_explained", "n_underdetermined", "seeds"]
_MOST_DIFFERING = 0.05
"""The share of a run's predictions that another precision or device may change."""
_NOTES = {
    "n_missing": "Missing from the file: {}.",
    "n_misclassified": "Misclassified: {}.",
    "n_empty_mask": "Not scored, as the mask is empty: {}.",
    "n_left_out": "Not scored, as the dataset leaves the group out: {}.",
    "n_all_zero": "All zero, and scored 0: {}.",
}


@dataclass(frozen=True, eq=False)
class Scorecard:
    """One file's scores. docs/reference/results.md describes the fields."""

    values: dict[str, Any]
    """The counts of rows, each metric's summary and the notes. Each is an attribute."""
    scores: pd.DataFrame
    """Each row's metrics."""
    results: Outcome | None
    """The run that the file was added to."""

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["values"][name]
        except KeyError:
            raise AttributeError(name) from None

    def to_json(self) -> dict[str, Any]:
        return {"format_version": 1} | {
            name: None if isinstance(value, float) and isnan(value) else value
            for name, value in self.values.items()
        }

    def __repr__(self) -> str:
        values, figures = self.values, {}
        if "classifiers" in values and self.results:
            size = f"{several(self.n, 'row')} of {len(self.classifiers)} classifiers"
            return "\n".join([f"Added {size}.", *map(bullet, verdict(self.results))])
        for metric in (own for own in METRICS.values() if own.mean in values):
            figures[f"{metric.title}, mean"] = with_interval(*(values[c] for c in metric.estimate))
            figures[f"{metric.title}, median"] = fixed(values[metric.median])
            if metric == MASS_ACCURACY:
                figures["a random method's mean"] = fixed(self.masked_share)
        size = f"{several(self.n, 'row')} in {several(self.groups, 'group')}"
        heading = f"{self.dataset}, {counted_rows(self.rows)}: {size}"
        lines = [f"  {name:<25} {value}" for name, value in figures.items()]
        return "\n".join([heading, *lines, *map(bullet, self.notes)])


def score(
    attributions: str | Path,
    *,
    data: object = None,
    dataset: str | None = None,
    encoding: str | None = None,
    rows: str | None = None,
    partial: bool = False,
    add_to: str | Path | None = None,
    name: str | None = None,
    model: str | None = None,
    regime: str | None = None,
    seed: int | None = None,
) -> Scorecard:
    """Check a file of attributions against a dataset's test split, and score it.

    Args:
        attributions: A file with sentence_idx, target and attribution in each row.
        data, dataset: The data, and which of its datasets. A run knows its built-in data.
        encoding: That of the file and of `data`, if they are not Unicode.
        rows: Which count: "correct", if the file has predictions, or "all".
        partial: Whether rows that have a mask may be missing.
        add_to: A run folder for the file to join. The run's rows and predictions then apply.
        name: The method's name there. By default, the file's.
        model, regime, seed: The classifier that it explains, where the run has a choice. A file
            for several has columns of these names and `dataset`, as the exported rows do.
    """
    rows = choice_of_rows(rows) if rows else None
    if add_to is None and (name, model, regime, seed) != (None,) * 4:
        raise InputError("--name, --model, --regime and --seed apply only with --add-to")
    records = external.read_file(attributions, encoding)
    if add_to is None:
        if data is None:
            raise InputError("give the data that the file explains, with --data")
        given = external.read_attributions(
            attributions, records, _one_dataset(data, dataset, encoding)
        )
        wanted = [
            (str(row.sentence_idx), row.target) for row in given.dataset.test if any(row.mask)
        ]
        return _scorecard(given, wanted, rows, partial, mask_kind(given.dataset))

    folder, method = Path(add_to), (name or "").strip() or Path(attributions).stem
    read_description(folder)
    check_writable(folder)
    with locked(folder):
        results = load_results(folder)
        run, cards, kept = results.description, {}, {}
        options = dict(zip(CELL, (dataset, model, regime, seed), strict=True))
        for placed, own, rows_of_file in _placed(run, method, records, data, encoding, options):
            given = external.read_attributions(attributions, rows_of_file, own)
            cards[placed] = _in_run(given, results, placed, rows or run.rows, partial)
            kept[placed] = given.table.drop(columns="prediction", errors="ignore")
        for placed, table in kept.items():
            external.keep(folder, placed, table)
        results = write_run(results, folder)
        write_files(results, folder)
    return replace(_together(cards), results=results)


def _one_dataset(data: object, name: str | None, encoding: str | None) -> Dataset:
    found = load_datasets(data, [name] if name else [], encoding=encoding)
    if len(found) > 1:
        choices = ", ".join(dataset.name for dataset in found)
        raise InputError(f"{data}: holds several datasets; choose one with --dataset: {choices}")
    return found[0]


def _placed(
    run: Run,
    method: str,
    records: list[Record],
    data: object,
    encoding: str | None,
    options: dict[str, Any],
) -> Iterator[tuple[Placement, Dataset, list[Record]]]:
    """Yield each classifier that the file explains, with its data and its records."""
    if (source := built_in_source(run, may_download=True) if data is None else data) is None:
        raise InputError("give the run's data with --data, as it is not built in")
    name = options.pop("dataset")
    draws = {run.data_seed(cell.seed) for cell in run.cells}
    by_content = {
        dataset.fingerprint: dataset
        for redraw in sorted(draws)
        for dataset in load_datasets(
            source, [name] if name else [], None, redraw, encoding=encoding
        )
    }
    seen = set()
    for columns, own in external.by_classifier(records).items():
        wanted: dict[str, Any] = dict(zip(CELL, columns, strict=True))
        for axis, option in options.items():
            # An option overrides a column that is about something else, as `model = mine` is.
            stated, given = (_entry(run, axis, each) for each in (wanted[axis], option))
            if option is not None and stated is not None and stated != given:
                raise InputError(f"the file's column {axis} says {stated}, so leave out --{axis}")
            wanted[axis] = wanted[axis] if option is None else option
        placed = external.find_placement(run, method, by_content, **wanted)
        if placed in seen:
            raise InputError(f"the file names {run.place(*placed.classifier)} in two ways")
        seen.add(placed)
        yield placed, by_content[placed.fingerprint], own


def _entry(run: Run, axis: str, text: object) -> str | None:
    """Return the run's model, regime or seed that is so called, if it has one."""
    if axis == "seed":
        return str(text) if str(text) in {str(cell.seed) for cell in run.cells} else None
    with suppress(InputError):
        return None if text is None else run.named(axis, str(text))
    return None


def _together(cards: dict[Placement, Scorecard]) -> Scorecard:
    """Return the card of a file for one classifier, or else one that lists each classifier's."""
    if len(cards) == 1:
        return next(iter(cards.values()))
    places = [{axis: getattr(placed, axis) for axis in CELL} for placed in cards]
    both = list(zip(places, cards.values(), strict=True))
    values = {
        "n": sum(card.n for card in cards.values()),
        "classifiers": [card.to_json() | place for place, card in both],
    }
    return Scorecard(values, pd.concat([card.scores.assign(**place) for place, card in both]), None)


def _in_run(
    given: Attributions, results: Outcome, placed: Placement, rows: str, partial: bool
) -> Scorecard:
    """The file's scores on the run's rows, with the run's predictions."""
    if placed.classifier in results.description.other_task_labels:
        raise InputError(f"{placed.model} was trained on another task, so it has no Mass Accuracy")
    explained = external.explained_rows(results, placed)
    predicted = dict(zip(_keys(explained), explained["prediction"], strict=True))
    theirs = given.table[[key in predicted for key in _keys(given.table)]]
    ours = theirs.assign(prediction=[predicted[key] for key in _keys(theirs)])
    wanted = _keys(explained[explained["has_mask"]])
    mask = results.description.datasets[placed.dataset].mask
    card = _scorecard(replace(given, table=ours), wanted, rows, partial, mask)
    notes = []
    if unused := len(given.table) - len(ours):
        notes.append(f"Kept for later, as the run does not explain them: {several(unused, 'row')}.")
    differing = (theirs.get("prediction", ours["prediction"]) != ours["prediction"]).sum()
    if differing > ceil(_MOST_DIFFERING * len(ours)):
        raise InputError(
            f"{given.source}: its prediction differs from the run's in {differing:,} of "
            f"{len(ours):,} rows, so it explains another model; explain the weights that "
            "`gecobench export` saves, and check --regime and --seed"
        )
    if differing:
        notes.append(
            f"The file's prediction differs from the run's in {several(differing, 'row')}, as "
            "rounding can cause near a tie. The run's predictions are used."
        )
    return replace(card, values=card.values | {"notes": [*card.notes, *notes]})


def _scorecard(
    given: Attributions, wanted: list[Key], rows: str | None, partial: bool, mask: MaskKind
) -> Scorecard:
    """The summary of `given`, which should hold the rows `wanted`."""
    present, dataset = set(_keys(given.table)), given.dataset
    missing = [f"sentence_idx {i}, target {t}" for i, t in wanted if (i, t) not in present]
    if missing and not partial:
        raise InputError(
            f"{given.source}: missing {len(missing):,} of {len(wanted):,} rows: "
            f"{external.some(missing)}. Give --partial to score only the rows that are there."
        )
    predicted = "prediction" in given.table
    if rows == "correct" and not predicted:
        raise InputError(f"{given.source}: --rows correct needs a column 'prediction'")
    rows = rows or ("correct" if predicted else "all")

    test = [(dataset.name, row.sentence_idx, row.target) for row in dataset.test]
    masks = pd.DataFrame(test, columns=["dataset", *ROW])
    masks = masks.join(pd.DataFrame(map(mask_record, dataset.test)))
    scores = add_metrics(given.table.assign(dataset=dataset.name), masks, {dataset.name: mask})
    cell = scores.assign(model="", regime="", method="", seed=0)
    cell["prediction"] = scores.get("prediction", scores["target"])
    marked = mark_rows(cell, rows, other_task=False)
    if not marked["counted"].any():
        which = " correctly classified" if has_mask(scores).any() else ""
        raise InputError(f"{given.source}: there is no{which} row to score")

    summary = summarise_scores(marked, model_free_metrics(masks))
    (found,) = summary.drop(columns=_OF_RUNS_ONLY).to_dict("records")
    found |= {"n_missing": len(missing), "n_left_out": given.left_out}
    notes = [note.format(several(found[n], "row")) for n, note in _NOTES.items() if found[n]]
    if not predicted:
        notes.insert(0, "The file has no predictions, so all rows count, misclassified or not.")
    found["masked_share"] = float(masked_share(masks, marked[marked["counted"]]).mean())
    return Scorecard({"dataset": dataset.name, "rows": rows, **found, "notes": notes}, scores, None)


def _keys(rows: pd.DataFrame) -> list[Key]:
    return list(zip(map(str, rows["sentence_idx"]), rows["target"].tolist(), strict=True))
