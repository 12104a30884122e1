"""Building gender-controlled datasets from text, or from a two-class dataset."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from gecobench.builder.build import (
    Build,
    Group,
    Skipped,
    Source,
    check_destination,
    finished,
    rows_of,
    save,
    split_dataset,
    versions,
)
from gecobench.builder.texts import read_sentences
from gecobench.data.dataset import TEST_SHARE, Dataset
from gecobench.data.sources import load_datasets
from gecobench.errors import InputError
from gecobench.hashing import file_sha256
from gecobench.tasks.gender import GENDERS
from gecobench.tasks.gender.builder.language_model import MODEL
from gecobench.tasks.gender.builder.lexicon import Lexicon, load_lexicon
from gecobench.tasks.gender.builder.sentence import PARSER
from gecobench.tasks.gender.builder.variants import add_neutral, neutral_name, select

_MAX_TOKENS = 30
_LAYOUT = {
    f"{prefix}_gender_{scope}": (scope, classes)
    for prefix, classes in (("binary", GENDERS[:2]), ("non_binary", GENDERS))
    for scope in ("all", "subj")
}


def build(
    inputs: str | Path | Iterable[str | Path],
    *,
    out: str | Path,
    column: str | None = None,
    lexicon: str | Path | None = None,
    max_tokens: int = _MAX_TOKENS,
    seed: int = 0,
    provenance: str = "",
) -> Build:
    """Write GECO's four datasets to `out`, with a card, a review page and the skipped sentences.

    `inputs` are files of text, or tables with text in `column`. If they are two-class datasets
    instead (folders, or "geco"), each gets a neutral variant and keeps its splits. `provenance`
    says who wrote the text; it is shown wherever results on these datasets are.
    """
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    out, words = Path(out).expanduser(), load_lexicon(lexicon)
    settings: dict[str, object] = {"lexicon": _describe_lexicon(lexicon)}
    if _are_datasets(names):
        if (column, max_tokens, seed) != (None, _MAX_TOKENS, 0):
            raise InputError(
                "a dataset keeps its sentences and its split; --column, --max-tokens and --seed"
                " are for text"
            )
        given = _two_class_datasets(names)
        check_destination(out, map(neutral_name, given))
        datasets, outcomes, sources = _from_datasets(given, words, provenance)
    else:
        check_destination(out, _LAYOUT)
        outcomes, sources = _from_texts(names, column, words, max_tokens)
        datasets = list(_datasets(outcomes, seed, provenance))
        settings |= {"max tokens": max_tokens, "seed": seed, "test share": TEST_SHARE}
    result = Build.of(datasets, outcomes, sources, settings)
    save(result, out, {**versions("spacy", PARSER), "language model": MODEL})
    return result


def _describe_lexicon(path: str | Path | None) -> str:
    if path is None:
        return "built-in"
    path = Path(path).expanduser()
    return f"built-in, and {path.name} (SHA-256 {file_sha256(path)})"


def _are_datasets(names: Sequence[str | Path]) -> bool:
    kinds = {name == "geco" or Path(name).expanduser().is_dir() for name in names}
    if not kinds:
        raise InputError("no input given")
    if len(kinds) > 1:
        raise InputError("the inputs mix files and folders; give either texts or dataset folders")
    return kinds.pop()


def _two_class_datasets(names: Sequence[str | Path]) -> list[Dataset]:
    datasets = []
    for name in names:
        try:
            found = load_datasets(name)
        except InputError as error:
            raise InputError(f"{error}. To build from text, name the text's files") from None
        fitting = [
            one for one in found if sorted(map(str.lower, one.classes)) == ["female", "male"]
        ]
        if not fitting:
            classes = ", ".join(found[0].classes)
            raise InputError(f"{name}: expected the classes female and male, found {classes}")
        datasets += fitting
    if len(set(map(neutral_name, datasets))) < len(datasets):
        raise InputError("two of the datasets have the same name; build them one at a time")
    return datasets


def _from_datasets(
    given: Sequence[Dataset], lexicon: Lexicon, provenance: str
) -> tuple[list[Dataset], list[Group | Skipped], list[Source]]:
    note = "gecobench's rewriter made this copy's neutral variants; they are model-labelled."
    datasets, outcomes = [], []
    for dataset in given:
        three, own = add_neutral(dataset, lexicon)
        datasets.append(finished(three, dataset.provenance, provenance, note))
        outcomes += own
    sources = [
        Source(one.name, "a two-class dataset", f"fingerprint {one.fingerprint}") for one in given
    ]
    return datasets, outcomes, sources


def _from_texts(
    names: Sequence[str | Path], column: str | None, lexicon: Lexicon, max_tokens: int
) -> tuple[list[Group | Skipped], list[Source]]:
    paths = [Path(name).expanduser() for name in names]
    layouts, sentences = zip(*(read_sentences(path, column) for path in paths), strict=True)
    sources = [
        Source(path.name, layout, f"SHA-256 {file_sha256(path)}")
        for path, layout in zip(paths, layouts, strict=True)
    ]
    return list(select(list(chain(*sentences)), lexicon, max_tokens)), sources


def _datasets(outcomes: Sequence[Group | Skipped], seed: int, provenance: str) -> Iterator[Dataset]:
    note = "Variants and masks are model-labelled, by gecobench's builder."
    groups = [outcome for outcome in outcomes if isinstance(outcome, Group)]
    for name, (scope, classes) in _LAYOUT.items():
        rows = [
            row
            for idx, group in enumerate(groups)
            for row in rows_of(group.variants[scope][: len(classes)], idx)
        ]
        yield finished(split_dataset(name, classes, rows, seed), provenance, note)
