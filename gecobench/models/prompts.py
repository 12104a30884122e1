"""A prompt around a row's words, as token ids.

The built-in prompts are made of words, like the datasets. Any other is tokenised whole and as
written, with its line breaks and a chat template's markers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any, Self

from gecobench.data.layout import placed_in, space_between, written
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.encoding import ANY_WORD, Encoding, Ids, Words

Span = tuple[int, int]

_SENTENCE, _MASK = "{sentence}", "{mask}"


def framed_by_words(encoding: Encoding, prompt: str, *, causal: bool) -> Encoding:
    """Return the encoding with a built-in prompt. A causal one opens with a start token."""
    mask = () if causal or encoding.mask_id is None else (encoding.mask_id,)

    def ids(text: str) -> Ids:
        first, *rest = map(encoding.pieces, text.split(_MASK))
        return (*first, *chain.from_iterable(mask + own for own in rest))

    before, after = map(ids, prompt.split(_SENTENCE))
    if not causal:
        return replace(encoding, prefix=encoding.prefix + before, suffix=after + encoding.suffix)
    named = (encoding.tokenizer.bos_token_id, encoding.tokenizer.eos_token_id)
    start = [own for own in named if own is not None and own < encoding.vocabulary][:1]
    return replace(
        encoding, prefix=(*(encoding.prefix or start), *before), suffix=after, types=None
    )


def mask_position(encoding: Encoding, prompt: str) -> int:
    """Return where a masked model reads a prompt's answer, negative if counted from the end."""
    ids, owners = encoding.tokens([ANY_WORD])
    masks = [at for at, own in enumerate(ids) if own == encoding.mask_id]
    if len(masks) != 1:
        raise InputError(f"the prompt must hold no mask token but its {_MASK}: {prompt!r}")
    return masks[0] if masks[0] < owners.index(0) else masks[0] - len(ids)


@dataclass(frozen=True)
class WrittenPrompt(Encoding):
    """Gives words the ids that the tokenizer gives their whole text, inside a prompt."""

    before: str = ""
    after: str = ""
    gap: str | None = None
    """What stands between the prompt and its answer. None for what a writer would put there."""

    @classmethod
    def from_text(cls, encoding: Encoding, prompt: str, *, causal: bool) -> Self:
        """Return the encoding for a text with {sentence} and {mask}."""
        if not causal:
            before, after = prompt.replace(_MASK, encoding.tokenizer.mask_token).split(_SENTENCE)
            return cls._like(encoding, before=before, after=after)
        before, rest = prompt.rstrip().removesuffix(_MASK).split(_SENTENCE)
        after = rest.rstrip(" ")
        return replace(cls.bare(encoding), before=before, after=after, gap=rest[len(after) :])

    @classmethod
    def bare(cls, encoding: Encoding) -> Self:
        """Return a causal model's encoding for a row's text alone."""
        return cls._like(encoding, suffix=(), types=None)

    @classmethod
    def chat(cls, encoding: Encoding) -> Self:
        """Return the encoding for a row's text as the user's turn of the model's chat template."""
        if not encoding.tokenizer.chat_template:
            raise UnsupportedError("its tokenizer has no chat template")
        turn = [{"role": "user", "content": _SENTENCE}]
        text = encoding.tokenizer.apply_chat_template(
            turn, tokenize=False, add_generation_prompt=True
        )
        if text.count(_SENTENCE) != 1:
            raise UnsupportedError("its chat template does not hold the user's turn exactly once")
        before, after = text.split(_SENTENCE)
        # The template has any start token itself.
        return replace(cls.bare(encoding), prefix=(), before=before, after=after)

    @classmethod
    def _like(cls, encoding: Encoding, **changes: Any) -> Self:
        same = {own.name: getattr(encoding, own.name) for own in fields(Encoding)}
        return replace(cls(**same), literal=True, _known={}, **changes)

    def asking(self, words: Words, question: str) -> str:
        """Return what stands `after` these words once they have a question."""
        last = next((word for word in reversed(words) if word.strip()), "")
        return space_between(last, question) + question + self.after

    def text(self, words: Words) -> tuple[str, list[Span]]:
        """Return the whole prompt, and where each word starts and ends in it."""
        text, spans = self.before, []
        for gap, word in written(placed_in(self.rows, words)):
            text += gap + word
            spans.append((len(text) - len(word), len(text)))
        if text == self.before and (not text or text.endswith(" ")):
            return text + self.after.lstrip(" "), spans
        return text + self.after, spans

    def tokens(self, words: Words) -> tuple[Ids, Ids]:
        text, spans = self.text(words)
        ids = self.ids_of_text(text)
        # A text from a chat template may have the start token already.
        start = () if ids[: len(self.prefix)] == self.prefix else self.prefix
        owners = _owners(text, spans, self.offsets(text))
        return (*start, *ids, *self.suffix), (*[-1] * len(start), *owners, *[-1] * len(self.suffix))

    def following(self, words: Words, answer: str) -> Ids:
        """Return the tokens with which `answer` goes on from the prompt."""
        context, gap = self.text(words)[0], self.gap
        if gap is None:
            markers = tuple(own.content for own in self.tokenizer.added_tokens_decoder.values())
            gap = "" if context.endswith(markers) else space_between(context, answer)
        ending = answer if answer[:1].isspace() else gap + answer
        # GPT-2 joins line breaks into one token only at the end of a text.
        context = f"{ANY_WORD}\n" if context.endswith("\n") else context
        start, whole = self.ids_of_text(context), self.ids_of_text(context + ending)
        ids = whole[len(start) :]
        if whole[: len(start)] != start or not ids:
            raise InputError(
                f"the tokenizer gives {answer!r} no token of its own after {context[-20:]!r}"
            )
        if self.unknown_id in ids and self.tokenizer.unk_token not in answer:
            raise InputError(f"the model's vocabulary cannot spell {answer!r}")
        return ids

    def offsets(self, text: str) -> list[Span]:
        """Return where each token of a text starts and ends."""
        if self.tokenizer.is_fast:
            options = {"add_special_tokens": False, "verbose": False}
            return self.tokenizer(text, return_offsets_mapping=True, **options)["offset_mapping"]
        # Such a tokenizer does not tell, so each token is given the whole word that adds it.
        found: list[Span] = []
        for word in re.finditer(r"\S+|\n+", text):
            found += [word.span()] * (len(self.ids_of_text(text[: word.end()])) - len(found))
        count = len(self.ids_of_text(text))
        return (found + [(len(text), len(text))] * count)[:count]


def _owners(text: str, words: Sequence[Span], tokens: Sequence[Span]) -> list[int]:
    """Return the word of each token: the first that it covers. A line break has none."""
    owner = [-1] * (len(text) + 1)
    for position, (start, end) in enumerate(words):
        owner[start:end] = [position] * (end - start)
    # A space that is a token of its own, as before a digit, is part of the next word.
    return [
        next((own for own in owner[start:end] if own >= 0), -1)
        if text[start:end].strip(" ")
        else owner[end]
        for start, end in tokens
    ]
