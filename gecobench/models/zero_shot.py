"""A language model as a classifier: of a prompt's label words, or of a row's answer and foil."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from gecobench.errors import InputError
from gecobench.models.classifier import Asking, Internals, SeveralTokensError
from gecobench.models.encoding import Encoding, Ids, Words, shared_start
from gecobench.models.prompts import WrittenPrompt
from gecobench.models.transformer import TransformerClassifier, each_length

_MOST_TOKENS_A_WORD = 8


class ZeroShotClassifier(TransformerClassifier):
    """Gives each class the logit of its label word at `position`, minus `offset`.

    Where a label has several tokens, all get their summed log-probabilities. The network stays
    whole: only during a pass of ours does its head skip the logits that are not read.
    """

    def __init__(
        self, network: Any, encoding: Encoding, labels: Sequence[Ids], position: int = -1
    ) -> None:
        super().__init__(network, encoding)
        self._position, self._labels = position, tuple(labels)
        self.offset = nn.Parameter(torch.zeros(len(labels)), requires_grad=False)
        self._skips_logits = type(network.get_output_embeddings()) is nn.Linear
        try:
            with self.counter.charging(0):
                self._in_one_pass([self.encoding.ids(["a"])])
        except RuntimeError:  # Some heads go on to add a bias of the vocabulary's size.
            self._skips_logits = False

    @property
    def label_ids(self) -> tuple[Ids, ...]:
        return self._labels

    @property
    def identity(self) -> object:
        return super().identity, self.label_ids, self._labels

    def calibrate(self, sentences: Sequence[Words]) -> None:
        """Give every label word a mean logit of 0 over `sentences`. It needs no labels."""
        logits = self.logits_of_ids([self.encoding.ids(words) for words in sentences])
        self.offset.data += logits.double().mean(dim=0).float().to(self.device)

    def reading(self, attention_mask: Tensor) -> dict[str, Any]:
        """Return what another program needs to read one row's classes from the network's logits."""
        position = int(self._positions(attention_mask)[0])
        return {"label_ids": self.label_ids, "position": position, "offsets": self.offset.tolist()}

    def pooling(self, attention_mask: Tensor) -> Tensor:
        self._refuse_several_tokens()
        return super().pooling(attention_mask)

    def internals(self, embeddings: Tensor, attention_mask: Tensor) -> Internals:
        self._refuse_several_tokens()
        return super().internals(embeddings, attention_mask)

    def read(self, logits: Tensor, attention_mask: Tensor) -> Tensor:
        return self._of_classes(self._at_positions(logits, attention_mask)[..., self._read_tokens])

    def _refuse_several_tokens(self) -> None:
        if self._longest > 1:
            raise SeveralTokensError("it needs an answer of one token, or the form (model, batch)")

    @property
    def _longest(self) -> int:
        return max(map(len, self._labels))

    @property
    def _read_tokens(self) -> list[int] | slice:
        """Between single tokens the softmax's divisor cancels, so no other logit is needed."""
        is_single = all(len(ids) == 1 for ids in self._labels)
        return [ids[0] for ids in self._labels] if is_single else slice(None)

    @property
    def _branches(self) -> list[Ids]:
        """The fewest continuations of the prompt in which every label's tokens are predicted."""
        branches: list[Ids] = []
        for ids in sorted(self._labels, key=len, reverse=True):
            if not any(_continues(own, ids) for own in branches):
                branches.append(ids[:-1] + (self.encoding.pad_id,) * (self._longest - len(ids)))
        return branches

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        if self._longest == 1:
            return super()._logits(embeddings, attention_mask)
        return each_length(self._continued, embeddings, attention_mask)

    def _continued(self, embeddings: Tensor, _attention_mask: Tensor) -> Tensor:
        """Return the logits of prompts without padding, each followed by every branch."""
        (sentences, length, _), branches = embeddings.shape, self._branches
        placed = [(self.encoding.pad_id,) * length + own for own in branches]
        endings = self.embed(torch.tensor(placed, device=self.device))[:, length:]
        prompts = embeddings.repeat_interleave(len(branches), dim=0)
        whole = torch.cat([prompts, endings.to(prompts).repeat(sentences, 1, 1)], dim=1)
        return super()._logits(whole, whole.new_ones(whole.shape[:2], dtype=torch.long))

    def _run(self, attention_mask: Tensor) -> Tensor:
        with self._only_read_logits(attention_mask) as calls:
            logits = self.network(**self._stand_in(attention_mask)).logits
        return self._of_classes(logits) if calls else self.read(logits, attention_mask)

    @contextmanager
    def _only_read_logits(self, attention_mask: Tensor) -> Iterator[list[None]]:
        """Have the output layer compute no more than is read, if the head calls it at all."""
        head = self.network.get_output_embeddings()
        calls: list[None] = []

        def forward(hidden: Tensor) -> Tensor:
            calls.append(None)
            weight = head.weight[self._read_tokens]
            bias = None if head.bias is None else head.bias[self._read_tokens]
            return functional.linear(self._at_positions(hidden, attention_mask), weight, bias)

        if not self._skips_logits or "forward" in vars(head):  # A method may have its own there.
            yield calls
            return
        head.forward = forward
        try:
            yield calls
        finally:
            del head.forward

    def _at_positions(self, values: Tensor, attention_mask: Tensor) -> Tensor:
        """Return (sentences, the longest label's tokens, ...) from a value for each position."""
        if values.shape[1] == 1:  # A shortcut has dropped the others, or there are none.
            return values
        last = self._positions(attention_mask)[:, None] - self._skipped
        positions = last + torch.arange(1 - self._longest, 1, device=values.device)
        return values[torch.arange(len(values), device=values.device)[:, None], positions]

    def _of_classes(self, logits: Tensor) -> Tensor:
        return self._of_labels(logits) - self.offset

    def _of_labels(self, logits: Tensor) -> Tensor:
        """Return each label's log-probability, up to a constant. An empty one has 0."""
        if isinstance(self._read_tokens, list):
            return logits[:, 0]
        sums = [functional.logsigmoid(self._odds(logits, ids)).sum(dim=1) for ids in self._labels]
        return torch.stack(sums, dim=1)

    def _odds(self, logits: Tensor, ids: Ids) -> Tensor:
        """Return each token's log-odds, which keep their precision where it is all but certain."""
        branches = self._branches
        branch = next(at for at, own in enumerate(branches) if _continues(own, ids))
        own = logits[branch :: len(branches), : len(ids)].float()
        tokens = torch.tensor(ids, device=own.device).long().expand(len(own), -1)[..., None]
        return own.gather(2, tokens)[..., 0] - own.scatter(2, tokens, -torch.inf).logsumexp(dim=2)


