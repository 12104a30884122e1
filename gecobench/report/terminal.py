"""Results as plain text, which reads the same in a terminal, a pipe and a log file."""

import shutil
import sys
from collections.abc import Iterator, Sequence

import pandas as pd
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from gecobench.report import names, tables
from gecobench.report.findings import verdict
from gecobench.report.notes import notes
from gecobench.report.numbers import count, fixed, percent
from gecobench.report.table import Table
from gecobench.results.grid import Run, title
from gecobench.results.results import Results
from gecobench.results.summary import FAITHFULNESS

_GAP = "  "
_Rows = Sequence[Sequence[str]]


def print_results(results: Results) -> None:
    """Print each dataset's scores, the verdict and the run's notes on standard output."""
    width = max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else 80
    print_text(results_text(results, width))


def print_text(text: str) -> None:
    """Print `text`, escaping what the output's encoding lacks rather than failing."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def results_text(results: Results, width: int = 80) -> str:
    blocks = [*_scores(results, width)]
    for table in tables.sensitivity(results):
        blocks += _table(table, width)
    for heading, sentences in (("Findings", list(verdict(results))), ("Notes", notes(results))):
        if sentences:
            blocks.append("\n".join([heading, *(bullet(each, width) for each in sentences)]))
    return "\n\n".join(blocks)


def bullet(sentence: str, width: int = 80) -> str:
    footnote = sentence.startswith(f"{names.NOTED} ")
    return _wrapped(sentence if footnote else f"- {sentence}", width, indent="  ")


def _scores(results: Results, width: int) -> Iterator[str]:
    run, summary = results.run, results.summary
    own_task = summary[summary["accuracy"].notna()]
    for (dataset, model), own in own_task.groupby(["dataset", "model"], sort=False):
        where = names.place(run, dataset, model)
        by_regime = own.groupby("regime", sort=False)
        margins = own[["ma_low", "ma_high"]].sub(own["ma_mean"], axis=0).abs().max(axis=1)
        widest = margins.groupby(own["regime"], sort=False).max()
        footer = [
            ["largest 95% margin", *map(fixed, widest)],
            ["rows scored", *map(count, by_regime["n"].max())],
            ["test accuracy", *map(percent, by_regime["accuracy"].first())],
        ]
        heading = f"{where}: mean Mass Accuracy on {names.counted_rows(run)}"
        yield _block(heading, [*_matrix(run, own, "ma_mean"), footer], width)
        for column in FAITHFULNESS:
            if column in own and own[column].notna().any():
                yield _block(f"{where}: mean {column}", _matrix(run, own, column), width)


def _matrix(run: Run, summary: pd.DataFrame, column: str) -> list[_Rows]:
    """Methods, by the names that the command line takes, against regimes."""
    regimes = summary["regime"].unique()
    methods = [name for name in run["methods"] if name in summary["method"].to_numpy()]
    wide = summary.pivot(index="method", columns="regime", values=column).loc[methods, regimes]
    body = [[m + names.note_mark(run, m), *map(fixed, row)] for m, *row in wide.itertuples()]
    return [[["method", *(title(run, "regime", regime) for regime in regimes)]], body]


def _table(table: Table, width: int) -> list[str]:
    headings = [[column.heading for column in table.columns]]
    blocks = [_block(section, [headings, rows], width) for section, rows in table.by_section()]
    return [_wrapped(f"{table.title}. {table.caption}", width), *blocks]


def _block(heading: str, parts: Sequence[_Rows], width: int) -> str:
    """Aligned rows, with a rule between parts. Columns that do not fit go below the others."""
    parts = [[[names.printable(cell) for cell in row] for row in part] for part in parts]
    columns = zip(*(row for part in parts for row in part), strict=True)
    sizes = [min(max(map(cell_len, column)), width // 2 - 1) for column in columns]
    lines = [_wrapped(heading, width)]
    for chosen in _fitting(sizes, width):
        rule = "-" * (sum(sizes[i] + len(_GAP) for i in chosen) - len(_GAP))
        for part in parts:
            lines.append(rule)
            lines += [_GAP.join(_cell(row[i], sizes[i], i == 0) for i in chosen) for row in part]
    return "\n".join(lines)


def _fitting(sizes: list[int], width: int) -> Iterator[list[int]]:
    chosen = [0]
    for column in range(1, len(sizes)):
        if sum(sizes[i] + len(_GAP) for i in chosen) + sizes[column] > width:
            yield chosen
            chosen = [0]
        chosen.append(column)
    yield chosen


def _cell(text: str, size: int, to_left: bool) -> str:
    if cell_len(text) > size:
        tail = text[-(size // 4) :]
        text = f"{set_cell_size(text, size - cell_len(tail) - 3)}...{tail}"
    padding = " " * (size - cell_len(text))
    return text + padding if to_left else padding + text


def _wrapped(text: str, width: int, indent: str = "") -> str:
    # Unlike textwrap, rich knows that some letters take two columns.
    lines = Text(names.printable(text)).wrap(Console(), min(width, 100) - len(indent))
    return f"\n{indent}".join(line.plain.rstrip() for line in lines)
