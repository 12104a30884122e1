"""The page: one file that needs no network."""

import csv
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from hashlib import sha256
from io import StringIO
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from gecobench.data.dataset import Row
from gecobench.data.layout import layout_of
from gecobench.pages import asset, base64, template
from gecobench.report.column import text
from gecobench.report.figures.style import Picture
from gecobench.report.findings import arrivals, cautions, contrasts, findings, verdict
from gecobench.report.table import Table
from gecobench.report.tables.comparisons import ranking_notes
from gecobench.report.wording import (
    NOT_ADMITTED,
    admission_notes,
    basis,
    method_label,
    method_notes,
)
from gecobench.results.bias import sentences
from gecobench.results.record import CELL, CLASSIFIER, Run
from gecobench.results.results import Outcome
from gecobench.results.rows import row_of
from gecobench.scoring.metrics import MASS_ACCURACY, ROW
from gecobench.text import listed, several

_SCRIPTS = ("address.js", "tables.js", "figures.js", "find.js", "explorer.js")
_OPENED = ("suite", "mass-accuracy", "contrasts-models", "trajectory", "sweeps")


def render_page(
    results: Outcome, tables: Sequence[Table], pictures: Sequence[Picture], *, complete: bool
) -> str:
    run, methods = results.description, results.summary["method"]
    script = "\n".join(asset(__name__, name) for name in _SCRIPTS)
    page = template(
        __name__,
        "page.html",
        setting=_setting,
        several=several,
        family=_family,
        downloads=downloads,
        on_page=partial(_on_page, results),
        section_meanings=partial(section_meanings, run),
    )
    return page.render(
        run=results.run,
        models=", ".join(dict.fromkeys(run.title("model", cell.model) for cell in run.cells)),
        basis=basis(run, results.explained),
        explained=_sentences(results.explained),
        tested=_sentences(results.predictions),
        verdict=verdict(results),
        findings=findings(results, complete=complete),
        cautions=cautions(results),
        details=[*contrasts(results), *arrivals(results)],
        regimes=regime_meanings(run),
        regime_key=regime_key(run, {cell.regime for cell in run.cells}),
        footnotes=[*admission_notes(run, results.not_admitted), *method_notes(run, methods)],
        users_methods={method_label(run, name) for name in run.users_methods},
        tables=tables,
        pictures=pictures,
        opened=_OPENED,
        complete=complete,
        explorer=pack(results),
        style=asset(__name__, "page.css"),
        script=script,
        script_hash=base64(sha256(script.encode()).digest()),
    )


def _on_page(results: Outcome, table: Table) -> Table:
    """Return the table with its terms explained, and in the ranking each note beside its method."""
    if table.name == "ranking":
        columns = [*table.columns, text("Note", table.data["note"])]
        beside = ranking_notes(results)
        notes = [note for note in table.notes if note not in beside]
        table = replace(table, columns=columns, notes=notes)
    return replace(table, notes=[*terms_of(results.description, table), *table.notes])


def _sentences(rows: pd.DataFrame) -> int:
    return len(rows[["dataset", *ROW]].drop_duplicates())


def _family(picture: Picture) -> str:
    """The name of the figure that it is, or continues."""
    return re.sub(r"-\d+$", "", picture.name)


def _setting(value: object) -> str:
    if value in (None, "", {}, []):
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


_PASSES = (
    "Passes is the cost of explaining one sentence: how often a method sends it, or an altered "
    "copy, through the classifier."
)
_KINDS = {
    "zero-shot": "nothing is trained, and the language model completes a prompt",
    "lora": "a new classification head and low-rank adapters are trained",
    "one-layer": "a small network with one attention layer is trained from scratch",
    "as-is": "an already fine-tuned classifier is used as it is",
    "fine-tuned": "the model is fine-tuned",
}
_PARTS = {
    "all": "all weights",
    "head": "a new classification head",
    "pooler": "the pooler",
    "layers": "all layers",
    "embeddings": "the embeddings",
    "embedding-tables": "the embeddings",
}


def regime_meanings(run: Run) -> dict[str, str]:
    """Return each regime in words, such as "only a new classification head is trained".

    It follows the settings and not the name, which a user may have given to something else.
    """
    meanings = {}
    for name, regime in run.regimes.items():
        on_models = (own.regimes[name] for own in run.models.values() if name in own.regimes)
        ways = dict.fromkeys(_in_words(run, regime.kind, own.settings) for own in on_models)
        meanings[name] = " or, with another model, ".join(ways)
    return meanings


