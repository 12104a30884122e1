"""A shortcut in a user's own labelled texts, after Bastings et al. (arXiv:2111.07367).

The texts keep their labels. Copies of some of them get planted words, which then decide the label
whatever the text says. A classifier that is right on those copies must have read the planted words.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

from gecobench.data.assembling import UNSPLIT, Placed, read_table, refuse_unusable
from gecobench.data.build import (
    OF_TEXT,
    Build,
    Builder,
    Group,
    Options,
    Review,
    Skipped,
    SourceSentence,
    UnsafeError,
    provenance_of,
    require_new,
    split_rows,
)
from gecobench.data.dataset import (
    ORIGINAL,
    Dataset,
    Flaw,
    Row,
    Splits,
    Words,
    find_flaws,
    sample_groups,
    sentence_of,
    text_key,
    without_originals,
)
from gecobench.data.layout import Layout, laid_out, layout_of
from gecobench.data.sources import dataset_name
from gecobench.data.task import Task
from gecobench.errors import InputError
from gecobench.hashing import digest
from gecobench.tasks.english import listed
from gecobench.tasks.labelled import dataset_paths, joined, read_labelled, require_labels, words_in
from gecobench.tasks.planted import VOCABULARY, draw_places, with_phrases
from gecobench.tasks.words import split_words
from gecobench.text import listed as in_words
from gecobench.validation import match_name

_TWO_TEXTS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("sentence", "sentence_pair"),
    ("text", "text_pair"),
)
_LARGEST_SHARE = 2 / 3
"""Every text then has its two copies."""
_INERT_WORDS = 2
_WITH_INERT_WORD = 0.25
"""The share of the original training rows that get one planted word, which decides nothing."""
_RARE = 0.01
"""A planted word may already be in this share of the texts."""
_LEAST_ENGLISH = 0.15
"""The share of common English words from which a text is taken for English."""


@dataclass(frozen=True)
class _Rule:
    deciding: Callable[[Sequence[str], int, int], list[Words]]
    """Gives a row's phrases in order, from the rule's words, its class and its other variant's."""
    statement: str
    share: float
    """The default share of planted training rows. A harder rule needs more of them."""
    has_marker: bool = False


_RULES = {
    "word": _Rule(lambda words, own, _: [(words[own],)], "the class whose word it has", 0.2),
    "order": _Rule(
        lambda words, own, other: [(words[own],), (words[other],)],
        "the class whose word comes first, of two",
        0.5,
    ),
    "context": _Rule(
        lambda words, own, _: [(words[-1], words[own])],
        "the class whose word follows '{}'",
        0.5,
        has_marker=True,
    ),
}


@dataclass(frozen=True)
class _Shortcut:
    rule: _Rule
    classes: tuple[str, ...]
    words: Sequence[str]
    """One for each class, and then any marker."""
    inert: Sequence[str]
    seed: int

    @property
    def statement(self) -> str:
        named = in_words(f"'{w}' for {c}" for w, c in zip(self.words, self.classes, strict=False))
        return (
            f"Words were planted by seed {self.seed}: a planted row has "
            f"{self.rule.statement.format(self.words[-1])} ({named}). '{self.inert[0]}' and "
            f"'{self.inert[1]}' decide nothing. Original rows have no mask."
        )

    def original(self, row: Row, share_with_word: float) -> Row:
        """Return the row with its label, and at times a word that decides nothing alone."""
        draws = random.Random(digest(self.seed, "original", row.sentence_idx))
        needs_two = sum(map(len, self.rule.deciding(self.words, 0, 1))) > 1
        word = draws.choice([*self.inert, *(self.words if needs_two else ())])
        is_planted = draws.random() < share_with_word and self.fits(row)
        places = draw_places(row.words, int(is_planted), draws)
        planted = _planted(row, dict.fromkeys(places, ((word,), False)))
        return replace(planted, sentence_idx=f"{row.sentence_idx}{ORIGINAL}", decoys=())

    def variants(self, row: Row, turn: int) -> list[Row]:
        """Return two copies of the row that differ only in the deciding words, and so in class."""
        draws = random.Random(digest(self.seed, "planted", row.sentence_idx))
        count = len(self.classes)
        pair = sorted([turn % count, (turn + draws.randrange(1, count)) % count])
        size = len(self.rule.deciding(self.words, 0, 1))
        aside, *places = draw_places(row.words, 1 + size, draws)
        # With a class's word as the decoy, only the marker tells which of the two counts.
        decoy = draws.choice(
            [self.words[own] for own in pair] if self.rule.has_marker else self.inert
        )
        rows = []
        for target, other in (pair, pair[::-1]):
            deciding = zip(
                sorted(places), self.rule.deciding(self.words, target, other), strict=True
            )
            phrases = {aside: ((decoy,), False)} | {at: (own, True) for at, own in deciding}
            rows.append(replace(_planted(row, phrases), target=target))
        return rows

    def fits(self, row: Row) -> bool:
        """Tell if the row has none of the planted words of its own."""
        return _vocabulary(row).isdisjoint(word.casefold() for word in (*self.words, *self.inert))


