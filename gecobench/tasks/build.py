"""A build: the datasets made from some text, what became of each sentence, and their folder."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import PackageNotFoundError, version
from itertools import chain
from pathlib import Path
from textwrap import indent

from gecobench.data.check import check_dataset, check_text
from gecobench.data.dataset import TEST_SHARE, Dataset, Row, hold_out
from gecobench.data.insertions import real_flaws
from gecobench.data.writing import FILES, dataset_files
from gecobench.errors import InputError
from gecobench.files import replacing
from gecobench.hashing import file_sha256
from gecobench.output import Output, check_inputs, check_ours
from gecobench.pages import template
from gecobench.tasks import PAIRS
from gecobench.tasks.gender import GENDER
from gecobench.tasks.texts import SourceSentence, Words, read_sentences

CARD, REVIEW, SKIPPED = "dataset_card.md", "review.html", "skipped.jsonl"
FORMAT_VERSION = 1
MAX_TOKENS = 30
"""Of a sentence that is taken from a text, by default."""
GIVEN = "given"
"""The scope of variants that came from a dataset, and not from a text."""
_BUILD = Output("a build", mark=CARD, unfinished=".unfinished-build")
_WRITTEN_BY = "Written by `gecobench build`"
_CHECKS = "Results of `gecobench check`"
_SKIPPED_START = re.compile(rb'\{"format_version": \d+, "place": |$')


@dataclass(frozen=True)
class Options:
    """The arguments of `gecobench.build` that every task takes."""

    column: str | None
    encoding: str | None
    max_tokens: int
    seed: int
    provenance: str


@dataclass(frozen=True, slots=True)
class Group:
    source: SourceSentence
    rows: Mapping[str, Sequence[Row]]
    """By scope, which is a dataset's name, or a way to vary the sentence that datasets share."""

    @property
    def variants(self) -> dict[str, list[Words]]:
        return {scope: [row.words for row in rows] for scope, rows in self.rows.items()}


@dataclass(frozen=True, slots=True)
class Skipped:
    source: SourceSentence
    reason: str
    detail: str = ""
    """The words at fault, or the place of a duplicate's first occurrence."""


class UnsafeError(Exception):
    """A sentence has to be skipped. The arguments are the `reason` and `detail` of `Skipped`."""


@dataclass(frozen=True)
class Source:
    name: str
    read_as: str
    digest: str

    @classmethod
    def of(cls, path: Path, read_as: str) -> "Source":
        return cls(path.name, read_as, f"SHA-256 {file_sha256(path)}")


@dataclass(frozen=True)
class Build:
    datasets: tuple[Dataset, ...]
    groups: tuple[Group, ...]
    skipped: tuple[Skipped, ...]
    sources: tuple[Source, ...]
    settings: Mapping[str, object]
    tools: Mapping[str, str] = field(default_factory=dict)
    """What made it apart from gecobench, with versions."""

    @classmethod
    def of(
        cls,
        datasets: Iterable[Dataset],
        outcomes: Sequence[Group | Skipped],
        sources: Iterable[Source],
        settings: Mapping[str, object],
    ) -> "Build":
        groups = tuple(outcome for outcome in outcomes if isinstance(outcome, Group))
        skipped = tuple(outcome for outcome in outcomes if isinstance(outcome, Skipped))
        return cls(tuple(datasets), groups, skipped, tuple(sources), settings)

    @property
    def task(self) -> str:
        return self.datasets[0].task or GENDER.name

    @property
    def reasons(self) -> list[tuple[str, int]]:
        """How many sentences each reason cost, the commonest first."""
        return Counter(one.reason for one in self.skipped).most_common()


def read_texts(
    paths: Sequence[Path], options: Options
) -> tuple[list[SourceSentence], list[Source]]:
    """The sentences of all the files, in order, and how each file was read."""
    if folders := [path for path in paths if path.is_dir()]:
        raise InputError(f"{folders[0]}: is a folder; name the text's files")
    texts = [read_sentences(path, options.column, options.encoding) for path in paths]
    layouts, sentences = zip(*texts, strict=True)
    return list(chain(*sentences)), list(map(Source.of, paths, layouts))


def mask_of(variants: Sequence[Words]) -> tuple[bool, ...]:
    """Where the variants are not all the same."""
    return tuple(len(set(column)) > 1 for column in zip(*variants, strict=True))