def regime_key(run: Run, names: Collection[str]) -> list[str]:
    """A sentence on each of these regimes. Those that mean the same, as in a sweep, share one."""
    titles = defaultdict(list)
    for name, meaning in regime_meanings(run).items():
        if name in names:
            titles[meaning].append(run.title("regime", name))
    return [f"{listed(same)}: {meaning}." for meaning, same in titles.items()]


def section_meanings(run: Run, table: Table) -> dict[str, str]:
    """For each section's heading, what the regimes in it mean."""
    meanings, found = regime_meanings(run), {}
    for section, names in _regimes_in(run, table.sections).items():
        lone = len(names) == 1
        found[section] = meanings[names[0]] if lone else " ".join(regime_key(run, names))
    return found


def terms_of(run: Run, table: Table) -> list[str]:
    """What a table's columns need explained."""
    headings = [column.heading for column in table.columns]
    cells = [cell for each in table.columns if each.heading == "Regime" for cell in each.cells]
    names = [name for own in _regimes_in(run, headings + cells).values() for name in own]
    terms = [_PASSES if "Passes" in headings else "", " ".join(regime_key(run, names))]
    return [term for term in terms if term]


def _regimes_in(run: Run, labels: Iterable[str]) -> dict[str, list[str]]:
    """The regimes that each label, such as "data, BERT-CE − BERT-C†", names."""
    patterns = {
        name: f"(^|, | − ){re.escape(run.title('regime', name))}($|, | − |{NOT_ADMITTED})"
        for name in run.regimes
    }
    return {
        label: [name for name, pattern in patterns.items() if re.search(pattern, label)]
        for label in dict.fromkeys(labels)
    }


def _in_words(run: Run, kind: str, settings: dict[str, Any]) -> str:
    words = _KINDS.get(kind, kind)
    if kind == "fine-tuned" and (roles := settings.get("train")):
        verb = "is" if list(roles) in (["head"], ["pooler"]) else "are"
        words = f"{'' if 'all' in roles else 'only '}{_parts(roles)} {verb} trained"
        if reset := settings.get("reinitialise"):
            words += f", with {_parts(reset)} reset to random values first"
    if other := settings.get("as_accurate_as"):
        words += f", until it is as accurate as {run.title('regime', other)}"
    return words


def _parts(roles: Iterable[str]) -> str:
    return listed(dict.fromkeys(_PARTS.get(role, role) for role in roles))


def downloads(table: Table) -> bytes:
    """Pack a table's LaTeX and CSV files, for each section and then whole, for the page to save.

    A file is a list of `pieces` of text, and for each row the `places` of its pieces: LaTeX sets a
    wide row in several. So the page sorts a file by exchanging pieces, and formats nothing itself.
    """
    sections = dict.fromkeys(table.sections)
    parts = [_section(table, name) for name in sections if len(sections) > 1]
    files = [{"tex": _latex(part), "csv": _csv(part)} for part in [*parts, table]]
    return zlib.compress(json.dumps(files).encode())


def _section(table: Table, name: str) -> Table:
    rows = [row for row, section in enumerate(table.sections) if section == name]
    columns = [
        replace(
            column,
            cells=[column.cells[row] for row in rows],
            values=None if column.values is None else [column.values[row] for row in rows],
        )
        for column in table.columns
    ]
    return replace(table, data=table.data.iloc[rows], sections=[name] * len(rows), columns=columns)


def _latex(table: Table) -> dict[str, list]:
    lines = list(table.latex_lines())
    places: list[list[int]] = [[] for _ in table.sections]
    for place, (_, row) in enumerate(lines):
        if row is not None:
            places[row].append(place)
    return {"pieces": [f"{line}\n" for line, _ in lines], "places": places}


def _csv(table: Table) -> dict[str, list]:
    # A row may take several lines.
    lines = StringIO(table.to_csv()).readlines()
    reader = csv.reader(lines)
    ends = [0, *(reader.line_num for _ in reader)]
    rows = ["".join(lines[start:end]) for start, end in pairwise(ends)]
    return {"pieces": rows, "places": [[place] for place in range(1, len(rows))]}


_NOT_EXPLAINED, _NO_MASK = 0xFFFF, 0xFFFE


