"""Building datasets, whatever their task: what a builder is given, and what it returns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gecobench.data.dataset import TEST_SHARE, Dataset, Row, Words, hold_out
from gecobench.hashing import file_sha256

OF_TEXT = ("inputs", "column", "encoding", "max_tokens")
"""The arguments of a builder that reads text."""
_EXAMPLES = 5


@dataclass(frozen=True)
class Options:
    """The arguments of `gecobench.build`, with the builder's defaults filled in."""

    inputs: Sequence[str | Path]
    out: Path
    columns: tuple[str, ...]
    label_column: str | None
    encoding: str | None
    lexicon: str | Path | None
    passages: int | None
    rule: str | None
    share: float | None
    words: tuple[str, ...]
    max_tokens: int
    seed: int
    provenance: str
    check_out: Callable[[Iterable[str]], object]
    """Refuses `out` if it cannot take datasets of these names. A slow builder calls it first."""

    @property
    def paths(self) -> list[Path]:
        return [Path(name).expanduser() for name in self.inputs]

    @property
    def settings(self) -> dict[str, object]:
        """What the card says of a build that makes its own split."""
        return {"max tokens": self.max_tokens, "seed": self.seed, "test share": TEST_SHARE}


@dataclass(frozen=True)
class InputFile:
    """What the card says of one input."""

    name: str
    read_as: str
    digest: str

    @classmethod
    def of(cls, path: Path, read_as: str) -> "InputFile":
        return cls(path.name, read_as, f"SHA-256 {file_sha256(path)}")


@dataclass(frozen=True, slots=True)
class SourceSentence:
    text: str
    place: str
    is_quoted: bool = False
    """Whether any of it lies between quotation marks, which may open in an earlier sentence."""
    has_context: bool = False
    """Whether it is part of running prose, where a pronoun may stand for anyone named before."""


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


def _masked_words(row: Row, group: Sequence[Row]) -> list[str]:
    return ["masked" if masked else "" for masked in row.mask]


@dataclass(frozen=True)
class Review:
    """How the review page shows a build's groups."""

    legend: Sequence[tuple[str, str]] = (("masked", "Masked."),)
    """Each style of the page that is used, with its meaning."""
    styles: Callable[[Row, Sequence[Row]], list[str]] = _masked_words
    """Gives the style of each word, from a row and all the rows of its scope."""
    classes: Sequence[str] = ()
    """The classes of the scopes that are no dataset's name."""
    shows_ids: bool = True
    shows_sources: bool = True
    without_mask: str = "it only lacks words"
    """Why a row may have no mask."""


@dataclass(frozen=True)
class Build:
    """The datasets that were made, and what became of each sentence."""

    datasets: tuple[Dataset, ...]
    outcomes: Sequence[Group | Skipped]
    sources: Sequence[InputFile]
    settings: Mapping[str, object]
    packages: Sequence[str] = ()
    """What made it apart from gecobench. The card gives their versions."""
    models: Mapping[str, str] = field(default_factory=dict)
    review: Review = Review()

    @property
    def groups(self) -> tuple[Group, ...]:
        """The sentences that were kept, with their variants."""
        return tuple(one for one in self.outcomes if isinstance(one, Group))

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        """The other sentences, with their reasons."""
        return tuple(one for one in self.outcomes if isinstance(one, Skipped))

    @property
    def reasons(self) -> list[tuple[str, int]]:
        """How many sentences each reason cost, the commonest first."""
        return Counter(one.reason for one in self.skipped).most_common()

    def examples(self, reason: str) -> list[Skipped]:
        """Return a few sentences that were skipped for a reason, from all parts of the text."""
        own = [one for one in self.skipped if one.reason == reason]
        return own[:: -(-len(own) // _EXAMPLES)]


@dataclass(frozen=True)
class Builder:
    """What `gecobench build` does for a task. Finding flaws and writing are done for it."""

    build: Callable[[Options], Build]
    max_tokens: int = 30
    """The default of --max-tokens."""
    takes: tuple[str, ...] = OF_TEXT
    """The arguments that it uses, apart from those that every builder has."""
    advice: str = ""
    """A sentence for someone whose table lacks masks, if the builder can make them."""


def require_distinct(variants: Sequence[Words], classes: Sequence[str]) -> None:
    """Skip a sentence that has one text under two labels, which no classifier could learn."""
    for target, words in enumerate(variants):
        if (earlier := variants.index(words)) < target:
            raise UnsafeError("two variants are the same", f"{classes[earlier]}, {classes[target]}")


def letters_of(words: Words) -> str:
    """Return the words without case, spaces and marks, for finding duplicates."""
    return re.sub(r"\W", "", "".join(words).casefold())


def require_new(texts: Iterable[str], place: str, first_places: dict[str, str]) -> None:
    """Skip a group that shares a text with one in `first_places`, or else enter it there."""
    texts = set(texts)
    # Two such groups could land in different splits.
    if shared := sorted(text for text in texts if text in first_places):
        raise UnsafeError("duplicate", first_places[shared[0]])
    first_places.update(dict.fromkeys(texts, place))


def split_rows(rows: Sequence[Row], seed: int) -> tuple[tuple[Row, ...], tuple[Row, ...]]:
    """Return the train and the test rows. The split depends on the seed and the ids alone."""
    train, test = (
        tuple(sorted(split, key=lambda row: (row.sentence_idx, row.target)))
        for split in hold_out(rows, TEST_SHARE, seed)
    )
    return train, test


def provenance_of(*sentences: str) -> str:
    """Join those of the sentences that are not empty."""
    return " ".join(filter(None, sentences))