def _planted(row: Row, phrases: Mapping[float, tuple[Words, bool]]) -> Row:
    """Return the row with each phrase at its place, and masked if it decides."""
    text, mask, decoys = with_phrases(tuple(map(str, row.words)), phrases)
    if second := layout_of(row.words).second:
        added = sum(len(words) for place, (words, _) in phrases.items() if place < second - 1)
        text = laid_out(text, Layout(second=second + added))
    return replace(row, words=text, mask=mask, decoys=decoys)


def _vocabulary(row: Row) -> set[str]:
    """Return the row's words and their parts, which finds "mint" in "Mint-green"."""
    return {part for word in row.words for part in (word.casefold(), *word.casefold().split("-"))}


def _build(options: Options) -> Build:
    if options.share is not None and not 0 <= options.share <= _LARGEST_SHARE:
        raise InputError(f"--share must be from 0 to 0.66, not {options.share}")
    return joined([_build_one(path, options) for path in dataset_paths(options)])


def _build_one(path: Path, options: Options) -> Build:
    name, rule = dataset_name(path), match_name("rule", options.rule or "word", list(_RULES))
    share = _RULES[rule].share if options.share is None else options.share
    given = read_labelled(path, options, _TWO_TEXTS)
    require_labels(given)
    table = read_table(given.parts, str(path), given.classes, ())
    classes = table.labels.classes
    texts = list(_texts(table.entries, given.columns, options.max_tokens))
    splits: dict[str, Sequence[Row]] = {
        split: [
            row
            for entry, row in zip(table.entries, texts, strict=True)
            if entry.split == split and isinstance(row, Row)
        ]
        for split in {entry.split for entry in table.entries}
    }
    if UNSPLIT in splits:
        splits = dict(
            zip(("train", "test"), split_rows(splits[UNSPLIT], options.seed), strict=True)
        )
    if len(classes) < 2:
        raise InputError(f"{path}: every row has the class {classes[0]!r}; two are needed")

    shortcut = _shortcut([*splits["train"], *splits["test"]], classes, _RULES[rule], options)
    copies = round(len(splits["train"]) * share / (1 - share) / 2)
    train = tuple(_mixed(splits["train"], shortcut, copies, _WITH_INERT_WORD))
    test = tuple(_mixed(splits["test"], shortcut, None, 0))
    provenance = provenance_of(given.provenance, options.provenance, table.note, shortcut.statement)
    dataset = Dataset(name, classes, train, test, provenance=provenance, task=SHORTCUT.name)
    if train and test:  # If not, saving says why there are too few.
        refuse_unusable(dataset.splits, classes, str(path), " that could be kept")

    by_text = defaultdict(list)
    for row in (*train, *test):
        by_text[sentence_of(row.sentence_idx)].append(row)
    outcomes = [
        Group(_source(entry, row.words), {name: by_text[str(row.sentence_idx)]})
        if isinstance(row, Row)
        else row
        for entry, row in zip(table.entries, texts, strict=True)
    ]
    settings = {"rule": rule, "share": share, **options.settings}
    if table.entries[0].split != UNSPLIT:
        del settings["test share"]
    review = Review(shows_ids=False, shows_sources=False, without_mask="it has its own label")
    return Build((dataset,), outcomes, given.sources("labelled texts"), settings, review=review)


