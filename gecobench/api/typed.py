"""From what a user types into `explain` to a row's words, and to the model's view of them."""

import re
import reprlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gecobench.data.dataset import Continuation, Row
from gecobench.data.layout import Layout, gaps_in, laid_out, text_of
from gecobench.data.values import MAX_CHARACTERS, MAX_WORDS, visible
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.checks import check_two_texts, refusing
from gecobench.models.classifier import Classifier
from gecobench.models.transformer import TransformerClassifier
from gecobench.models.zero_shot import NextWordClassifier, ZeroShotClassifier
from gecobench.tasks.english import tokenize

Words = tuple[str, ...]


def read_typed(
    model: Classifier, sentence: object, *, has_data: bool, sentence_pair: object, **asked: object
) -> tuple[Classifier, Words, Continuation | None]:
    """Return the view of the model for a typed sentence, its words, and any answer.

    `asked` has the answer, the foil and the question. Each is a text or None.
    """
    for name, own in asked.items():
        if own is not None and not isinstance(model, NextWordClassifier):
            raise InputError(
                f"the model predicts classes and not a next word, so it takes no {name}"
            )
        if not isinstance(own, str | None) or (name == "answer" and own == ""):
            raise InputError(f"the {name} must be a text, not {reprlib.repr(own)}")
    if isinstance(model, NextWordClassifier) and sentence_pair is None:
        texts = {name: str(own or "") for name, own in asked.items()}
        return _prompt(model, sentence, Continuation(**texts))

    def words(text: object) -> Words:
        # Without a dataset to be like, a classifier gets exactly the tokens of the text.
        return tuple(text.split()) if isinstance(text, str) and not has_data else _words(text)

    if sentence_pair is None:
        return model, words(sentence), None
    first, second = words(sentence), words(sentence_pair)
    if not (first and second):
        raise InputError("each of the two texts needs a word")
    view = model if model.encoding.separator else _for_two_texts(model, has_data=has_data)
    return view, laid_out(first + second, Layout(second=len(first))), None


def split_words(text: str) -> Iterator[str]:
    """Split as a built dataset does, except that markup such as <i> is kept, since it was typed."""
    end = 0
    for word in tokenize(text):
        yield from filter(visible, text[end : word.start].split())
        yield text[word.start : (end := word.end)]
    yield from filter(visible, text[end:].split())


def listed_words(sentence: object) -> Words:
    """Return the words of a text, or of a list of them."""
    if isinstance(sentence, str):
        if len(sentence) > MAX_CHARACTERS:
            raise InputError(f"the sentence has over {MAX_CHARACTERS:,} characters; shorten it")
        return tuple(split_words(sentence))
    if isinstance(sentence, list | tuple | np.ndarray) and all(
        isinstance(word, str) for word in sentence
    ):
        return tuple(map(str, sentence))
    raise InputError(
        "explain takes one sentence: a text, a list of words, or a row such as"
        f" classifier.rows().iloc[0], not {' '.join(reprlib.repr(sentence).split())}"
    )


def check_length(model: Classifier, words: Words) -> None:
    encoding = model.encoding
    if not any(map(encoding.pieces, words)):
        raise InputError("the sentence is empty: it has no word that the model can read")
    if (length := encoding.length(words)) > encoding.max_tokens:
        raise InputError(
            f"the sentence has {length:,} tokens, special and prompt tokens included, but the"
            f" model takes {encoding.max_tokens:,}; shorten it"
        )


def _words(sentence: object) -> Words:
    words = listed_words(sentence)
    # One entry may hold several words, as "parent's sibling" does. If all do, they are sentences.
    if words and all(len(word.split()) > 1 for word in words):
        raise InputError(
            f"explain takes one sentence at a time, and {reprlib.repr(words[0])} is not one word"
        )
    if len(words) > MAX_WORDS:
        raise InputError(f"the sentence has over {MAX_WORDS:,} words; shorten it")
    if any("\ud800" <= character <= "\udfff" for word in words for character in word):
        raise InputError("the sentence holds half of a Unicode surrogate pair")
    return words


def _for_two_texts(model: Classifier, *, has_data: bool) -> Classifier:
    if has_data or isinstance(model, ZeroShotClassifier):
        raise InputError("the model takes one text, so give no sentence_pair")
    assert isinstance(model, TransformerClassifier)
    view = model.view()
    try:
        view.encoding = model.encoding.for_two_texts()
    except UnsupportedError as error:
        raise InputError(f"the model takes no two texts: {error}") from None
    with refusing(model.network.name_or_path):
        check_two_texts(view)
    return view


def _prompt(
    model: NextWordClassifier, prompt: object, asked: Continuation
) -> tuple[Classifier, Words, Continuation]:
    given = _words(prompt)
    text = prompt if isinstance(prompt, str) else text_of(given)
    bare = _prompt_words(model, text) if isinstance(prompt, str) else [w.strip() for w in given]
    gaps, ending = gaps_in(text, bare)
    words = laid_out(bare, Layout(gaps))
    asked = replace(asked, question=ending.strip(" ") + asked.question.rstrip(" "))
    questioned = model.with_question(words, asked.question)
    check_length(questioned, words)
    if asked.answer:
        ((view, _),) = model.views([Row(words, (), 0, 0, asked)])
        return view, words, asked
    ids, answer = questioned.next_word(words)
    foil = questioned.encoding.following(words, asked.foil) if asked.foil else ()
    if foil == ids:
        raise InputError(f"the foil {asked.foil!r} is the model's own next word; give an answer")
    return questioned.answering(ids, foil), words, replace(asked, answer=answer)


def _prompt_words(model: NextWordClassifier, text: str) -> list[str]:
    """Split a prompt. A marker is one word, and so are neighbours that share a token."""
    added = model.tokenizer.added_tokens_decoder.values()
    markers = sorted({own.content.strip() for own in added} - {""}, key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, markers)) or '(?!)'})", text)
    pieces = [w for at, own in enumerate(parts) for w in ([own] if at % 2 else split_words(own))]
    gaps, _ = gaps_in(text, pieces)
    whole, spans = model.encoding.text(laid_out(pieces, Layout(gaps)))
    inside = {at for start, end in model.encoding.offsets(whole) for at in range(start + 1, end)}
    words: list[str] = []
    for piece, gap, (start, _) in zip(pieces, gaps or [" "] * len(pieces), spans, strict=True):
        if words and not gap and start in inside:
            words[-1] += piece
        else:
            words.append(piece)
    return words
