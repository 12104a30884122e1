"""`build`: from a user's files to a folder of datasets, with their card and review page."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from textwrap import indent

from gecobench.data.build import Build, Options
from gecobench.data.check import check_dataset, check_text
from gecobench.data.task import TASKS, flaws_of
from gecobench.data.writing import FILES, dataset_files
from gecobench.errors import InputError
from gecobench.files import replacing
from gecobench.output import Output, check_inputs, check_ours
from gecobench.pages import template
from gecobench.text import listed
from gecobench.validation import match_name

CARD, REVIEW, SKIPPED = "dataset_card.md", "review.html", "skipped.jsonl"
FORMAT_VERSION = 1
_BUILD = Output("a build", mark=CARD, unfinished=".unfinished-build")
_WRITTEN_BY = "Written by `gecobench build`"
_CHECKS = "Results of `gecobench check`"
_ARGUMENTS = {
    "inputs": "there are input files",
    "column": "--column names a column of text",
    "label_column": "--label-column names a column of labels",
    "rule": "--rule chooses a shortcut",
    "share": "--share is that of the rows with a shortcut",
    "words": "--word names a shortcut's words",
    "encoding": "--encoding is that of input files",
    "lexicon": "--lexicon lists gendered words",
    "passages": "--passages sets the length of generated prompts",
    "max_tokens": "--max-tokens skips long sentences",
}
_SKIPPED_START = re.compile(rb'\{"format_version": \d+, "place": |$')


def build(
    inputs: str | Path | Iterable[str | Path] = (),
    *,
    out: str | Path,
    task: str = "gender",
    column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    lexicon: str | Path | None = None,
    passages: int | None = None,
    rule: str | None = None,
    share: float | None = None,
    words: Sequence[str] | None = None,
    max_tokens: int | None = None,
    seed: int = 0,
    provenance: str = "",
) -> Build:
    """Write a task's datasets to `out`, with a card, a review page and the skipped sentences.

    Args:
        inputs: Files of text, or tables with a column of it. For "gender" they may be two-class
            datasets instead (folders, or "geco"), which get a neutral variant. For "shortcut" they
            are tables with labels, and for "pairs" tables of variants. "lookup" and
            "trusted-source" take none.
        out: The folder to write.
        task: "gender", "shortcut", "pairs", "planted-word", "planted-order", "planted-context",
            "lookup" or "trusted-source".
        column: The column of text, unless it is text, sentence, content or body. Two columns hold
            a row's two texts for "shortcut", and its two variants for "pairs".
        label_column: For those two tasks, the column of labels, unless it has a usual name.
        encoding: That of the inputs and the lexicon, if they are not Unicode.
        lexicon: For "gender", a table of further words.
        passages: For the last two tasks, how many each prompt has. By default from 4 to 12.
        rule: For "shortcut", what decides: "word", which is the default, "order" or "context".
        share: For "shortcut", the planted share of the training rows. By default 0.2 with the
            rule "word", and else 0.5.
        words: For "shortcut", the word to plant for each class, and then any marker.
        max_tokens: Longer texts are skipped. By default 30, or 300 in shortcut and 500 in pairs.
        seed: Decides the split into train and test, and what is planted where.
        provenance: A sentence on who wrote the text. It is shown wherever results are.
    """
    builders = {each.name: each.builder for each in TASKS if each.builder}
    task, folder = match_name("task", task, list(builders)), Path(out).expanduser()
    builder = builders[task]
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not names and "inputs" in builder.takes:
        raise InputError("no input given")
    given: dict[str, object] = {
        "inputs": names or None,
        "column": column,
        "encoding": encoding,
        "lexicon": lexicon,
    }
    given |= {"label_column": label_column, "passages": passages, "max_tokens": max_tokens}
    given |= {"rule": rule, "share": share, "words": words}
    for name, value in given.items():
        if value is not None and name not in builder.takes:
            users = listed(own for own, each in builders.items() if name in each.takes)
            raise InputError(
                f"{_ARGUMENTS[name]}, which the task {task} does not use; that is for {users}"
            )
    options: Options = Options(
        inputs=names,
        out=folder,
        columns=_several(column),
        label_column=label_column,
        encoding=encoding,
        lexicon=lexicon,
        passages=passages,
        rule=rule,
        share=share,
        words=_several(words),
        max_tokens=builder.max_tokens if max_tokens is None else max_tokens,
        seed=seed,
        provenance=provenance,
        check_out=lambda datasets: _check_destination(folder, datasets, options.paths),
    )
    result = builder.build(options)
    datasets = [
        replace(one, flaws=flaws_of(one.splits, one.classes, one.task)) for one in result.datasets
    ]
    result = replace(result, datasets=tuple(datasets))
    _save(result, task, folder, options.paths)
    return result


def _several(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def summary(result: Build) -> str:
    """How many sentences were kept, and how many skipped for each reason."""
    skipped = [f"{count:>7,}  skipped: {reason}" for reason, count in result.reasons]
    return "\n".join([f"{len(result.groups):>7,}  kept", *skipped])


def _check_destination(
    folder: Path, datasets: Iterable[str], inputs: Iterable[Path] = ()
) -> list[str]:
    """Refuse a folder where building `datasets` would lose anything. Return our files in it."""
    datasets = list(datasets)
    earlier = _datasets_on_card(folder) if _BUILD.check(folder, ()) else []
    ours = [f"{name}/{file}" for name in earlier for file in FILES] + _BUILD.left_over(folder)
    if earlier:
        ours += [CARD, REVIEW, SKIPPED]
    elif _lists_skipped(folder / SKIPPED):
        ours.append(SKIPPED)
    names = [CARD, REVIEW, SKIPPED]
    for name in datasets:
        # Our files beside a user's train.csv would spoil that dataset too.
        if f"{name}/{FILES[0]}" not in ours:
            names += [f"{name}/{path.name}" for path in sorted((folder / name).glob("[!.]*"))]
    check_ours(folder, names, ours)
    check_inputs(folder, ours, inputs)
    for name in earlier:
        if name not in datasets and (folder / name / FILES[0]).exists():
            raise InputError(
                f"{folder / name}: is from an earlier build, and would lose its card and its review"
                " page; remove it, or choose another --out"
            )
    return ours


def _datasets_on_card(folder: Path) -> list[str]:
    """The datasets of the build in `folder`. Someone else's card has none."""
    card = (folder / CARD).read_text("utf-8", errors="replace")
    checks = card.partition(_WRITTEN_BY)[2].partition(f"\n## {_CHECKS}\n")[2]
    return re.findall(r"^ {4}(\S.*)", checks, re.MULTILINE)