def _texts(
    entries: Sequence[Placed], columns: Sequence[str], max_tokens: int
) -> Iterator[Row | Skipped]:
    """Yield each record as a row, whose id is its number in the table, from 0."""
    first_places: dict[str, str] = {}
    for entry in entries:
        first, *second = parts = [words_in(entry.record, column) for column in columns]
        words = laid_out(first + second[0], Layout(second=len(first))) if second else first
        source = _source(entry, words)
        try:
            if not all("".join(part).strip() for part in parts):
                raise UnsafeError("no text")
            if len(words) > max_tokens:
                raise UnsafeError("too long")
            require_new([text_key(words)], source.place, first_places)
            yield Row(words, (), entry.target, str(entry.sentence_idx))
        except UnsafeError as error:
            yield Skipped(source, *error.args)


def _source(entry: Placed, words: Words) -> SourceSentence:
    record = entry.record
    place = f"{Path(record.source).name}, {record.unit} {record.number}"
    return SourceSentence(" ".join(words), place)


def _mixed(
    rows: Sequence[Row], shortcut: _Shortcut, copies: int | None, share_with_word: float
) -> Iterator[Row]:
    """Yield the planted variants of so many texts, or of all, and then the original rows."""
    for turn, row in enumerate(sample_groups([*filter(shortcut.fits, rows)], copies)):
        yield from shortcut.variants(row, turn)
    yield from (shortcut.original(row, share_with_word) for row in rows)


def _shortcut(
    rows: Sequence[Row], classes: tuple[str, ...], rule: _Rule, options: Options
) -> _Shortcut:
    count, given = len(classes) + rule.has_marker, [word.strip() for word in options.words]
    texts_with = Counter(word for row in rows for word in _vocabulary(row))
    most = max(1, _RARE * len(rows))
    if given and not len({word.casefold() for word in given}) == len(given) == count:
        marker = ", and then the marker" if rule.has_marker else ""
        raise InputError(
            f"give --word {count} times, with different words: for {in_words(classes)}{marker}"
        )
    for word in given:
        if len(word.split()) != 1 or (len(split_words(word)) != 1 and word.isascii()):
            raise InputError(f"--word {word!r} is not one word")
        if (found := texts_with[word.casefold()]) > most:
            raise InputError(f"--word {word!r} is in {found:,} texts already; choose a rarer one")
    words = {word.casefold(): word for word in given}
    for word in _suitable_words(rows, options.seed):
        if texts_with[word] <= most:
            words.setdefault(word, word)
        if len(words) == count + _INERT_WORDS:
            chosen = list(words.values())
            return _Shortcut(rule, classes, chosen[:count], chosen[count:], options.seed)
    raise InputError("the texts have too few different words to choose planted ones from")


def _suitable_words(rows: Sequence[Row], seed: int) -> Iterator[str]:
    """Yield words of the texts' language, first those that are least likely to suggest a class.

    English gets plain nouns. Otherwise they are the texts' own rare words, which occur in several
    classes if possible. The last resort is words that are made up from halves of two others.
    """
    counts = Counter(word.casefold() for row in rows for word in row.words)
    common = listed("determiners", "prepositions", "coordinators", "other_pronouns")
    if sum(counts[word] for word in common) >= _LEAST_ENGLISH * counts.total():
        yield from sorted(VOCABULARY, key=lambda word: (counts[word], digest(seed, word)))
    classes = defaultdict(set)
    for row in rows:
        for word in row.words:
            if len(word) > 1 and word[0].isalpha() and word == word.casefold():
                classes[str(word)].add(row.target)
    own = sorted(classes, key=lambda w: (len(classes[w]) < 2, counts[w], digest(seed, w)))
    yield from own
    for first, second in permutations(own, 2):
        yield first[: (len(first) + 1) // 2] + second[len(second) // 2 :]


def _flaws(splits: Splits, class_count: int) -> tuple[Flaw, ...]:
    """Return the flaws of the planted rows, whose groups have two of the classes."""
    planted = {name: without_originals(rows) for name, rows in splits.items()}
    return find_flaws(planted, min(class_count, 2))


SHORTCUT = Task(
    name="shortcut",
    version=1,
    mask="all",
    about=(
        "A shortcut is planted among the texts of another task. In the rows that have it, it"
        " alone decides the class."
    ),
    required_accuracy=0.95,
    builder=Builder(
        _build,
        max_tokens=300,
        takes=(*OF_TEXT, "label_column", "rule", "share", "words"),
        advice="For texts with labels: gecobench build FILE --task shortcut --out DIR",
    ),
    find_flaws=_flaws,
)
