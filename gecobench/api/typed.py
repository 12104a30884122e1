"""From what a user types into `explain` to a row's words, and to the model's view of them."""

import re
import reprlib
from dataclasses import replace
from functools import partial

import numpy as np

from gecobench.data.dataset import Continuation, Row
from gecobench.data.layout import Layout, gaps_in, laid_out, text_of
from gecobench.data.values import MAX_CHARACTERS, MAX_WORDS
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.checks import check_two_texts, refusing
from gecobench.models.classifier import Classifier
from gecobench.models.transformer import TransformerClassifier
from gecobench.models.zero_shot import NextWordClassifier, ZeroShotClassifier
from gecobench.tasks.words import Splitter, split_at_spaces, split_english

Words = tuple[str, ...]


def read_typed(
    model: Classifier,
    sentence: object,
    split: Splitter | None,
    *,
    sentence_pair: object,
    **asked: object,
) -> tuple[Classifier, Words, Continuation | None]:
    """Return the view of the model for a typed sentence, its words, and any answer.

    `split` is how its dataset was split, if it has one. `asked` has the answer, the foil and the
    question, each a text or None.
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
        return _prompt(model, sentence, Continuation(**texts), split)

    words = partial(_words, split=split or partial(_with_exact_tokens, model))
    if sentence_pair is None:
        return model, words(sentence), None
    first, second = words(sentence), words(sentence_pair)
    if not (first and second):
        raise InputError("each of the two texts needs a word")
    view = model if model.encoding.separator else _for_two_texts(model, has_data=bool(split))
    return view, laid_out(first + second, Layout(second=len(first))), None


def listed_words(sentence: object, split: Splitter) -> Words:
    """Return the words of a text, or of a list of them."""
    if isinstance(sentence, str):
        if len(sentence) > MAX_CHARACTERS:
            raise InputError(f"the sentence has over {MAX_CHARACTERS:,} characters; shorten it")
        return split(sentence)
    if isinstance(sentence, list | tuple | np.ndarray) and all(
        isinstance(word, str) for word in sentence
    ):
        return tuple(map(str, sentence))
    raise InputError(
        "explain takes one sentence: a text, a list of words, or a row such as"
        f" classifier.rows().iloc[0], not {' '.join(reprlib.repr(sentence).split())}"
    )


def _with_exact_tokens(model: Classifier, text: str) -> Words:
    """Split at spaces, and where a script has none. The model must get the text's own tokens."""
    words = tuple(word for chunk in text.split() for word in split_at_spaces(chunk))
    if model.encoding.ids(words) != model.encoding.ids(text.split()):
        raise InputError(
            "the text is written without spaces, and spaces between its words would change its"
            " tokens; give a list of words, which the model then reads with spaces"
        )
    return words


def check_length(model: Classifier, words: Words) -> None:
    encoding = model.encoding
    if not any(map(encoding.pieces, words)):
        raise InputError("the sentence is empty: it has no word that the model can read")
    if (length := encoding.length(words)) > encoding.max_tokens:
        raise InputError(
            f"the sentence has {length:,} tokens, special and prompt tokens included, but the"
            f" model takes {encoding.max_tokens:,}; shorten it"
        )


def _words(sentence: object, split: Splitter) -> Words:
    words = listed_words(sentence, split)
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
    model: NextWordClassifier, prompt: object, asked: Continuation, split: Splitter | None
) -> tuple[Classifier, Words, Continuation]:
    # A prompt reaches the model as written, and the usual way drops invisible characters.
    split = split_at_spaces if split is split_at_spaces else split_english
    given = _words(prompt, split)
    text = prompt if isinstance(prompt, str) else text_of(given)
    bare = (
        _prompt_words(model, text, split) if isinstance(prompt, str) else [w.strip() for w in given]
    )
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


def _prompt_words(model: NextWordClassifier, text: str, split: Splitter) -> list[str]:
    """Split a prompt. A marker is one word, and so are neighbours that share a token."""
    added = model.tokenizer.added_tokens_decoder.values()
    markers = sorted({own.content.strip() for own in added} - {""}, key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, markers)) or '(?!)'})", text)
    pieces = [w for at, own in enumerate(parts) for w in ([own] if at % 2 else split(own))]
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