@dataclass
class Explorer:
    """The sentence explorer's data, packed so that a million attributions fit in the page.

    The rows of a dataset stand in one order. A block holds one method's results on one trained
    model for all of them: two bytes a row for MA in units of 0.0001, then a byte a word for its
    score as a share of the sentence's largest. The page decodes a block only when it is shown, and
    equal blocks, such as those of the model-free methods, are stored once.
    """

    titles: dict[str, dict[str, str]]
    """For each axis, how its entries are written. The methods that matter most come first."""
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    cells: list[dict[str, Any]] = field(default_factory=list)
    blocks: dict[str, int] = field(default_factory=dict)
    """Each block in base64, and its number."""

    def store(self, *arrays: np.ndarray) -> int:
        block = base64(b"".join(array.tobytes() for array in arrays))
        return self.blocks.setdefault(block, len(self.blocks))


def pack(results: Outcome) -> Explorer:
    """Return the explorer's data, which has no cells if the words were left out."""
    explorer, run = Explorer(_titles(results)), results.description
    for dataset, rows in sentences(results).groupby("dataset", sort=False):
        scores = results.scores[results.scores["dataset"] == dataset]
        scores = scores.merge(rows[ROW].assign(place=np.arange(len(rows))), on=ROW)
        scores = scores.rename(columns={MASS_ACCURACY.name: "mass"})
        lengths = rows["words"].map(len).to_numpy()
        cells = run.in_order(scores).groupby(CELL, sort=False)
        explorer.cells += [_cell(results, explorer, key, own, lengths) for key, own in cells]
        explorer.datasets[dataset] = {
            "classes": run.datasets[dataset].classes,
            "ids": rows["sentence_idx"].astype(str).tolist(),
            "targets": rows["target"].tolist(),
            "words": [list(words) for words in rows["words"]],
            "masks": ["".join("01"[int(bit)] for bit in mask) for mask in rows["mask"]],
            "extras": [_extras(row_of(own)) for own in rows.to_dict("records")],
        }
    return explorer


def _extras(row: Row) -> dict[str, object] | int:
    """Return what a row has beside its words, or 0, which takes little room."""
    if row.is_plain:
        return 0
    asked = asdict(row.continuation) if row.continuation else {}
    return {"lines": layout_of(row.words).line_starts, **asked}


def _titles(results: Outcome) -> dict[str, dict[str, str]]:
    run = results.description
    by_rank = dict.fromkeys([*results.ranking()["method"], *results.summary["method"]])
    users_first = sorted(by_rank, key=lambda name: run.methods[name].built_in)
    titles = {axis: {n: run.title(axis, n) for n in run.entries(axis)} for axis in CLASSIFIER}
    return titles | {"method": {name: method_label(run, name) for name in users_first}}


def _cell(
    results: Outcome, explorer: Explorer, key: tuple, scores: pd.DataFrame, lengths: np.ndarray
) -> dict[str, Any]:
    predictions = np.full(len(lengths), _NOT_EXPLAINED, "<u2")
    predictions[scores["place"].to_numpy()] = scores["prediction"].to_numpy()
    methods = scores[["method", "place", "mass", "attribution"]].groupby("method", sort=False)
    return dict(zip(CELL, map(str, key), strict=True)) | {
        "mark": NOT_ADMITTED if key[:3] in results.not_admitted else "",
        "labels": results.description.other_task_labels.get(key[:3]),
        "predictions": explorer.store(predictions),
        "methods": {method: explorer.store(*_block(own, lengths)) for method, own in methods},
    }


def _block(scores: pd.DataFrame, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = scores["place"].to_numpy()
    ma = np.full(len(lengths), _NOT_EXPLAINED, "<u2")
    ma[places] = np.nan_to_num(np.round(scores["mass"].to_numpy() * 10_000), nan=_NO_MASK)

    values = np.abs(np.concatenate(scores["attribution"].to_numpy()[places.argsort()]))
    sizes = lengths[ma != _NOT_EXPLAINED]
    largest = np.maximum.reduceat(values, sizes.cumsum() - sizes).repeat(sizes)
    heat = np.zeros(lengths.sum(), np.uint8)
    heat[(ma != _NOT_EXPLAINED).repeat(lengths)] = np.round(
        255 * values / np.where(largest > 0, largest, 1)
    )
    return ma, heat
