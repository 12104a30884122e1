"""`build`: from text or minimal pairs to a folder of datasets, by the builder of their task."""

import os
from collections.abc import Iterable
from pathlib import Path

from gecobench.data.reading import dataset_name
from gecobench.errors import InputError
from gecobench.tasks import PAIRS, pairs
from gecobench.tasks.build import MAX_TOKENS, Build, Options, save
from gecobench.tasks.gender import GENDER
from gecobench.tasks.gender.build import build_gender
from gecobench.tasks.planted import RULES
from gecobench.tasks.planted.build import build_planted
from gecobench.validation import match_name

_TASKS = (GENDER.name, *RULES, PAIRS.name)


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

    `inputs` are files of text, or tables with text in `column`. For "gender" they may be two-class
    datasets instead (folders, or "geco"), which get a neutral variant. For "pairs" they are tables
    with text, a label and a pair id. Sentences of more than `max_tokens` are skipped: by default
    30, or 500 in pairs. `provenance` says who wrote the text; it is shown wherever results are.
    `encoding` is that of the inputs and the lexicon, if they are not Unicode.
    """
    task, out = match_name("task", task, _TASKS), Path(out).expanduser()
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    paths = [Path(name).expanduser() for name in names]
    if not names:
        raise InputError("no input given")
    if lexicon is not None and task != GENDER.name:
        raise InputError(f"--lexicon lists gendered words, which the task {task} does not use")
    if max_tokens is None:
        max_tokens = pairs.MAX_TOKENS if task == PAIRS.name else MAX_TOKENS
    options = Options(column, encoding, max_tokens, seed, provenance)

    if task == GENDER.name:
        result = build_gender(names, out, lexicon, options)
    elif task == PAIRS.name:
        if own := [path for path in paths if _is_within(path, out / dataset_name(path))]:
            raise InputError(f"{own[0]}: the build would go in its place; choose another --out")
        result = pairs.build_pairs(paths, options)
    else:
        result = build_planted(paths, task, options)
    save(result, out, paths)
    return result


def _is_within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())
