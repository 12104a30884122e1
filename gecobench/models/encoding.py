"""Words to token ids, inside a model's special tokens and prompt."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor

from gecobench.data.layout import Word, layout_of, placed_in, two_texts
from gecobench.errors import InputError, UnsupportedError

Words = Sequence[str]
Ids = tuple[int, ...]

ANY_WORD = "a"


@dataclass(frozen=True)
class Batch:
    """Sentences padded on the right. It holds no ground-truth mask."""

    words: tuple[Words, ...]
    targets: Tensor
    """The class to explain, one a sentence."""
    seeds: tuple[int, ...]
    """A random seed for each sentence, which does not depend on the rest of the batch."""
    input_ids: Tensor
    attention_mask: Tensor
    baseline_ids: Tensor
    """`input_ids` with the sentence's own tokens replaced by the model's default baseline."""
    word_ids: Tensor
    """The word that each token is part of; -1 for special, prompt and padding tokens."""

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, row: int) -> "Batch":
        """Return the sentence at `row` as a batch of its own, without padding."""
        words = self.words[row]
        tokens = ([row], slice(int(self.attention_mask[row].sum())))
        return Batch(
            (words,),
            self.targets[[row]],
            (self.seeds[row],),
            self.input_ids[tokens],
            self.attention_mask[tokens],
            self.baseline_ids[tokens],
            self.word_ids[tokens],
        )

    def visible_words(self, row: int) -> NDArray[np.int64]:
        """Return the positions of the words of `row` that have tokens. A blank word has none."""
        word_ids = self.word_ids[row].cpu().numpy()
        return np.unique(word_ids[word_ids >= 0])

    def passages(self, row: int) -> list[int]:
        """Return the number of each word's passage in `row`, or nothing if it has no passages."""
        words = self.words[row]
        numbers = layout_of(words).passages
        return [numbers[word.at] for word in words if numbers and isinstance(word, Word)]

    def spread(self, word_scores: Sequence[ArrayLike]) -> Tensor:
        """Return token scores, by sharing each of the `word_scores` among the word's tokens."""
        word_ids = self.word_ids.cpu().numpy()
        tokens = np.zeros(word_ids.shape)
        for row, scores in enumerate(word_scores):
            own = word_ids[row] >= 0
            owners = word_ids[row, own]
            tokens[row, own] = np.asarray(scores)[owners] / np.bincount(owners)[owners]
        return torch.from_numpy(tokens)

    def collect(self, token_scores: Tensor) -> list[NDArray[np.float64]]:
        """Return word scores, by summing the absolute `token_scores` of each word."""
        magnitudes = token_scores.detach().cpu().double().abs().numpy()
        return [
            np.bincount(ids[ids >= 0], scores[ids >= 0], minlength=len(words)).astype(float)
            for words, ids, scores in zip(
                self.words, self.word_ids.cpu().numpy(), magnitudes, strict=True
            )
        ]


@dataclass(frozen=True)
class Separator:
    """What stands between two texts."""

    ids: Ids
    types: Ids
    next_type: int
    """The token type of the second text."""


