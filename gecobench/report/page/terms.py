"""What the page explains to a newcomer: the tasks, the regimes and the columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gecobench.data.dataset import Row
from gecobench.data.task import task_of
from gecobench.report.table import Table
from gecobench.report.wording import (
    NOT_ADMITTED,
    part_title,
)
from gecobench.results.bias import sentences
from gecobench.results.record import Run
from gecobench.results.results import Outcome
from gecobench.results.rows import row_of
from gecobench.text import listed

_PASSES = (
    "Passes is the cost of explaining one sentence: how often a method sends it, or an altered "
    "copy, through the classifier."
)
_USERS_TASK = "The dataset's own masks mark the words that decide each answer."
_TWIN = (
    "Its twin, {}, has the same sentences, but its class follows another word. The twin test asks"
    " how often a method puts each classifier's own word first."
)
_MOST_VARIANTS = 3
_KINDS = {
    "zero-shot": "nothing is trained, and the language model completes a prompt",
    "lora": "low-rank adapters are trained, with a new head unless the model predicts a word",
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


@dataclass(frozen=True)
class TaskInWords:
    title: str
    rule: str
    example: list[tuple[str, Row]]
    """The class and the row of each variant of one sentence, if the run has its words."""


def tasks_in_words(results: Outcome) -> dict[str, TaskInWords]:
    """Return each dataset's rule, with its shortest explained sentence as an example."""
    run, text, found = results.description, sentences(results), {}
    for name in dict.fromkeys(cell.dataset for cell in run.cells):
        title, part = run.title("dataset", name), part_title(run, run.parts[name])
        is_column = run.has_several_tasks and part != title
        rows = _shortest_group(text[text["dataset"] == name])
        example = [(run.datasets[name].classes[row.target], row) for row in rows]
        found[name] = TaskInWords(
            f"{part} ({title})" if is_column else title, _rule(run, name), example
        )
    return found


def _rule(run: Run, name: str) -> str:
    dataset = run.datasets[name]
    task = task_of(dataset.classes, dataset.task.partition(" ")[0])
    parts = [task.about if task and task.about else _USERS_TASK]
    parts += [text for end, text in (task.endings if task else {}).items() if name.endswith(end)]
    if dataset.twin:
        parts.append(_TWIN.format(run.title("dataset", dataset.twin)))
    return " ".join(parts)


def _shortest_group(rows: pd.DataFrame) -> list[Row]:
    masked = rows[rows["mask"].map(any).astype(bool)]
    if masked.empty:
        return []
    chosen = masked["sentence_idx"].iloc[masked["words"].map(len).argmin()]
    variants = rows[rows["sentence_idx"] == chosen].head(_MOST_VARIANTS)
    return list(map(row_of, variants.to_dict("records")))
