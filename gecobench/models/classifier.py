"""The one interface through which every method sees every model."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import dropout, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from gecobench.data.dataset import Continuation
from gecobench.data.layout import PLAIN, layout_of
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.encoding import Batch, Encoding, Ids, Words
from gecobench.models.shortcuts import fast_linear_layers

HOOK_TABLES = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
"""The attributes in which a torch module keeps its hooks."""


@dataclass(frozen=True)
class Internals:
    """What goes on inside one pass. The logits are computed from these very tensors."""

    logits: Tensor
    attentions: tuple[Tensor, ...]
    """For each layer, (sentences, heads, tokens that attend, tokens attended to)."""
    hidden_states: tuple[Tensor, ...]
    """The embeddings and then each layer's output, as (sentences, tokens, width)."""


class PassCounter:
    """Counts the sentences that go through a model, its network or any copy of them."""

    def __init__(self) -> None:
        self.total = 0.0

    def __deepcopy__(self, _: object) -> "PassCounter":
        return self

    @contextmanager
    def charging(self, passes: int) -> Iterator[None]:
        """Count the block as `passes`, whatever is counted inside it."""
        before = self.total
        try:
            yield
        finally:
            self.total = before + passes


class WithMean:
    """An embedding table's `forward`, for which the id after the vocabulary is its mean row.

    It stands in the table itself, so that a baseline's ids also work in the network.
    """

    def __init__(self, table: Any, encoding: Encoding) -> None:
        self._table, self._id, self._tokens = table, encoding.mean_id, encoding.known_tokens
        self._means: dict[object, Tensor] = {}

    def __call__(self, input_ids: Tensor, *others: Any, **named: Any) -> Tensor:
        table, is_mean = self._table, input_ids == self._id
        look_up = partial(type(table).forward, table)
        if not is_mean.any():
            return look_up(input_ids, *others, **named)
        if (state := (table.weight.data_ptr(), table.weight._version)) not in self._means:
            # Looked up and not read, since some tables scale their rows.
            tokens = torch.arange(self._tokens, device=input_ids.device).split(4096)
            total = torch.stack([look_up(part).detach().sum(dim=0) for part in tokens]).sum(dim=0)
            self._means = {state: total / self._tokens}
        found = look_up(input_ids.masked_fill(is_mean, 0), *others, **named)
        return torch.where(is_mean[..., None], self._means[state], found)


class SeveralTokensError(UnsupportedError):
    """One pass over the prompt does not show how an answer of several tokens comes about."""


class Asking(Protocol):
    """A row, as far as a model may know it."""

    @property
    def words(self) -> Words: ...

    @property
    def target(self) -> int: ...

    @property
    def continuation(self) -> Continuation | None: ...


class Origin(Protocol):
    """Where a classifier was loaded from, which knows its methods and any data."""

    def explain(self, model: "Classifier", sentence: object, **options: Any) -> Any: ...

    def rows(self, split: str) -> pd.DataFrame: ...


