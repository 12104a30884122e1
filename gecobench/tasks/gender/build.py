"""Building gender-controlled datasets: each sentence's variants, or the reason why it has none.

They are made from a text's sentences (`select`), or from a dataset's female and male variants
(`_add_neutral`).
"""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, count
from pathlib import Path

from gecobench.data.build import (
    Build,
    Group,
    InputFile,
    Options,
    Review,
    Skipped,
    SourceSentence,
    UnsafeError,
    letters_of,
    provenance_of,
    require_distinct,
    require_new,
    split_rows,
)
from gecobench.data.dataset import Dataset, Row, Words
from gecobench.data.sources import built_in, load_datasets
from gecobench.errors import InputError
from gecobench.hashing import file_sha256
from gecobench.tasks.english import tokenize
from gecobench.tasks.gender.doubts import require_no_doubt, require_no_outsider
from gecobench.tasks.gender.language_model import MODEL
from gecobench.tasks.gender.lexicon import GENDERS, Lexeme, Lexicon, load_lexicon, look_up
from gecobench.tasks.gender.mentions import (
    Mention,
    Name,
    Noun,
    find_mentions,
    gender_edits,
    may_be_gendered,
)
from gecobench.tasks.gender.names import places_in, tied_name
from gecobench.tasks.gender.pronouns import FORMS, GENDER_OF, Pronoun, cases_of
from gecobench.tasks.gender.sentence import (
    PARSER,
    Edit,
    Sentence,
    apply,
    cased_like,
    is_capitalised,
    parse,
    word_at,
)
from gecobench.tasks.gender.subject import Subject, find_subject, has_finite_verb
from gecobench.tasks.gender.verbs import Replacement, edits_for
from gecobench.tasks.texts import read_texts

MAX_TOKENS = 30
VARIANTS_CREDIT = "Variants and masks are model-labelled, by gecobench's builder."
LAYOUT = {
    f"{prefix}_gender_{scope}": (scope, classes)
    for prefix, classes in (("binary", GENDERS[:2]), ("non_binary", GENDERS))
    for scope in ("all", "subj")
}
"""The scope and the classes of each of GECO's datasets."""

_NEUTRAL_CREDIT = "gecobench's rewriter made this copy's neutral variants; they are model-labelled."
_LEGEND = (
    ("two", "Masked with two classes and with three."),
    ("three", "Masked with three classes only."),
)


def build_gender(options: Options) -> Build:
    """Build GECO's four datasets from text, or give each two-class dataset a neutral variant."""
    lexicon = load_lexicon(options.lexicon, options.encoding)
    is_text = not _are_datasets(options.inputs)
    result = _from_texts(options, lexicon) if is_text else _from_datasets(options, lexicon)
    return replace(
        result,
        settings={"lexicon": _describe_lexicon(options.lexicon), **result.settings},
        packages=("spacy", PARSER),
        models={"language model": MODEL},
        review=Review(_LEGEND, _styles, GENDERS, shows_ids=is_text, shows_sources=is_text),
    )


def _describe_lexicon(path: str | Path | None) -> str:
    if path is None:
        return "built-in"
    path = Path(path).expanduser()
    return f"built-in, and {path.name} (SHA-256 {file_sha256(path)})"


def _are_datasets(names: Sequence[str | Path]) -> bool:
    kinds = {built_in(name) == "geco" or Path(name).expanduser().is_dir() for name in names}
    if len(kinds) > 1:
        raise InputError("the inputs mix files and folders; give either texts or dataset folders")
    return kinds.pop()


def _styles(row: Row, group: Sequence[Row]) -> list[str]:
    """Return each word's style. The first two variants are a dataset too, which masks fewer."""
    pairs = zip(_mask_of([one.words for one in group[:2]]), row.mask, strict=True)
    return ["two" if in_two else "three" if in_three else "" for in_two, in_three in pairs]


