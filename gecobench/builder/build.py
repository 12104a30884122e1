"""A build: the datasets made from some text, what became of each sentence, and their folder."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from textwrap import indent

from gecobench.builder.texts import SourceSentence
from gecobench.data.check import check_dataset, check_text
from gecobench.data.dataset import TEST_SHARE, Dataset, Row, find_flaws, hold_out
from gecobench.data.writing import dataset_files
from gecobench.errors import InputError
from gecobench.files import replacing
from gecobench.output import Output
from gecobench.pages import template

CARD, REVIEW, SKIPPED = "dataset_card.md", "review.html", "skipped.jsonl"
FORMAT_VERSION = 1
GIVEN = "given"
"""The scope of variants that came from a dataset, and not from a text."""
_BUILD = Output("a build", mark=CARD, unfinished=".unfinished-build")

Words = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Group:
    source: SourceSentence
    variants: Mapping[str, Sequence[Words]]
    """By scope, which is a way to vary the sentence, one variant a class. All have one length."""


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


@dataclass(frozen=True)
class Build:
    datasets: tuple[Dataset, ...]
    groups: tuple[Group, ...]
    skipped: tuple[Skipped, ...]
    sources: tuple[Source, ...]
    settings: Mapping[str, object]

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
    def reasons(self) -> list[tuple[str, int]]:
        """How many sentences each reason cost, the commonest first."""
        return Counter(one.reason for one in self.skipped).most_common()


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


def split_dataset(name: str, classes: tuple[str, ...], rows: Sequence[Row], seed: int) -> Dataset:
    """The split depends on the seed and the ids alone, so a build's datasets all share it."""
    train, test = (
        tuple(sorted(split, key=lambda row: (row.sentence_idx, row.target)))
        for split in hold_out(rows, TEST_SHARE, seed)
    )
    return Dataset(name, classes, train, test)


def finished(dataset: Dataset, *provenance: str) -> Dataset:
    """The dataset with its flaws, and with these sentences on where it comes from."""
    flaws = find_flaws({"train": dataset.train, "test": dataset.test}, len(dataset.classes))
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


def check_destination(folder: Path, datasets: Iterable[str]) -> None:
    """Only an earlier build is ever replaced."""
    _BUILD.check(folder, (*datasets, REVIEW))


def save(result: Build, folder: Path, tools: Mapping[str, str]) -> None:
    """Write the datasets, the review page, the skipped sentences and the card, with its `tools`."""
    try:
        if not all(dataset.train and dataset.test for dataset in result.datasets):
            raise _too_few(result, folder)
        with _BUILD.writing(folder) as files:
            for dataset in result.datasets:
                for name, text in dataset_files(dataset).items():
                    files.add(f"{dataset.name}/{name}", text)
            files.add(REVIEW, _review_page(result))
            files.add(SKIPPED, _skipped_lines(result))
            files.add(CARD, _card(result, tools))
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
        f"{names}: {len(result.groups)} of {total:,} sentences are usable, too few for a train and"
        f" a test split.{details}"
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
    classes = max((dataset.classes for dataset in result.datasets), key=len)
    page = template("gecobench.builder", "review.html.jinja")
    return page.render(build=result, classes=classes, given=GIVEN, marks=_marks)


def _marks(variants: Sequence[Words]) -> list[str]:
    """For each position, the smallest number of classes with which it is masked, if any."""
    pairs = zip(mask_of(variants[:2]), mask_of(variants), strict=True)
    return ["two" if in_two else "three" if in_three else "" for in_two, in_three in pairs]


def _card(result: Build, tools: Mapping[str, str]) -> str:
    """Markdown. All that comes from the user stands in code blocks, where it stays text."""
    settings = {**result.settings, **versions("gecobench"), **tools}
    sections = {
        "Source": [
            *dict.fromkeys(dataset.provenance for dataset in result.datasets),
            "",
            *(f"{one.name}: read as {one.read_as}; {one.digest}" for one in result.sources),
        ],
        "Settings": [f"{name}: {value}" for name, value in settings.items()],
        "Sentences": [summary(result)],
        "Results of `gecobench check`": [
            "\n\n".join(check_text(check_dataset(dataset)) for dataset in result.datasets)
        ],
    }
    blocks = {title: indent("\n".join(lines), "    ") for title, lines in sections.items()}
    body = "".join(f"\n## {title}\n\n{block}\n" for title, block in blocks.items())
    return f"# Dataset card\n\nWritten by `gecobench build`, in format {FORMAT_VERSION}.\n{body}"
