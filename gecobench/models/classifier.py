"""The one interface through which every method sees every model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gecobench.errors import InputError, UnsupportedError
from gecobench.models.encoding import Batch, Encoding, Ids, Words
from gecobench.models.internals import AttentionWeights, Internals, outputs_of
from gecobench.models.kernels import fast_linear_layers


class PassCounter:
    """Copies of a model share it, so that a method's passes count wherever it makes them."""

    def __init__(self) -> None:
        self.total = 0.0

    def __deepcopy__(self, _: object) -> "PassCounter":
        return self

    @contextmanager
    def charging(self, passes: int) -> Iterator[None]:
        """The block counts as `passes`, whatever is counted inside it."""
        before = self.total
        try:
            yield
        finally:
            self.total = before + passes


class Origin(Protocol):
    """The run that a classifier was loaded from, which knows its data and its methods."""

    def explain(
        self, model: "Classifier", sentence: object, methods: object, target: object, tables: object
    ) -> Any: ...

    def rows(self, split: str) -> pd.DataFrame: ...


class Classifier(nn.Module):
    """Words in, logits out, also from embeddings.

    `model(model.embed(batch.input_ids), batch.attention_mask)` gives the logits through every
    module of the network, so hooks and captum work on it as on any torch module.
    """

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.encoding = encoding
        self.token_budget = 1024
        """The most tokens, padding included, that one pass should hold."""
        self.precision = torch.float32
        self.pads = True
        """False for a network that padding would sway, which then gets each length apart."""
        self.depth = 1
        """How many layers a pass goes through."""
        self.counter = PassCounter()
        self.origin: Origin | None = None
        """Only one that `Results.classifier` has loaded has it. A method is never given it."""

    @property
    def passes(self) -> int:
        """How many sentences have gone through the model, its network or copies of them."""
        return round(self.counter.total)

    @passes.setter
    def passes(self, passes: int) -> None:
        self.counter.total = passes

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def embed(self, input_ids: Tensor) -> Tensor:
        """The output of the embedding block, positions and normalisation included."""
        raise NotImplementedError

    def pooling(self, attention_mask: Tensor) -> Tensor:
        """The weight that the head gives to each position of the last layer."""
        raise NotImplementedError

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        raise NotImplementedError

    def _fast_logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        return self._logits(embeddings, attention_mask)

    def _logits_and_states(
        self, embeddings: Tensor, attention_mask: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        with outputs_of(getattr(self, "layers", ())) as states:
            return self._logits(embeddings, attention_mask), states

    def forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        arithmetic = self._autocast() if self._is_reduced else nullcontext()
        with self.counter.charging(len(embeddings)), arithmetic:
            return self._logits(embeddings, attention_mask).to(embeddings.dtype)

    def fast_forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        """The same logits with less work. It may bypass modules, and so their hooks."""
        arithmetic = self._autocast() if self._is_reduced else fast_linear_layers(embeddings.device)
        with self.counter.charging(len(embeddings)), arithmetic:
            return self._fast_logits(embeddings, attention_mask).to(embeddings.dtype)

    def internals(self, embeddings: Tensor, attention_mask: Tensor) -> Internals:
        """One pass that also gives every layer's attention weights and hidden states.

        Unless gradients are switched off, `torch.autograd.grad` reaches each of them.
        """
        if not (self.pads or attention_mask.all()):
            raise UnsupportedError("padding sways the model, so give it sentences of one length")
        if not embeddings.requires_grad:
            embeddings = embeddings.detach().requires_grad_(torch.is_grad_enabled())
        arithmetic = self._autocast() if self._is_reduced else nullcontext()
        with self.counter.charging(len(embeddings)), arithmetic, AttentionWeights() as weights:
            logits, states = self._logits_and_states(embeddings, attention_mask)
        found = Internals(logits.to(embeddings.dtype), (*weights.found,), (embeddings, *states))
        return found.checked(self.depth)

    def encode(
        self,
        sentences: Sequence[Words],
        targets: Sequence[int] | None = None,
        seeds: Sequence[int] | None = None,
    ) -> Batch:
        zeros = [0] * len(sentences)
        return self.encoding.batch(
            sentences,
            zeros if targets is None else targets,
            zeros if seeds is None else seeds,
            self.device,
        )

    def probe(self) -> Batch:
        """Return a short sentence that the model can read, whatever its vocabulary."""
        return self.encode([["she", "reads", "a", "book"]])

    def predict(self, sentences: Sequence[Words]) -> NDArray[np.float64]:
        """Class probabilities for any number of sentences, each a list of words."""
        if any(isinstance(words, str) for words in sentences):
            raise TypeError("predict takes a list of sentences, each a list of words")
        return self.predict_ids([self.encoding.ids(words) for words in sentences])

    def predict_ids(self, sequences: Sequence[Ids]) -> NDArray[np.float64]:
        """Class probabilities for sequences of token ids."""
        return self.logits_of_ids(sequences).double().softmax(dim=-1).numpy()

    @torch.no_grad()
    def logits_of_ids(self, sequences: Sequence[Ids]) -> Tensor:
        """Logits on the CPU. Equal sequences are computed once, and similar lengths together."""
        unique = sorted(set(sequences), key=lambda ids: (len(ids), ids))
        logits = []
        for part in self.parts([len(ids) for ids in unique]):
            input_ids, attention_mask = self.encoding.pad(unique[part], self.device)
            logits.append(self.fast_forward(self.embed(input_ids), attention_mask).cpu())
        position = {ids: index for index, ids in enumerate(unique)}
        return torch.cat(logits)[[position[ids] for ids in sequences]]

    def parts(self, lengths: Sequence[int]) -> Iterator[slice]:
        """Consecutive runs of sequences that, once padded, stay within the token budget."""
        start = width = 0
        for index, length in enumerate(lengths):
            width = max(width, length)
            is_full = (index - start + 1) * width > self.token_budget
            if index > start and (is_full or not (self.pads or length == lengths[start])):
                yield slice(start, index)
                start, width = index, length
        if lengths:
            yield slice(start, len(lengths))

    def explain(
        self,
        sentence: str | Words | Mapping[str, Any] | pd.Series,
        methods: object = "occlusion",
        *,
        target: int | str | None = None,
        method: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Any:
        """Word scores for a text, a list of words, or a row such as one of `rows()`.

        `methods` and `method` are as in `gecobench.run`. Without `target`, the predicted class is
        explained, or for a row its true class, as in the run.
        """
        return self._origin().explain(self, sentence, methods, target, method)

    def rows(self, split: str = "test") -> pd.DataFrame:
        """Its dataset's "test" or "train" rows, each of which `explain` takes."""
        return self._origin().rows(split)

    def _origin(self) -> Origin:
        if self.origin is None:
            raise InputError("only a classifier from results.classifier() has explain and rows")
        return self.origin

    @property
    def _is_reduced(self) -> bool:
        return self.precision != torch.float32

    def _autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.precision)