def _mask_of(variants: Sequence[Words]) -> tuple[bool, ...]:
    return tuple(len(set(column)) > 1 for column in zip(*variants, strict=True))


def _rows_of(variants: Sequence[Words], sentence_idx: int | str) -> list[Row]:
    """Return the rows of a dataset that has just these variants as its classes."""
    mask = _mask_of(variants)
    return [Row(words, mask, target, sentence_idx) for target, words in enumerate(variants)]


def _from_texts(options: Options, lexicon: Lexicon) -> Build:
    options.check_out(LAYOUT)
    sentences, sources = read_texts(options)
    outcomes = list(select(sentences, lexicon, options.max_tokens))
    groups = [outcome for outcome in outcomes if isinstance(outcome, Group)]
    provenance = provenance_of(options.provenance, VARIANTS_CREDIT)
    datasets = []
    for name, (scope, classes) in LAYOUT.items():
        rows = [
            row
            for idx, group in enumerate(groups)
            for row in _rows_of(group.variants[scope][: len(classes)], idx)
        ]
        train, test = split_rows(rows, options.seed)
        datasets.append(Dataset(name, classes, train, test, provenance=provenance))
    return Build(tuple(datasets), outcomes, sources, options.settings)


def select(
    sources: Sequence[SourceSentence], lexicon: Lexicon, max_tokens: int
) -> Iterator[Group | Skipped]:
    """One outcome for each sentence, in order."""
    from rich.console import Console
    from rich.progress import track

    first_places: dict[str, str] = {}
    ids, places = count(), places_in(source.text for source in sources)
    reasons = [_plain_reason(source, lexicon, max_tokens) for source in sources]
    parses = parse(one.text for one, reason in zip(sources, reasons, strict=True) if not reason)
    console, is_hidden = Console(stderr=True), not sys.stderr.isatty()
    tracked = track(sources, "Rewriting", console=console, transient=True, disable=is_hidden)
    for source, reason in zip(tracked, reasons, strict=True):
        try:
            if reason:
                raise UnsafeError(reason)
            variants = _variants(next(parses), lexicon, places, source.has_context)
            require_new(map(letters_of, chain(*variants.values())), source.place, first_places)
            idx = next(ids)
            yield Group(source, {scope: _rows_of(own, idx) for scope, own in variants.items()})
        except UnsafeError as error:
            yield Skipped(source, *error.args)


def _plain_reason(source: SourceSentence, lexicon: Lexicon, max_tokens: int) -> str | None:
    """A reason to skip a sentence that shows without a parse."""
    words, text = tokenize(source.text), source.text
    if not text:
        return "no text"
    if source.is_quoted:
        return "quoted speech"
    if len(words) > max_tokens:
        return "too long"
    is_balanced = all(text.count(left) == text.count(right) for left, right in ("()", "[]"))
    has_start = len(words) > 1 and not text[words[0].start].islower()
    if not (is_balanced and has_start and re.search(r"(?<!\.\.)[.!?]\W*$", text)):
        return "not a complete sentence"
    return None if may_be_gendered(words, lexicon) else "no gendered word"


def _variants(
    sentence: Sentence, lexicon: Lexicon, places: set[str], has_context: bool
) -> dict[str, list[Words]]:
    mentions = find_mentions(sentence, lexicon)
    if not mentions:
        raise UnsafeError("no gendered word")
    _require_rewritable(sentence, mentions)
    subject = _safe_subject(sentence, mentions, lexicon)
    if name := tied_name(sentence, mentions, subject, lexicon, places):
        raise UnsafeError("a name's gender is not known", name)
    require_no_doubt(sentence, mentions, subject, lexicon)
    if has_context:
        require_no_outsider(mentions, subject, lexicon)
    edits = {
        scope: [gender_edits(mentions, chosen, gender) for gender in GENDERS]
        for scope, chosen in (("all", mentions), ("subj", subject.mentions))
    }
    spans = _entry_spans(
        sentence, [edit for lists in edits.values() for one in lists for edit in one]
    )
    variants = {
        scope: [tuple(apply(one, sentence.text, *span).strip() for span in spans) for one in lists]
        for scope, lists in edits.items()
    }
    for three in variants.values():
        require_distinct(three, GENDERS)
    return variants