def _continues(branch: Ids, label: Ids) -> bool:
    return branch[: len(label[:-1])] == label[:-1]


class NextWordClassifier(ZeroShotClassifier):
    """A causal model for rows that have their own answers, with a view for each answer and foil.

    In a view, the target's logit is ln p(answer) − ln p(foil), and the other logit is 0. Without a
    foil, it is the answer's log-odds. The model itself has stand-ins, only to be checked with.
    """

    encoding: WrittenPrompt

    def __init__(self, network: Any, encoding: WrittenPrompt) -> None:
        self._target: int | None = None
        self._is_odds = False
        super().__init__(network, encoding, [encoding.pieces(word)[-1:] for word in ("a", ".")])

    @property
    def label_ids(self) -> tuple[Ids, ...]:
        return self._labels[::-1] if self._target else self._labels

    @property
    def identity(self) -> object:
        return super().identity, self._is_odds

    def views(self, rows: Sequence[Asking]) -> Iterator[tuple[Self, list[int]]]:
        if self._target is not None:
            yield from super().views(rows)
            return
        alike: dict[tuple[str, Ids, Ids, int], list[int]] = {}
        for position, row in enumerate(rows):
            assert row.continuation, "either all of a dataset's rows have an answer, or none has"
            asked = self.with_question(row.words, row.continuation.question).encoding
            texts = row.continuation.answer, row.continuation.foil
            answer, foil = (asked.following(row.words, own) if own else () for own in texts)
            if answer == foil:
                raise InputError(f"{texts[0]!r} and {texts[1]!r} are the same tokens to the model")
            alike.setdefault((asked.after, answer, foil, row.target), []).append(position)
        for (after, answer, foil, target), positions in alike.items():
            yield self.view(after=after).answering(answer, foil, target), positions

    def with_question(self, words: Words, question: str) -> Self:
        return self.view(after=self.encoding.asking(words, question))

    def answering(self, answer: Ids, foil: Ids = (), target: int = 0) -> Self:
        """Return the view for these tokens. All but the last of them take room in the model."""
        view = self.view(max_tokens=self.encoding.max_tokens + 1 - max(len(answer), len(foil)))
        view._labels, view._target, view._is_odds = (answer, foil), target, not foil
        view._leading = target if self.lead else None
        return view

    def token_by_token(self) -> list[Self]:
        answer, foil = self._labels
        first = len(shared_start([answer, foil]))  # What they share cancels.
        steps = [(answer[:first], answer[first : first + 1], foil[first : first + 1])]
        steps += [(answer[:at], answer[at : at + 1], ()) for at in range(first + 1, len(answer))]
        steps += [(foil[:at], (), foil[at : at + 1]) for at in range(first + 1, len(foil))]
        views = []
        for earlier, *labels in steps:
            view = self.view(suffix=earlier, max_tokens=self.encoding.max_tokens + len(earlier))
            view._labels, view._is_odds = tuple(labels), False
            views.append(view)
        return views

    def predict(self, sentences: Sequence[Words]) -> NDArray[np.float64]:
        if self._target is None:
            raise InputError("each prompt needs an answer: call explain with answer=")
        return super().predict(sentences)

    @torch.no_grad()
    def next_word(self, words: Words) -> tuple[Ids, str]:
        """Return the tokens and the text of the word that greedy decoding gives next."""
        prompt, text = self.encoding.ids(words), ""
        ids: Ids = ()
        start = len(self.tokenizer.decode(prompt[-1:]))
        for _ in range(min(_MOST_TOKENS_A_WORD, self.encoding.max_tokens + 1 - len(prompt))):
            logits = self.network(input_ids=torch.tensor([prompt + ids], device=self.device)).logits
            longer = (*ids, int(logits[0, -1, : self.encoding.known_tokens].argmax()))
            # Decoded alone, a first token may lose its space.
            written = self.tokenizer.decode(prompt[-1:] + longer)[start:]
            is_whole = text.strip(" ") and not text.endswith("\ufffd")
            if is_whole and not written[len(text) - 1 : len(text) + 1].isalnum():
                break
            ids, text = longer, written
        return ids, text

    def _of_classes(self, logits: Tensor) -> Tensor:
        if self._target is None:
            return super()._of_classes(logits)
        if self._is_odds:
            odds = self._odds(logits, self._labels[0])
            each = functional.logsigmoid(odds)
            # 1 − p is the sum, over the tokens, of the chance that this is the first to differ.
            missing = each.cumsum(dim=1) - each + functional.logsigmoid(-odds)
            explained = each.sum(dim=1) - missing.logsumexp(dim=1)
        else:
            answer, foil = self._of_labels(logits).unbind(dim=1)
            explained = answer - foil
        return functional.pad(explained[:, None], (1, 0) if self._target else (0, 1))
