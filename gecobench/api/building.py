"""`build`: from a user's files to a folder of datasets, by the builder of their task."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gecobench.data.build import Build, Options
from gecobench.data.task import TASKS, flaws_of
from gecobench.errors import InputError
from gecobench.tasks.build import check_destination, save
from gecobench.validation import match_name


def build(
    inputs: str | Path | Iterable[str | Path],
    *,
    out: str | Path,
    task: str = "gender",
    column: str | None = None,
    encoding: str | None = None,
    lexicon: str | Path | None = None,
    max_tokens: int | None = None,
    seed: int = 0,
    provenance: str = "",
) -> Build:
    """Write a task's datasets to `out`, with a card, a review page and the skipped sentences.

    Args:
        inputs: Files of text, or tables with a column of it. For "gender" they may be two-class
            datasets instead (folders, or "geco"), which get a neutral variant. For "pairs" they
            are tables with text, a label and a pair id.
        out: The folder to write.
        task: "gender", "planted-word", "planted-order", "planted-context" or "pairs".
        column: The column of text, unless it is text, sentence, content or body.
        encoding: That of the inputs and the lexicon, if they are not Unicode.
        lexicon: For "gender", a table of further words.
        max_tokens: Longer sentences are skipped. By default 30, or 500 in pairs.
        seed: Decides the split into train and test, and what is planted where.
        provenance: A sentence on who wrote the text. It is shown wherever results are.
    """
    builders = {each.name: each.builder for each in TASKS if each.builder}
    task, folder = match_name("task", task, list(builders)), Path(out).expanduser()
    builder = builders[task]
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not names:
        raise InputError("no input given")
    if lexicon is not None and not builder.takes_lexicon:
        raise InputError(f"--lexicon lists gendered words, which the task {task} does not use")
    options: Options = Options(
        inputs=names,
        out=folder,
        column=column,
        encoding=encoding,
        lexicon=lexicon,
        max_tokens=builder.max_tokens if max_tokens is None else max_tokens,
        seed=seed,
        provenance=provenance,
        check_out=lambda datasets: check_destination(folder, datasets, options.paths),
    )
    result = builder.build(options)
    datasets = [
        replace(one, flaws=flaws_of(one.splits, one.classes, one.task)) for one in result.datasets
    ]
    result = replace(result, datasets=tuple(datasets))
    save(result, task, folder, options.paths)
    return result