def rows_of(variants: Sequence[Words], sentence_idx: int | str) -> Iterator[Row]:
    """The rows of a dataset that has just these variants as its classes."""
    mask = mask_of(variants)
    return (Row(words, mask, target, sentence_idx) for target, words in enumerate(variants))


def require_distinct(variants: Sequence[Words], classes: Sequence[str]) -> None:
    """One text with two labels could be neither classified nor explained."""
    for target, words in enumerate(variants):
        if (earlier := variants.index(words)) < target:
            raise UnsafeError("two variants are the same", f"{classes[earlier]}, {classes[target]}")


def letters_of(words: Words) -> str:
    """Equal for sentences that are the same, case and marks aside."""
    return re.sub(r"\W", "", "".join(words).casefold())


def require_new(texts: Iterable[str], place: str, first_places: dict[str, str]) -> None:
    """Groups that share a text could land in both splits. A new group joins `first_places`."""
    texts = set(texts)
    if shared := sorted(text for text in texts if text in first_places):
        raise UnsafeError("duplicate", first_places[shared[0]])
    first_places.update(dict.fromkeys(texts, place))


def split_dataset(name: str, classes: tuple[str, ...], rows: Sequence[Row], seed: int) -> Dataset:
    """The split depends on the seed and the ids alone, so a build's datasets all share it."""
    train, test = (
        tuple(sorted(split, key=lambda row: (row.sentence_idx, row.target)))
        for split in hold_out(rows, TEST_SHARE, seed)
    )
    return Dataset(name, classes, train, test)


def finished(dataset: Dataset, *provenance: str) -> Dataset:
    """The dataset with its flaws, and with these sentences on where it comes from."""
    splits = {"train": dataset.train, "test": dataset.test}
    flaws = real_flaws(splits, len(dataset.classes), dataset.task)
    return replace(dataset, flaws=flaws, provenance=" ".join(filter(None, provenance)))


def summary(result: Build) -> str:
    """How many sentences were kept, and how many skipped for each reason."""
    skipped = [f"{count:>7,}  skipped: {reason}" for reason, count in result.reasons]
    return "\n".join([f"{len(result.groups):>7,}  kept", *skipped])


def versions(*packages: str) -> dict[str, str]:
    """What the card says of the packages that made a build."""
    found = {}
    for package in packages:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "version unknown"
    return found


def check_destination(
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


def save(result: Build, folder: Path, inputs: Iterable[Path]) -> None:
    """Write the datasets, the review page, the skipped sentences and the card."""
    ours = check_destination(folder, (dataset.name for dataset in result.datasets), inputs)
    try:
        if not all(dataset.train and dataset.test for dataset in result.datasets):
            raise _too_few(result, folder)
        with _BUILD.writing(folder, ours) as files:
            for dataset in result.datasets:
                for name, text in dataset_files(dataset).items():
                    files.add(f"{dataset.name}/{name}", text)
            files.add(REVIEW, _review_page(result))
            files.add(SKIPPED, _skipped_lines(result))
            files.add(CARD, _card(result))
    except OSError as error:
        raise InputError(f"{folder}: cannot write the build ({error.strerror})") from None


def _too_few(result: Build, folder: Path) -> InputError:
    names = ", ".join(source.name for source in result.sources)
    total = len(result.groups) + len(result.skipped)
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
    is_gender = result.task == GENDER.name
    return template("gecobench.tasks", "review.html.jinja").render(
        build=result,
        classes=lambda scope: GENDER.classes if is_gender else classes[scope],
        marks=_gender_marks if is_gender else _marks,
        is_gender=is_gender,
        is_from_text=result.task != PAIRS.name and GIVEN not in result.groups[0].rows,
        given=GIVEN,
    )


def _marks(row: Row, group: Sequence[Row]) -> list[str]:
    """The style of each word."""
    return ["masked" * masked for masked in row.mask]


def _gender_marks(row: Row, group: Sequence[Row]) -> list[str]:
    """The first two variants are a dataset too, which masks fewer words."""
    pairs = zip(mask_of([one.words for one in group[:2]]), row.mask, strict=True)
    return ["two" if in_two else "three" if in_three else "" for in_two, in_three in pairs]


def _card(result: Build) -> str:
    """Markdown. All that comes from the user stands in code blocks, where it stays text."""
    settings = {"task": result.task, **result.settings, **versions("gecobench"), **result.tools}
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