def _require_rewritable(sentence: Sentence, mentions: Sequence[Mention]) -> None:
    for mention, following in zip(mentions, [*mentions[1:], None], strict=True):
        typed = sentence.typed(mention.first, mention.last)
        if isinstance(mention, Name) and mention.case is None:
            raise UnsafeError("a first name cannot become a pronoun", typed)
        if isinstance(mention, Pronoun) and mention.is_unsure:
            raise UnsafeError("a pronoun may or may not be a possessive", typed)
        names_both = mention.gender is None or (
            isinstance(mention, Noun)
            and isinstance(following, Noun)
            and following.first == mention.last + 2
            and word_at(sentence.doc, mention.last + 1) in ("and", "or")
            and mention.form("male").lower() == following.form("male").lower()
        )
        if names_both:
            raise UnsafeError("a phrase names both genders", typed)


def _safe_subject(sentence: Sentence, mentions: Sequence[Mention], lexicon: Lexicon) -> Subject:
    subject = find_subject(sentence, mentions, lexicon)
    if subject is None:
        raise UnsafeError("the subject is not one person in the third person")
    if not has_finite_verb(subject.head):
        raise UnsafeError("not a complete sentence")
    if not subject.mentions:
        raise UnsafeError("no word shows the subject's gender")
    return subject


def _entry_spans(sentence: Sentence, edits: Sequence[Edit]) -> list[tuple[int, int]]:
    """An entry is a token, or all the tokens that one edit of any variant replaces."""
    spans: list[tuple[int, int]] = []
    for word in sentence.words:
        if any(edit.start < word.start < edit.end for edit in edits):
            spans[-1] = (spans[-1][0], word.end)
        else:
            spans.append((word.start, word.end))
    return spans


def _from_datasets(options: Options, lexicon: Lexicon) -> Build:
    if (options.columns, options.max_tokens, options.seed) != ((), MAX_TOKENS, 0):
        raise InputError(
            "a dataset keeps its sentences and its split; --column, --max-tokens and --seed"
            " are for text"
        )
    given = _two_class_datasets(options.inputs, options.encoding)
    options.check_out(map(_neutral_name, given))
    datasets, outcomes = [], []
    for dataset in given:
        three, own = _add_neutral(dataset, lexicon)
        provenance = provenance_of(dataset.provenance, options.provenance, _NEUTRAL_CREDIT)
        datasets.append(replace(three, provenance=provenance))
        outcomes += own
    sources = [
        InputFile(one.name, "a two-class dataset", f"fingerprint {one.fingerprint}")
        for one in given
    ]
    return Build(tuple(datasets), outcomes, sources, settings={})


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
    if len(set(map(_neutral_name, datasets))) < len(datasets):
        raise InputError("two of the datasets have the same name; build them one at a time")
    return datasets


def _add_neutral(dataset: Dataset, lexicon: Lexicon) -> tuple[Dataset, list[Group | Skipped]]:
    """The three-class dataset, with the same splits and ids, and what became of each group.

    Only the words in which the two given variants differ change, with their verbs and articles.
    Together the two show what either leaves open: "her" is an object where the other has "him".
    """
    outcomes: list[Group | Skipped] = []
    splits: dict[str, list[Row]] = {"train": [], "test": []}
    for split, rows in dataset.splits.items():
        groups: dict[int | str, dict[str, Words]] = {}
        for row in rows:
            groups.setdefault(row.sentence_idx, {})[dataset.classes[row.target].lower()] = row.words
        texts = [" ".join(pair.get("male") or pair["female"]) for pair in groups.values()]
        for (idx, pair), sentence in zip(groups.items(), parse(texts), strict=True):
            source = SourceSentence(sentence.text, f"{dataset.name}, {split}, sentence_idx {idx}")
            try:
                variants = _three_variants(sentence, pair, lexicon)
            except UnsafeError as error:
                outcomes.append(Skipped(source, *error.args))
            else:
                own = _rows_of(variants, idx)
                outcomes.append(Group(source, {"given": own}))
                splits[split] += own
    train, test = map(tuple, splits.values())
    return Dataset(_neutral_name(dataset), GENDERS, train, test), outcomes