class Classifier(nn.Module):
    """A model as methods see it: it gives logits for words, or for their embeddings.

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
        self.has_drawn_weights = False
        """Whether its seed drew weights below the head, as the checkpoint lacked them."""
        self.is_centred = False
        """Whether its logits are shifted to a mean of 0, which makes each of them contrastive."""
        self.lead = 0.0
        """In the control, what each row's view adds to the logit of its target."""
        self._leading: int | None = None
        self.counter = PassCounter()
        self.origin: Origin | None = None
        """Only one that was loaded for a notebook has it. A method is never given it."""

    @property
    def passes(self) -> int:
        """How many sentences have gone through the model, its network or copies of them."""
        return round(self.counter.total)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def tokenizer(self) -> Any:
        """The Hugging Face tokenizer."""
        return self.encoding.tokenizer

    @property
    def label_ids(self) -> tuple[Ids, ...]:
        """For each class, the tokens that stand for it in a language model."""
        raise UnsupportedError("it is a classifier, whose classes are not words")

    @property
    def identity(self) -> object:
        """Equal for the views of one model that give the same logits for the same ids."""
        return next(self.parameters())

    def views(self, rows: Sequence[Asking]) -> Iterator[tuple[Self, list[int]]]:
        """Yield the model as these rows need it, each time with the positions of its rows."""
        if not self.lead:
            yield self, list(range(len(rows)))
            return
        for target in {row.target for row in rows}:
            view = self.view()
            view._leading = target
            yield view, [at for at, row in enumerate(rows) if row.target == target]

    def view(self, **encoding: Any) -> Self:
        """Return the model with these changes to its encoding. It shares all else with this one."""
        view = copy.copy(self)
        view.encoding = replace(self.encoding, **encoding)
        return view

    def knowing(self, rows: Sequence[Words]) -> Self:
        """Return the model for a method that makes sentences of its own from these rows."""
        is_plain = all(layout_of(words) == PLAIN for words in rows)
        return self if is_plain else self.view(rows=tuple(rows))

    def token_by_token(self) -> list[Self]:
        """Return a view for each token of the answer and foil, whose logits add up to its own."""
        raise SeveralTokensError("it needs label words of one token each")

    def embed(self, input_ids: Tensor) -> Tensor:
        """Return the embedding block's output for `input_ids`, with positions and normalisation."""
        raise NotImplementedError

    def pooling(self, attention_mask: Tensor) -> Tensor:
        """Return the weight that the head gives to each position of `attention_mask`."""
        raise NotImplementedError

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        raise NotImplementedError

    def _fast_logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        return self._logits(embeddings, attention_mask)

    def _logits_and_states(
        self, embeddings: Tensor, attention_mask: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        states: list[Tensor] = []

        def keep(_: nn.Module, __: object, output: Any) -> None:
            states.append(output if isinstance(output, Tensor) else output[0])

        with hooked(dict.fromkeys(getattr(self, "layers", ())), keep):
            return self._logits(embeddings, attention_mask), states

    def forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        """Return the logits for `embeddings`, with the padding that `attention_mask` marks."""
        with self.counter.charging(len(embeddings)), self._autocast() or nullcontext():
            return self._finished(self._logits(embeddings, attention_mask), embeddings)

    def fast_forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        """Return the logits of `forward` with less work. It may bypass modules and their hooks."""
        arithmetic = self._autocast() or fast_linear_layers(embeddings.device)
        with self.counter.charging(len(embeddings)), arithmetic:
            return self._finished(self._fast_logits(embeddings, attention_mask), embeddings)

    def internals(self, embeddings: Tensor, attention_mask: Tensor) -> Internals:
        """Return the logits of `forward` with every layer's attention weights and hidden states.

        Unless gradients are switched off, `torch.autograd.grad` reaches each of them.
        """
        if not (self.pads or attention_mask.all()):
            raise UnsupportedError("padding sways the model, so give it sentences of one length")
        if not embeddings.requires_grad:
            embeddings = embeddings.detach().requires_grad_(torch.is_grad_enabled())
        arithmetic = self._autocast() or nullcontext()
        with self.counter.charging(len(embeddings)), arithmetic, _AttentionWeights() as attentions:
            logits, states = self._logits_and_states(embeddings, attention_mask)
        found = attentions.found
        if not found:
            raise UnsupportedError("the model does not use torch's scaled dot-product attention")
        if len(found) != self.depth:
            raise UnsupportedError(
                f"the model has {len(found)} attention matrices in {self.depth} layers"
            )
        sentences, tokens, _ = embeddings.shape
        if (
            len(states) != self.depth
            or any((len(own), *own.shape[2:]) != (sentences, tokens, tokens) for own in found)
            or any(own.shape[:2] != (sentences, tokens) for own in states)
        ):
            raise UnsupportedError("the model's layers do not keep one position for each token")
        return Internals(self._finished(logits, embeddings), tuple(found), (embeddings, *states))

    def encode(
        self,
        sentences: Sequence[Words],
        targets: Sequence[int] | None = None,
        seeds: Sequence[int] | None = None,
    ) -> Batch:
        """Return a batch on the model's device.

        Args:
            sentences: Each a list of words.
            targets: The class to explain for each sentence, 0 by default.
            seeds: A random seed for each sentence, 0 by default.
        """
        zeros = [0] * len(sentences)
        targets = zeros if targets is None else targets
        seeds = zeros if seeds is None else seeds
        return self.encoding.batch(sentences, targets, seeds, self.device)

    def text_of(self, input_ids: Sequence[int] | Tensor) -> str:
        """Return the text to which the tokenizer gives `input_ids`, for code that takes text."""
        ids = torch.as_tensor(input_ids).flatten().tolist()
        framed = self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        inner = ids[framed.index(0) : len(ids) - framed[::-1].index(0)]
        text = self.tokenizer.decode(inner, clean_up_tokenization_spaces=False)
        if self.tokenizer(text)["input_ids"] != ids:
            raise UnsupportedError("it needs a text, and the tokenizer gives none the row's ids")
        return text

    def probe(self) -> Batch:
        """Return a short sentence that the model can read, whatever its vocabulary."""
        return self.encode([["she", "reads", "a", "book"]])

    def predict(self, sentences: Sequence[Words]) -> NDArray[np.float64]:
        """Return the class probabilities for any number of `sentences`, each a list of words."""
        if any(isinstance(words, str) for words in sentences):
            raise TypeError("predict takes a list of sentences, each a list of words")
        knows_texts = self.encoding.rows or all(layout_of(words).second for words in sentences)
        if self.encoding.separator and not knows_texts:
            raise InputError("the classifier takes two texts: call explain with sentence_pair=")
        logits = self.logits_of_ids([self.encoding.ids(words) for words in sentences])
        return logits.double().softmax(dim=-1).numpy()

    def predict_rows(self, rows: Sequence[Asking]) -> NDArray[np.float64]:
        """Return the class probabilities of rows, each with its own answer if it has one."""
        found: dict[int, NDArray[np.float64]] = {}
        for view, own in self.views(rows):
            found.update(zip(own, view.predict([rows[at].words for at in own]), strict=True))
        return np.array([found[at] for at in range(len(rows))])

    @torch.no_grad()
    def logits_of_ids(self, sequences: Sequence[Ids]) -> Tensor:
        """Return logits on the CPU. Equal sequences run once, and similar lengths together."""
        unique = sorted(set(sequences), key=lambda ids: (len(ids), ids))
        position = {ids: index for index, ids in enumerate(unique)}
        logits = self._logits_of_distinct(unique, max(sequences, key=len))
        return logits[[position[ids] for ids in sequences]]

    def _logits_of_distinct(self, sequences: Sequence[Ids], original: Ids) -> Tensor:
        """Return logits for `sequences`, which may be perturbations of `original`."""
        parts = self.parts([len(ids) for ids in sequences])
        return torch.cat([self._in_one_pass(sequences[part]) for part in parts])

    def _in_one_pass(self, sequences: Sequence[Ids]) -> Tensor:
        input_ids, attention_mask = self.encoding.pad(sequences, self.device)
        return self.fast_forward(self.embed(input_ids), attention_mask).cpu()

    def parts(self, lengths: Sequence[int]) -> Iterator[slice]:
        """Yield consecutive runs of sequences that, once padded, stay within the token budget."""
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
        answer: str | None = None,
        foil: str | None = None,
        question: str | None = None,
        sentence_pair: str | Words | None = None,
    ) -> Any:
        """Return one sentence's word scores, which a notebook shows as a heat map.

        Args:
            sentence: A text, a list of words, or a row such as one of `rows()`.
            methods: One method or several, as in `gecobench.run`.
            target: The class to explain. By default the predicted one, or a row's true class.
            method: Settings for the methods that it names, as in `gecobench.run`.
            answer, foil, question, sentence_pair: As in `gecobench.explain`.
        """
        return self._origin().explain(
            self,
            sentence,
            methods=methods,
            target=target,
            tables=method,
            answer=answer,
            foil=foil,
            question=question,
            sentence_pair=sentence_pair,
        )

    def rows(self, split: str = "test") -> pd.DataFrame:
        """Return the rows of its dataset's "test" or "train" `split`, which `explain` takes."""
        return self._origin().rows(split)

    def _origin(self) -> Origin:
        if self.origin is None:
            raise InputError(
                "only a classifier from results.classifier() or gecobench.load_model has this"
            )
        return self.origin

    def _finished(self, logits: Tensor, embeddings: Tensor) -> Tensor:
        """Return the logits in the precision of `embeddings`, with any lead and any centring."""
        logits = logits.to(embeddings.dtype)
        if self._leading is not None:
            is_leading = torch.arange(logits.shape[1]).to(logits) == self._leading
            logits = logits + self.lead * is_leading
        return logits - logits.mean(dim=1, keepdim=True) if self.is_centred else logits

    def _autocast(self) -> torch.autocast | None:
        is_reduced = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision) if is_reduced else None


class _AttentionWeights(TorchFunctionMode):
    """Records attention weights."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = self._attend if func is scaled_dot_product_attention else func
        return call(*args, **kwargs or {})

    def _attend(self, *args: Any, **kwargs: Any) -> Tensor:
        weights, values = attention_weights(*args, **kwargs)
        self.found.append(weights)
        return weights @ values


def attention_weights(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return the two factors of a call of torch's fused attention: its weights and its values."""
    # Several heads may share their keys and values.
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], dim=1) for x in (key, value))
    scores = (query * (scale or query.shape[-1] ** -0.5)) @ key.mT
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0, torch.finfo(scores.dtype).min / 2)
    weights = (scores if attn_mask is None else scores + attn_mask).softmax(dim=-1)
    return dropout(weights.to(value.dtype), dropout_p), value


@contextmanager
def hooked(modules: Iterable[nn.Module], after: Any, before: Any = None) -> Iterator[None]:
    """Give each module a forward hook, and perhaps a pre-hook, for the block."""
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(after))
            if before:
                hooks.enter_context(module.register_forward_pre_hook(before))
        yield
