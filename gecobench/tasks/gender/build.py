"""Building gender-controlled datasets from text, or from a two-class dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gecobench.data.dataset import TEST_SHARE, Dataset
from gecobench.data.sources import load_datasets
from gecobench.errors import InputError
from gecobench.hashing import file_sha256
from gecobench.tasks.build import (
    MAX_TOKENS,
    Build,
    Group,
    Options,
    Skipped,
    Source,
    check_destination,
    finished,
    read_texts,
    rows_of,
    split_dataset,
    versions,
)
from gecobench.tasks.gender import GENDERS
from gecobench.tasks.gender.language_model import MODEL
from gecobench.tasks.gender.lexicon import Lexicon, load_lexicon
from gecobench.tasks.gender.sentence import PARSER
from gecobench.tasks.gender.variants import add_neutral, neutral_name, select

_LAYOUT = {
    f"{prefix}_gender_{scope}": (scope, classes)
    for prefix, classes in (("binary", GENDERS[:2]), ("non_binary", GENDERS))
    for scope in ("all", "subj")
}


def build_gender(
    names: Sequence[str | Path], out: Path, lexicon: str | Path | None, options: Options
) -> Build:
    """GECO's four datasets from text, or else each two-class dataset with a neutral variant.

    Rewriting takes minutes, so `out` is checked first.
    """
    max_tokens, seed, provenance = options.max_tokens, options.seed, options.provenance
    words = load_lexicon(lexicon, options.encoding)
    settings: dict[str, object] = {"lexicon": _describe_lexicon(lexicon)}
    if _are_datasets(names):
        if (options.column, max_tokens, seed) != (None, MAX_TOKENS, 0):
            raise InputError(
                "a dataset keeps its sentences and its split; --column, --max-tokens and --seed"
                " are for text"
            )
        given = _two_class_datasets(names, options.encoding)
        check_destination(out, map(neutral_name, given))
        datasets, outcomes, sources = _from_datasets(given, words, provenance)
    else:
        paths = [Path(name).expanduser() for name in names]
        check_destination(out, _LAYOUT, paths)
        sentences, sources = read_texts(paths, options)
        outcomes = list(select(sentences, words, max_tokens))
        datasets = list(_datasets(outcomes, seed, provenance))
        settings |= {"max tokens": max_tokens, "seed": seed, "test share": TEST_SHARE}
    tools = {**versions("spacy", PARSER), "language model": MODEL}
    return replace(Build.of(datasets, outcomes, sources, settings), tools=tools)


def _describe_lexicon(path: str | Path | None) -> str:
    if path is None:
        return "built-in"
    path = Path(path).expanduser()
    return f"built-in, and {path.name} (SHA-256 {file_sha256(path)})"


def _are_datasets(names: Sequence[str | Path]) -> bool:
    kinds = {name == "geco" or Path(name).expanduser().is_dir() for name in names}
    if len(kinds) > 1:
        raise InputError("the inputs mix files and folders; give either texts or dataset folders")
    return kinds.pop()


def _two_class_datasets(names: Sequence[str | Path], encoding: str | None) -> list[Dataset]:
    datasets = []
    for name in names:
        try:
            found = load_datasets(name, encoding=encoding)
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
