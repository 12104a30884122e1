"""Any Hugging Face network as a Classifier, cut in two at the input of its first layer."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers import DynamicCache
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from gecobench.errors import UnsupportedError
from gecobench.models.classifier import Classifier, PassCounter, WithMean, hooked
from gecobench.models.devices import is_out_of_memory
from gecobench.models.encoding import Encoding, Ids, shared_start
from gecobench.models.shortcuts import PackedEncoder

_PROBE_TOKENS = 5
_START_STEP = 8
"""Shared starts are multiples of this, so that several sequences go through each pass."""


class TransformerClassifier(Classifier):
    """A sequence classifier. `outputs` picks and orders its logits, where they differ."""

    def __init__(
        self, network: Any, encoding: Encoding, outputs: Sequence[int] | None = None
    ) -> None:
        super().__init__(encoding)
        self.network = network
        table = network.get_input_embeddings()
        vars(table)["forward"] = WithMean(table, encoding)
        self._outputs = slice(None) if outputs is None else list(outputs)
        self._cut = _Cut(network, self.counter)
        self.depth = self._cut.depth
        self.find_shortcut()
        self.shares_starts = False
        """Whether sequences that start alike may share that work, as in a causal model."""
        self._past: Callable[[int], DynamicCache] | None = None
        """Gives the keys and values of the first `_skipped` tokens, for so many sentences."""
        self._skipped = 0

        config = network.config.get_text_config()
        if self._cut.first_position:
            positions = config.max_position_embeddings - self._cut.first_position
            encoding = replace(encoding, max_tokens=min(encoding.max_tokens, positions))
        arguments = inspect.signature(network.forward).parameters
        # transformers renamed it during version 5.
        self._past_argument = "cache" if "cache" in arguments else "past_key_values"
        if "token_type_ids" not in arguments:
            encoding = replace(encoding, types=None)
        self.encoding = encoding
        # A causal head reads the last token that is not padding, and end-of-text may be both.
        closing = takewhile(lambda id_: id_ == config.pad_token_id, reversed(encoding.suffix))
        self._unread = len(list(closing))
        stated = {encoding.pad_id, config.pad_token_id}
        self.padding_ids = [id_ for id_ in stated if id_ is not None and id_ >= 0]
        """The baseline's token, and the one that the network was saved to pad with."""
        config.pad_token_id = encoding.pad_id

    @property
    def layers(self) -> nn.ModuleList:
        return self._cut.layers

    def find_shortcut(self) -> None:
        """Look for a faster way through the layers. Call this again after replacing a module."""
        self._packed = PackedEncoder.of(self.network.config, self.layers)

    def embed(self, input_ids: Tensor) -> Tensor:
        # Given ids, RoBERTa would renumber the positions around a baseline's padding tokens.
        words = self.network.get_input_embeddings()(input_ids)
        if self.pads and self.encoding.types is None:
            return self._cut.read(words)
        attention_mask = self.encoding.attention_mask(input_ids)
        embeddings = self._cut.read(words, **self.encoding.token_types(attention_mask, input_ids))
        if not self.pads and not attention_mask.all():
            # MobileBERT's embeddings read their neighbours.
            embeddings = embeddings.clone()
            for part in _by_length(attention_mask):
                types = self.encoding.token_types(attention_mask[part], input_ids[part])
                embeddings[part] = self._cut.read(words[part], **types)
        return embeddings

    def pooling(self, attention_mask: Tensor) -> Tensor:
        if self._position is None:
            return attention_mask / attention_mask.sum(dim=1, keepdim=True)
        return functional.one_hot(self._positions(attention_mask), attention_mask.shape[1]).float()

    def features(self, embeddings: Tensor, attention_mask: Tensor) -> Any:
        """Return all that the head needs from the layers below it, for one of `parts`."""
        base = self.network.base_model
        if self._packed is None:
            with self._cut.entered_with(embeddings):
                return base(**self._stand_in(attention_mask))
        hidden = self._packed(embeddings, attention_mask, self._positions(attention_mask))
        pooler = getattr(base, "pooler", None)
        return BaseModelOutputWithPoolingAndCrossAttentions(
            last_hidden_state=hidden, pooler_output=pooler(hidden) if pooler else None
        )

    def head(self, features: Any, attention_mask: Tensor) -> Tensor:
        """Return the logits for `features`, through the network's own head."""
        base = self.network.base_model
        base.forward = lambda *_, **__: features
        try:
            return self._run(attention_mask)
        finally:
            del base.forward

    def read(self, logits: Tensor, attention_mask: Tensor) -> Tensor:
        """Return a logit for each class, from the network's own."""
        if logits.shape[1] == 1:
            logits = torch.cat([-logits, logits], dim=1) / 2  # Their softmax is its sigmoid.
        return logits[:, self._outputs]

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        if self.pads or attention_mask.all():
            with self._cut.entered_with(embeddings[:, self._skipped :]):
                return self._run(attention_mask)
        return each_length(self._logits, embeddings, attention_mask)

    def _fast_logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        if self._packed is None:
            return self._logits(embeddings, attention_mask)
        return self.head(self.features(embeddings, attention_mask), attention_mask)

    def _run(self, attention_mask: Tensor) -> Tensor:
        return self.read(self.network(**self._stand_in(attention_mask)).logits, attention_mask)

    def _logits_of_distinct(self, sequences: Sequence[Ids], original: Ids) -> Tensor:
        """Compute once the start that sequences share with the `original`, where that pays."""
        plain = super()._logits_of_distinct
        if not self.shares_starts:
            return plain(sequences, original)
        # The head must be left the position that it reads.
        shared = (len(shared_start([ids[: -1 - self._unread], original])) for ids in sequences)
        starts = [count - count % _START_STEP for count in shared]
        if sum(starts) <= 3 * len(original):
            return plain(sequences, original)
        try:
            logits = self._after_shared_starts(sequences, starts, original)
            # Families keep their past in many ways, and some rescale positions with the length.
            tried = next(at for at, start in enumerate(starts) if start)
            with self.counter.charging(0):
                expected = self._in_one_pass([sequences[tried]])[0]
            tolerance = 1e-3 if self.precision == torch.float32 else 0.1
            if torch.allclose(logits[tried], expected, rtol=tolerance, atol=tolerance):
                return logits
        except Exception as error:
            if is_out_of_memory(error):
                raise
        self.shares_starts = False
        return plain(sequences, original)

    def _after_shared_starts(
        self, sequences: Sequence[Ids], starts: Sequence[int], original: Ids
    ) -> Tensor:
        whole = DynamicCache()
        with self._going_on_from(lambda _: whole, 0), self.counter.charging(0):
            self._in_one_pass([original])

        def past(sentences: int) -> DynamicCache:
            cache = DynamicCache()
            for number, layer in enumerate(whole.layers):
                both = (own[:1, :, : self._skipped] for own in (layer.keys, layer.values))
                cache.update(*(own.expand(sentences, -1, -1, -1) for own in both), number)
            return cache

        found: dict[int, Tensor] = {}
        order = sorted(range(len(sequences)), key=starts.__getitem__)
        for start, group in groupby(order, key=starts.__getitem__):
            places = list(group)
            # Each sentence has a copy of the past, which takes memory too.
            sizes = [max(len(sequences[at]) - start, len(sequences[at]) // 4) for at in places]
            with self._going_on_from(past if start else None, start):
                for own in (places[part] for part in self.parts(sizes)):
                    logits = self._in_one_pass([sequences[at] for at in own])
                    found.update(zip(own, logits, strict=True))
        return torch.stack([found[at] for at in range(len(sequences))])

    @contextmanager
    def _going_on_from(
        self, past: Callable[[int], DynamicCache] | None, skipped: int
    ) -> Iterator[None]:
        self._past, self._skipped = past, skipped
        try:
            yield
        finally:
            self._past, self._skipped = None, 0

    @cached_property
    def _position(self) -> int | None:
        """What the head reads: a position, negative if from the end, or None for all of them."""
        if self._packed:
            return 0
        batch = self.probe()
        length = batch.input_ids.shape[1]
        with self.counter.charging(0):
            embeddings = self.embed(batch.input_ids)
            read = self._cut.positions_read(lambda: self(embeddings, batch.attention_mask))
        if len(read) == 1:
            return 0 if read[0] == 0 else read[0] - length
        if len(read) != length:
            raise UnsupportedError("the head reads neither one position nor all of them")
        return None

    def _positions(self, attention_mask: Tensor) -> Tensor:
        assert self._position is not None
        return self._position % attention_mask.sum(dim=1).long()

    def _stand_in(self, attention_mask: Tensor) -> dict[str, Any]:
        """Return inputs whose ids are padding only after the sentence. No layer sees those ids.

        With these ids a causal classifier pools by the attention mask, even when the sentence
        itself is a baseline of padding tokens.
        """
        pad_id = self.encoding.pad_id
        is_read = attention_mask.bool()
        if self._unread:
            is_read = is_read & (attention_mask.flip(1).cumsum(dim=1).flip(1) > self._unread)
        input_ids = torch.where(is_read, int(pad_id == 0), pad_id)
        inputs: dict[str, Any] = {
            "input_ids": input_ids,
            **self.encoding.token_types(attention_mask),
        }
        inputs = {name: own[:, self._skipped :] for name, own in inputs.items()}
        if self._past:
            inputs |= {self._past_argument: self._past(len(input_ids)), "use_cache": True}
        return {"attention_mask": attention_mask, **inputs}


def each_length(
    logits: Callable[[Tensor, Tensor], Tensor], embeddings: Tensor, attention_mask: Tensor
) -> Tensor:
    """Call `logits` on the sentences of each length apart, so that it sees no padding."""
    parts = _by_length(attention_mask)
    found = torch.cat([logits(embeddings[part], attention_mask[part]) for part in parts])
    return found[torch.cat([rows for rows, _ in parts]).argsort()]


def _by_length(attention_mask: Tensor) -> list[tuple[Tensor, slice]]:
    """Return the rows and columns of the sentences of each length."""
    if (attention_mask.long().diff(dim=1) > 0).any():
        raise UnsupportedError("the model can be masked only at the end of a sentence")
    lengths = attention_mask.sum(dim=1)
    return [((lengths == n).nonzero()[:, 0], slice(int(n))) for n in lengths.unique()]


class _ReachedLayers(Exception):  # noqa: N818 (a signal, not an error)
    pass


class _Cut:
    """The input of a network's first layer, where embeddings are read and put back in.

    A network's own `inputs_embeds` would add the positions and normalise for a second time. What
    differs between families is measured here, on a few tokens.
    """

    def __init__(self, network: Any, counter: PassCounter) -> None:
        self._network = network
        stacks = [m for m in network.base_model.modules() if isinstance(m, nn.ModuleList)]
        self.layers = max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()))
        """The stack of transformer layers: the network's largest list of modules."""
        self._first = self.layers[0]
        config = network.config.get_text_config()
        not_padding = 3 if getattr(config, "pad_token_id", None) == 2 else 2
        ids = torch.full((1, _PROBE_TOKENS), not_padding)
        with _Lookups() as lookups, _tracing(list(network.modules())) as shifts:
            hidden = self._layer_input(input_ids=ids)
        self.first_position = lookups.first_row(getattr(config, "max_position_embeddings", 0))
        """The row at which its table of positions starts. RoBERTa and its kin skip two."""
        self._sentence_axis = int(len(hidden) != 1)  # XLNet puts the tokens first.
        self._embedding_block = list(_gradients(hidden, shifts))
        # ALBERT calls its one layer many times.
        stated = getattr(config, "num_hidden_layers", 0)
        self.depth = max(stated, len(self.layers))
        share = 1 / (self.depth // len(self.layers))
        vars(self._first)["_call_impl"] = _Counted(self._first, counter, self._sentence_axis, share)

    def read(self, words: Tensor, **others: Tensor) -> Tensor:
        """Return the first layer's input for these word embeddings, without padding of its own."""
        sentences, length, _ = words.shape
        if self.first_position:
            positions = torch.arange(length, device=words.device) + self.first_position
            others["position_ids"] = positions.expand(sentences, -1)
        return self._turned(self._layer_input(inputs_embeds=words, **others))[:, :length]

    @contextmanager
    def entered_with(self, embeddings: Tensor) -> Iterator[None]:
        """Make the network's next pass go on from `embeddings`, whatever ids it is given."""

        def swap(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
            hook.remove()
            padding = self._turned(_hidden_states(args, kwargs))[:, embeddings.shape[1] :]
            padded = torch.cat([embeddings, padding], dim=1) if padding.numel() else embeddings
            if args:
                return (self._turned(padded), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": self._turned(padded)}

        hook = self._first.register_forward_pre_hook(swap, with_kwargs=True, prepend=True)
        # What the embedding block makes of those ids is thrown away, so no hook should see it.
        with hook, _without_hooks(self._embedding_block):
            yield

    def positions_read(self, run: Callable[[], Tensor]) -> list[int]:
        """Return the positions of the last layer that sway `run()`, the logits of one sentence."""
        with _tracing([self.layers[-1]]) as shifts:
            logit = run()[:, 0]
        gradients = _gradients(logit, shifts).values()
        sizes = sum(self._turned(gradient)[0].abs().sum(dim=1) for gradient in gradients)
        return torch.as_tensor(sizes).nonzero().flatten().tolist()

    def _layer_input(self, **inputs: Tensor) -> Tensor:
        captured = []

        def capture(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            captured.append(_hidden_states(args, kwargs))
            raise _ReachedLayers

        hook = self._first.register_forward_pre_hook(capture, with_kwargs=True, prepend=True)
        with hook, suppress(_ReachedLayers):
            self._network.base_model(**inputs)
        if not captured:
            raise LookupError("it has no single stack of layers that it calls in turn")
        return captured[0]

    def _turned(self, hidden: Tensor) -> Tensor:
        return hidden.transpose(0, 1) if self._sentence_axis else hidden


def _hidden_states(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    return args[0] if args else kwargs["hidden_states"]


@dataclass(frozen=True)
class _Counted:
    """A layer's call, counted. As a hook it would be lost to methods that clear all hooks."""

    layer: nn.Module
    counter: PassCounter
    sentence_axis: int
    share: float

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        output = nn.Module._call_impl(self.layer, *args, **kwargs)
        self.counter.total += self.share * _hidden_states(args, kwargs).shape[self.sentence_axis]
        return output


@contextmanager
def _without_hooks(modules: list[nn.Module]) -> Iterator[None]:
    for module in modules:
        vars(module)["_call_impl"] = module.forward
    try:
        yield
    finally:
        for module in modules:
            del module._call_impl


@contextmanager
def _tracing(modules: list[nn.Module]) -> Iterator[dict[nn.Module, Tensor]]:
    """Add a zero to each module's output. Its gradient tells what depends on that output."""
    shifts: dict[nn.Module, Tensor] = {}

    def shift(module: nn.Module, _: object, output: Any) -> Any:
        first, *rest = output if isinstance(output, tuple | list) else [output]
        if not (isinstance(first, Tensor) and first.is_floating_point()):
            return output
        shifts[module] = torch.zeros_like(first, requires_grad=True)
        shifted = first + shifts[module]
        return shifted if first is output else (shifted, *rest)

    with hooked(modules, shift), torch.enable_grad():
        yield shifts


def _gradients(result: Tensor, shifts: dict[nn.Module, Tensor]) -> dict[nn.Module, Tensor]:
    """Return the gradient at each traced module on which `result` depends."""
    ones = torch.ones_like(result)
    found = torch.autograd.grad(result, list(shifts.values()), ones, allow_unused=True)
    return {module: own for module, own in zip(shifts, found, strict=True) if own is not None}


class _Lookups(TorchFunctionMode):
    """Records each table's size, with the first few rows that are read from it."""

    def __init__(self) -> None:
        super().__init__()
        self._found: list[tuple[int, list[int]]] = []

    def first_row(self, size: int) -> int:
        """Return the first of the consecutive rows read from a table of that size, or 0."""
        firsts = (
            rows[0]
            for own, rows in self._found
            if own == size and rows == list(range(rows[0], rows[0] + _PROBE_TOKENS))
        )
        return next(firsts, 0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.embedding:
            self._found.append((len(args[1]), args[0].flatten()[:_PROBE_TOKENS].tolist()))
        return func(*args, **kwargs or {})
