"""Results as plain text, which reads the same in a terminal, a pipe and a log file."""

import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import pandas as pd
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from gecobench.report.findings import arrivals, contrasts, deviations, notes, verdict
from gecobench.report.table import Table
from gecobench.report.tables import caption_end, comparisons, scores
from gecobench.report.wording import (
    NOT_ADMITTED,
    NOTED,
    counted_rows,
    method_notes,
    note_mark,
    rank_spans,
)
from gecobench.results.record import Run
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import MASS_ACCURACY, RANK_SCORE
from gecobench.text import (
    count,
    fixed,
    hundredths,
    p_value,
    percent,
    printable,
    rough,
    signed,
)

_GAP = 2

_SHORT = {
    "Gender, subject": "Subj.",
    "Gender, all": "All",
    "Agreement": "Agr.",
    "Twin test": "Twin",
}
"""Headings that keep the suite within 80 columns."""

_Rows = Sequence[Sequence[str]]


def print_outcome(results: Outcome, folder: Path) -> None:
    """Print the ranking, the verdict, what was not done as asked, and where the rest is."""
    run, width = results.description, _width()
    if results.overall.classifiers:
        remarks = [*deviations(run), *method_notes(run, results.summary["method"])]
        blocks = [*_ranking(results, width), *_sensitivity(results, width)]
        blocks += _bullets("Notes", remarks, width)
    else:  # Without a ranking, the scores and the notes are the outcome.
        blocks = [results_text(results, width)]
    further = f"Every score, figure and note: gecobench report {shlex.quote(str(folder))}"
    print_text("\n\n".join([*blocks, f"Report: {folder / 'report.html'}\n{further}"]))


def print_results(results: Outcome) -> None:
    """Print the ranking, the verdict, each dataset's scores, the contrasts and the notes."""
    print_text(results_text(results, _width()))


def _width() -> int:
    return max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else 80