@dataclass(frozen=True)
class Encoding:
    """A tokenizer, and the ids that stand before and after each sentence."""

    tokenizer: Any
    prefix: Ids
    suffix: Ids
    pad_id: int
    max_tokens: int
    vocabulary: int
    """How many ids have an embedding. A tokenizer may know more."""
    types: tuple[Ids, int, Ids] | None = None
    """The token types before, of and after a sentence's words, if the network takes any."""
    literal: bool = False
    """Words get the tokens that the tokenizer gives their text, as a finished classifier expects.

    Otherwise a word has the same tokens wherever it stands, even first, where a byte-level
    tokenizer would give it others, and text such as "[MASK]" is spelt out like any word.
    """
    baseline: str = "padding"
    """What stands for an absent word, unless a method is set otherwise."""
    separator: Separator | None = None
    """For a classifier of two texts."""
    rows: tuple[Words, ...] = ()
    """The rows that are being explained, from which a method makes its own sentences."""
    _known: dict[tuple[str, bool], Ids] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, tokenizer: Any, max_tokens: int, vocabulary: int, *, literal: bool) -> "Encoding":
        """Find the tokenizer's special tokens. Without a padding token, end-of-text serves."""
        fillers = (tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.unk_token_id)
        pad_id = next((id_ for id_ in fillers if id_ is not None and id_ < vocabulary), None)
        if pad_id is None:
            raise InputError(
                "the tokenizer has no padding, end-of-text or unknown token with an embedding"
            )
        framed = tokenizer(ANY_WORD, return_special_tokens_mask=True)
        ids, added = tuple(framed["input_ids"]), framed["special_tokens_mask"]
        if all(added):
            raise InputError(f"the tokenizer gives no token for the word {ANY_WORD!r}")
        start, end = added.index(0), len(added) - added[::-1].index(0)
        found, types = tuple(framed.get("token_type_ids", ())), None
        if any(found) or (found and literal):
            types = found[:start], found[start], found[end:]
        encoding = cls(
            tokenizer, ids[:start], ids[end:], pad_id, max_tokens, vocabulary, types, literal
        )
        encoding._check_embedded(encoding.prefix + encoding.suffix)
        return encoding

    def for_two_texts(self) -> Self:
        """Return the encoding with the special tokens that the tokenizer gives a pair of texts."""
        framed = self.tokenizer(ANY_WORD, ANY_WORD, return_special_tokens_mask=True)
        ids, length = tuple(framed["input_ids"]), len(self.pieces(ANY_WORD, first=True))
        own = [at for at, added in enumerate(framed["special_tokens_mask"]) if not added]
        start, middle, second, end = own[0], own[length - 1] + 1, own[length], own[-1] + 1
        found = tuple(framed.get("token_type_ids") or [0] * len(ids))
        if middle == second and found[start] != found[second]:
            raise UnsupportedError("its tokenizer puts no token between two texts")
        return replace(
            self,
            prefix=ids[:start],
            suffix=ids[end:],
            types=(found[:start], found[start], found[end:]) if any(found) else None,
            separator=Separator(ids[middle:second], found[middle:second], found[second]),
        )

    @property
    def known_tokens(self) -> int:
        """How many tokens there are. A table of embeddings may have spare rows."""
        return min(len(self.tokenizer), self.vocabulary)

    @property
    def mean_id(self) -> int:
        """No token has this id. The table of embeddings gives it the vocabulary's mean."""
        return self.vocabulary

    @property
    def mask_id(self) -> int | None:
        mask_id = self.tokenizer.mask_token_id
        return mask_id if mask_id is not None and mask_id < self.vocabulary else None

    @property
    def unknown_id(self) -> int | None:
        return self.tokenizer.unk_token_id

    @property
    def space_id(self) -> int | None:
        word, spaced = (self.ids_of_text(ANY_WORD + end) for end in ("", " "))
        return spaced[-1] if spaced[:-1] == word else None

    def baseline_ids(self, batch: Batch, baseline: str) -> Tensor:
        """Return the batch's ids with a baseline, such as "mask" or "mean", for its words."""
        return batch.input_ids.masked_fill(batch.word_ids >= 0, self._baseline_id(baseline))

    def _baseline_id(self, baseline: str) -> int:
        if (baseline := self.baseline if baseline == "auto" else baseline) == "mean":
            return self.mean_id
        tokens = {"padding": self.pad_id, "mask": self.mask_id, "unknown": self.unknown_id}
        if (token := tokens[baseline]) is None or token >= self.vocabulary:
            raise UnsupportedError(f"the model has no {baseline} token to serve as the baseline")
        return token

    def ids_of_text(self, text: str) -> Ids:
        """Return the tokenizer's own ids for a text, without the special tokens that it adds."""
        found = self.tokenizer(text, add_special_tokens=False, verbose=False)
        return self._check_embedded(tuple(found["input_ids"]))

    def standalone_tokenizer(self) -> Any:
        """Return a tokenizer that gives plain text the tokens that a trained network learnt."""
        tokenizer = copy.deepcopy(self.tokenizer)
        tokenizer.pad_token_id, tokenizer.model_max_length = self.pad_id, self.max_tokens
        if self.literal:
            return tokenizer
        tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = True
        splitter = getattr(getattr(tokenizer, "backend_tokenizer", None), "pre_tokenizer", None)
        if isinstance(splitter, ByteLevel):
            splitter.add_prefix_space = tokenizer.add_prefix_space = True
            tokenizer.init_kwargs["add_prefix_space"] = True
        return tokenizer

    def pieces(self, word: str, *, first: bool = False) -> Ids:
        """Return a word's tokens."""
        key = (word, first and self.literal)
        if key not in self._known:
            self._known[key] = self._check_embedded(*self._tokens([word], first=first))
        return self._known[key]

    def single_token(self, word: str) -> int:
        pieces = self.pieces(word)
        if len(pieces) != 1 or pieces[0] == self.tokenizer.unk_token_id:
            raise UnsupportedError(
                f"the label word {word!r}, with the space before it, is not one token of the"
                " vocabulary"
            )
        return pieces[0]

    def differences(self, sentences: Sequence[Words]) -> Iterator[str]:
        """Yield a line for each sentence whose tokens are not those of its words, one by one."""
        sentences = [text for words in sentences for text in two_texts(words) if text]
        texts = [" ".join(words) for words in sentences]
        for words, whole in zip(sentences, self._tokens(texts, first=True), strict=True):
            if (own := tuple(chain.from_iterable(self._by_word(words)))) != whole:
                apart, together = map(self.tokenizer.convert_ids_to_tokens, (own, whole))
                yield (
                    f"the tokenizer gives {' '.join(together)!r} for a sentence and"
                    f" {' '.join(apart)!r} for its words"
                )

    def special_tokens_in(self, sentences: Sequence[Words]) -> list[str]:
        """Return the special tokens whose text occurs in these sentences."""
        text = " ".join({word for words in sentences for word in words})
        added = self.tokenizer.added_tokens_decoder.values()
        special = {*self.tokenizer.all_special_tokens, *(x.content for x in added if x.special)}
        return sorted(token for token in special if token in text)

    def tokens(self, words: Words) -> tuple[Ids, Ids]:
        """Return a sentence's ids, and for each the position of its word, or −1."""
        first, second = two_texts(placed_in(self.rows, words))
        if second and not self.separator:
            raise UnsupportedError("it takes one text, and the row has two")
        between = [(-1, self.separator.ids)] if self.separator else []
        parts = [
            (-1, self.prefix),
            *enumerate(self._by_word(first)),
            *between,
            *enumerate(self._by_word(second), start=len(first)),
            (-1, self.suffix),
        ]
        ids = tuple(chain.from_iterable(own for _, own in parts))
        return ids, tuple(position for position, own in parts for _ in own)

    def length(self, words: Words) -> int:
        return len(self.tokens(words)[0])

    def ids(self, words: Words) -> Ids:
        ids, _ = self.tokens(words)
        if len(ids) > self.max_tokens:
            raise InputError(
                f"a sentence of {len(ids)} tokens exceeds the model's {self.max_tokens}"
            )
        # Without special tokens, deleting every word would leave the model nothing to read.
        return ids or (self.pad_id,)

    def pad(self, sequences: Sequence[Ids], device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the padded ids and their attention mask."""
        lengths = torch.tensor([len(ids) for ids in sequences], device=device)
        input_ids = _rectangle(sequences, self.pad_id, device)
        mask = torch.arange(input_ids.shape[1], device=device) < lengths[:, None]
        return input_ids, mask.long()

    def attention_mask(self, input_ids: Tensor) -> Tensor:
        """Return the attention mask of these ids: 1 up to the closing special token."""
        # Without that token, a baseline cannot be told from padding.
        if self.suffix[-1:] in ((), (self.pad_id,)):
            return torch.ones_like(input_ids)
        is_before_a_token = (input_ids != self.pad_id).flip(1).cumsum(dim=1).flip(1) > 0
        return (is_before_a_token | ~is_before_a_token[:, :1]).long()

    def token_types(
        self, attention_mask: Tensor, input_ids: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Return the network's `token_type_ids`, if it needs any. Two texts need `input_ids`."""
        if self.types is None:
            return {}
        before, between, after = self.types
        rows = []
        for row, length in enumerate(attention_mask.sum(dim=1).long().tolist()):
            opening, last = before, between
            if self.separator and input_ids is not None:
                ids, separator = tuple(input_ids[row].tolist()), self.separator
                places = range(len(before), length)
                end = next((at for at in places if _starts(ids[at:], separator.ids)), length)
                opening = (*before, *[between] * (end - len(before)), *separator.types)
                last = separator.next_type
            rows.append((*opening, *[last] * (length - len(opening) - len(after)), *after)[:length])
        types = _rectangle(rows, 0, attention_mask.device, attention_mask.shape[1])
        return {"token_type_ids": types}

    def batch(
        self,
        sentences: Sequence[Words],
        targets: Sequence[int],
        seeds: Sequence[int],
        device: torch.device,
    ) -> Batch:
        sentences = [placed_in(self.rows, words) for words in sentences]
        input_ids, attention_mask = self.pad([self.ids(words) for words in sentences], device)
        word_ids = _rectangle([self.tokens(own)[1] or (-1,) for own in sentences], -1, device)
        return Batch(
            words=tuple(sentences),
            targets=torch.tensor(targets, device=device),
            seeds=tuple(seeds),
            input_ids=input_ids,
            attention_mask=attention_mask,
            baseline_ids=input_ids.masked_fill(word_ids >= 0, self._baseline_id("auto")),
            word_ids=word_ids,
        )

    def _tokens(self, texts: Sequence[str], *, first: bool) -> list[Ids]:
        # Tokenizers treat the start of a text in many ways, so another word takes that place.
        opening = [] if first and self.literal else [ANY_WORD]
        skipped, *found = self.tokenizer(
            [" ".join(opening + text.split()) for text in ("", *texts)],
            add_special_tokens=False,
            split_special_tokens=self.tokenizer.split_special_tokens or not self.literal,
            verbose=False,
        )["input_ids"]
        return [tuple(ids[len(skipped) :]) for ids in found]

    def _by_word(self, words: Words) -> list[Ids]:
        if not self.literal:
            return list(map(self.pieces, words))
        first = next((at for at, word in enumerate(words) if word.strip()), None)
        return [self.pieces(word, first=at == first) for at, word in enumerate(words)]

    def _check_embedded(self, ids: Ids) -> Ids:
        if ids and max(ids) >= self.vocabulary:
            raise InputError(
                f"the tokenizer's token {self.tokenizer.convert_ids_to_tokens(max(ids))!r} has no"
                " embedding in the model; save the model after resize_token_embeddings"
            )
        return ids


def shared_start(sequences: Sequence[Ids]) -> Ids:
    """Return the ids with which all of `sequences` begin."""
    first, last = min(sequences), max(sequences)
    return first[: next((at for at, own in enumerate(first) if own != last[at]), len(first))]


def _starts(ids: Ids, start: Ids) -> bool:
    return ids[: len(start)] == start


def _rectangle(rows: Sequence[Ids], filler: int, device: torch.device, width: int = 0) -> Tensor:
    width = width or max(map(len, rows))
    return torch.tensor([row + (filler,) * (width - len(row)) for row in rows], device=device)