def _lists_skipped(path: Path) -> bool:
    """Whether this is the file that a build leaves when too few sentences are usable."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_SKIPPED_START.match(file.read(100)))


def _save(result: Build, task: str, folder: Path, inputs: Iterable[Path]) -> None:
    """Write the datasets, the review page, the skipped sentences and the card."""
    ours = _check_destination(folder, (dataset.name for dataset in result.datasets), inputs)
    try:
        if not all(dataset.train and dataset.test for dataset in result.datasets):
            raise _too_few(result, folder)
        with _BUILD.writing(folder, ours) as files:
            for dataset in result.datasets:
                for name, text in dataset_files(dataset).items():
                    files.add(f"{dataset.name}/{name}", text)
            files.add(REVIEW, _review_page(result))
            files.add(SKIPPED, _skipped_lines(result))
            files.add(CARD, _card(result, task))
    except OSError as error:
        raise InputError(f"{folder}: cannot write the build ({error.strerror})") from None


def _too_few(result: Build, folder: Path) -> InputError:
    names = ", ".join(source.name for source in result.sources)
    total = len(result.outcomes)
    details = f" The commonest reason: {result.reasons[0][0]}." if result.skipped else ""
    # An earlier build's list of skipped sentences must go on matching its datasets.
    if not (folder / CARD).exists():
        with replacing(folder / SKIPPED) as scratch:
            scratch.write_bytes(_skipped_lines(result))
        details += f" See {folder / SKIPPED}"
    return InputError(
        f"{names}: {len(result.groups):,} of {total:,} sentences are usable, too few for a train"
        f" and a test split.{details}"
    )


def _skipped_lines(result: Build) -> bytes:
    records = (
        {
            "format_version": FORMAT_VERSION,
            "place": one.source.place,
            "reason": one.reason,
            "detail": one.detail,
            "sentence": one.source.text,
        }
        for one in result.skipped
    )
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return "".join(lines).encode(errors="replace")


def _review_page(result: Build) -> str:
    classes = {dataset.name: dataset.classes for dataset in result.datasets}
    page = template("gecobench.tasks", "review.html.jinja")
    return page.render(build=result, review=result.review, classes=classes)


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "version unknown"


def _card(result: Build, task: str) -> str:
    """Return the card as Markdown. What the user gave is in code blocks, where it stays text."""
    versions = {package: _version(package) for package in ("gecobench", *result.packages)}
    settings = {"task": task, **result.settings, **versions, **result.models}
    sections = {
        "Source": [
            *dict.fromkeys(dataset.provenance for dataset in result.datasets),
            "",
            *(f"{one.name}: read as {one.read_as}; {one.digest}" for one in result.sources),
        ],
        "Settings": [f"{name}: {value}" for name, value in settings.items()],
        "Sentences": [summary(result)],
        _CHECKS: ["\n\n".join(check_text(check_dataset(dataset)) for dataset in result.datasets)],
    }
    blocks = {title: indent("\n".join(lines), "    ") for title, lines in sections.items()}
    body = "".join(f"\n## {title}\n\n{block}\n" for title, block in blocks.items())
    return f"# Dataset card\n\n{_WRITTEN_BY}, in format {FORMAT_VERSION}.\n{body}"