def print_text(text: str) -> None:
    """Print `text`, escaping what the output's encoding lacks rather than failing."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def results_text(results: Outcome, width: int = 80) -> str:
    blocks = list(_ranking(results, width))
    # With one classifier for each task, the ranking by task has said it.
    is_suite = results.description.has_several_tasks and results.accuracy["dataset"].is_unique
    blocks += [_accuracies(results, width)] if is_suite else _scores(results, width)
    blocks += _bullets("Contrasts", list(contrasts(results)), width)
    blocks += _bullets("During training", list(arrivals(results)), width)
    blocks += _sensitivity(results, width)
    return "\n\n".join([*blocks, *_bullets("Notes", notes(results), width)])


def _sensitivity(results: Outcome, width: int) -> Iterator[str]:
    for table in scores.prediction_sensitivity(results), scores.attribution_sensitivity(results):
        yield from _table(table, width) if table else []


def bullet(sentence: str, width: int = 80) -> str:
    footnote = sentence.startswith((f"{NOTED} ", f"{NOT_ADMITTED} "))
    return _wrapped(sentence if footnote else f"- {sentence}", width, indent="  ")


def _bullets(heading: str, sentences: Sequence[str], width: int) -> Iterator[str]:
    if sentences:
        yield "\n".join([heading, *(bullet(each, width) for each in sentences)])


def _ranking(results: Outcome, width: int) -> Iterator[str]:
    run, overall = results.description, results.overall
    data, metric = results.ranking(), overall.metric
    if overall.classifiers and len(data):
        beside = RANK_SCORE if metric == MASS_ACCURACY else MASS_ACCURACY
        spans = rank_spans(data)
        room = max(map(len, spans))
        lines = [
            [
                f"{span:<{room}} {_method(run, row['method'])}",
                # Two decimals keep the line within 80 columns.
                f"{fixed(row['score'])} [{row['score_low']:z.2f}, {row['score_high']:z.2f}]"
                if row["score_low"] <= row["score_high"]
                else fixed(row["score"]),
                fixed(row[beside.mean]),
                signed(row["difference"]),
                p_value(row["p_holm"]),
                rough(row["passes"]),
            ]
            for span, row in zip(spans, data.to_dict("records"), strict=True)
        ]
        short = "RS" if beside == RANK_SCORE else beside.heading
        headings = ["rank and method", f"{metric.heading} [95%]", short, "diff.", "p", "passes"]
        ranked = data["rank"].notna()
        parts = [[headings], list(compress(lines, ranked)), list(compress(lines, ~ranked))]
        heading = f"Ranking. {comparisons.ranking_caption(results)} {short} is {beside.title}."
        heading += f" {caption_end(results, 'ranking', data)}"
        remarks = (bullet(note, width) for note in comparisons.ranking_notes(results))
        yield "\n".join([_block(heading, [part for part in parts if part], width), *remarks])
    yield from _by_task(results, width)
    yield from _bullets("Verdict", verdict(results), width)


def _by_task(results: Outcome, width: int) -> Iterator[str]:
    run = results.description
    if table := comparisons.by_task(results):
        columns = table.columns[3:]
        headings = ["method", *(_SHORT.get(each.heading, each.heading) for each in columns)]
        values = zip(table.data["method"], *(each.values or () for each in columns), strict=True)
        lines = [[_method(run, method), *map(hundredths, own)] for method, *own in values]
        yield _block(f"{table.title}. {table.caption}", [[headings], lines], width)


def _accuracies(results: Outcome, width: int) -> str:
    run, lines = results.description, []
    for row in results.accuracy.to_dict("records"):
        where = run.place(row["dataset"], regime=row["regime"])
        lines.append([where if row["admitted"] else where + NOT_ADMITTED, percent(row["accuracy"])])
    return _block("Classifiers", [[["dataset and regime", "test accuracy"]], lines], width)


def _scores(results: Outcome, width: int) -> Iterator[str]:
    run, summary, metric = results.description, results.summary, results.overall.metric
    own_task = summary[summary["accuracy"].notna()]
    for (dataset, model), own in own_task.groupby(["dataset", "model"], sort=False):
        where = run.place(dataset, model)
        by_regime = own.groupby("regime", sort=False)
        margins = own[[metric.low, metric.high]].sub(own[metric.mean], axis=0).abs().max(axis=1)
        widest = margins.groupby(own["regime"], sort=False).max()
        footer = [
            ["largest 95% margin", *map(fixed, widest)],
            ["rows scored", *map(count, by_regime["n"].max())],
            ["test accuracy", *map(percent, by_regime["accuracy"].first())],
        ]
        heading = f"{where}: mean {metric.title} on {counted_rows(run.rows)}"
        yield _block(heading, [*_matrix(results, own, metric.mean), footer], width)
        faithfulness = run.metrics_in(own.dropna(axis=1, how="all"), reads_model=True)
        for other in (each for each in (MASS_ACCURACY, *faithfulness) if each != metric):
            yield _block(f"{where}: mean {other.title}", _matrix(results, own, other.mean), width)


def _matrix(results: Outcome, summary: pd.DataFrame, column: str) -> list[_Rows]:
    """Methods against regimes."""
    run, admitted = results.description, summary.groupby("regime")["admitted"].all()
    regimes = summary["regime"].unique()
    methods = [name for name in run.methods if name in summary["method"].to_numpy()]
    wide = summary.pivot(index="method", columns="regime", values=column).loc[methods, regimes]
    body = [[_method(run, m), *map(fixed, row)] for m, *row in wide.itertuples()]
    titles = [run.title("regime", r) + ("" if admitted[r] else NOT_ADMITTED) for r in regimes]
    return [[["method", *titles]], body]


def _method(run: Run, name: str) -> str:
    """The name that the command line takes, unless the user has given a label."""
    return run.labels.get("method", {}).get(name, name) + note_mark(run, name)


def _table(table: Table, width: int) -> list[str]:
    headings = [[column.heading for column in table.columns]]
    blocks = [_block(section, [headings, rows], width) for section, rows in table.by_section()]
    return [_wrapped(f"{table.title}. {table.caption}", width), *blocks]


def _block(heading: str, parts: Sequence[_Rows], width: int) -> str:
    """Lay out rows, of which the first part heads the columns. Those that do not fit go below."""
    parts = [[[_cell(text, width // 2 - 1) for text in row] for row in part] for part in parts]
    columns = zip(*(row for part in parts for row in part), strict=True)
    sizes, lines = [max(map(cell_len, column)) for column in columns], [_wrapped(heading, width)]
    for chosen in _fitting(sizes, width):
        rule = "-" * (sum(sizes[i] + _GAP for i in chosen) - _GAP)
        for part in parts:
            lines.append(rule)
            for row in part:
                figures = (" " * (_GAP + sizes[i] - cell_len(row[i])) + row[i] for i in chosen[1:])
                lines.append(set_cell_size(row[0], sizes[0]) + "".join(figures))
    return "\n".join(lines)


def _fitting(sizes: list[int], width: int) -> Iterator[list[int]]:
    chosen = [0]
    for column in range(1, len(sizes)):
        if sum(sizes[i] + _GAP for i in chosen) + sizes[column] > width:
            yield chosen
            chosen = [0]
        chosen.append(column)
    yield chosen


def _cell(text: str, size: int) -> str:
    """`text` without its middle if it is too long: names often differ at the end."""
    text = printable(text)
    if cell_len(text) <= size:
        return text
    tail = text[-(size // 4) :]
    return f"{set_cell_size(text, size - cell_len(tail) - 3)}...{tail}"


def _wrapped(text: str, width: int, indent: str = "") -> str:
    # Unlike textwrap, rich knows that some letters take two columns.
    lines = Text(printable(text)).wrap(Console(), min(width, 100) - len(indent))
    return f"\n{indent}".join(line.plain.rstrip() for line in lines)