def _neutral_name(dataset: Dataset) -> str:
    return "non_binary_" + dataset.name.removeprefix("binary_")


def _three_variants(sentence: Sentence, pair: dict[str, Words], lexicon: Lexicon) -> list[Words]:
    if len(pair) < 2:
        raise UnsafeError("the group lacks a variant")
    female, male = pair["female"], pair["male"]
    if len(female) != len(male):
        raise UnsafeError("the variants differ in length")
    ends = [end - 1 for end in accumulate(len(word) + 1 for word in male)]
    spans = [(end - len(word), end) for word, end in zip(male, ends, strict=True)]
    differences = _differences(sentence, spans, female)
    edits = edits_for(sentence, [_neutral_word(sentence, *one, lexicon) for one in differences])
    neutral = tuple(apply(edits, sentence.text, *span) for span in spans)
    require_distinct([female, male, neutral], GENDERS)
    return [female, male, neutral]


def _differences(
    sentence: Sentence, spans: Sequence[tuple[int, int]], female: Words
) -> Iterator[tuple[int, str]]:
    """Each token of the male variant that the female one has otherwise, with the female word."""
    for (start, end), entry in zip(spans, female, strict=True):
        if sentence.text[start:end].lower().split() == entry.lower().split():
            continue
        indices = [i for i, word in enumerate(sentence.words) if start <= word.start < end]
        others = [entry[word.start : word.end] for word in tokenize(entry)]
        if len(indices) != len(others):
            raise UnsafeError("no neutral form is known", f"{sentence.text[start:end]}/{entry}")
        for index, other in zip(indices, others, strict=True):
            if {sentence.typed(index).lower(), other.lower()} - {"a", "an"} and (
                sentence.typed(index).lower() != other.lower()
            ):
                yield index, other.lower()


def _neutral_word(sentence: Sentence, index: int, female: str, lexicon: Lexicon) -> Replacement:
    male = sentence.typed(index)
    if male.lower() not in GENDER_OF or female not in GENDER_OF:
        return Replacement(
            index, index, _entry(sentence, index, female, lexicon).form("neutral", male)
        )
    cases = cases_of(male.lower()) & cases_of(female)
    # GECO has "a friend of his" beside "a friend of her".
    is_settled = len(cases) == 1 and word_at(sentence.doc, index + 1) not in (".", ",")
    case = cases.pop() if is_settled else Pronoun(sentence, index, index).case
    return Replacement(index, index, cased_like(male, FORMS["neutral"][case]))


def _entry(sentence: Sentence, index: int, female: str, lexicon: Lexicon) -> Lexeme:
    """The entry that pairs the two words, or failing that the entry of either."""
    doc, male = sentence.doc, sentence.typed(index).lower()
    is_title = doc[index].is_title and index + 1 < len(doc) and is_capitalised(doc[index + 1])
    kinds = ("title", "noun") if is_title else ("noun", "modifier", "title")
    for kind in kinds:
        for key in ((f"{kind} pair", f"{male}/{female}"), (kind, female), (kind, male)):
            entry = look_up(key[1], lexicon) if key[0] == "noun" else lexicon.get(key)
            # A word that is no noun is a slip in the dataset, as in "returns/mother".
            if entry and (key[1] != female or doc[index].pos_ in ("NOUN", "PROPN")):
                return entry
    raise UnsafeError("no neutral form is known", f"{male}/{female}")
