"""Any Hugging Face network as a Classifier, cut in two at the input of its first layer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from gecobench.errors import UnsupportedError
from gecobench.models.batch import Words
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Encoding, Ids
from gecobench.models.packed import PackedEncoder
from gecobench.tasks import Prompt


class _ReachedLayers(Exception):  # noqa: N818 (a signal, not an error)
    pass


class TransformerClassifier(Classifier):
    """A sequence classifier. `outputs` picks and orders its logits, where they differ."""

    def __init__(
        self, network: Any, encoding: Encoding, outputs: Sequence[int] | None = None
    ) -> None:
        super().__init__(encoding)
        self.network = network
        self._outputs = slice(None) if outputs is None else list(outputs)
        self._packed = PackedEncoder.of(network.config, self.layers)
        self._first_layer = [self.layers[0]]  # In a list, so that it is not registered twice.
        self._is_causal = any(getattr(m, "is_causal", False) for m in self.layers.modules())

    @property
    def layers(self) -> nn.ModuleList:
        """The stack of transformer layers: the network's largest list of modules."""
        stacks = [m for m in self.network.base_model.modules() if isinstance(m, nn.ModuleList)]
        return max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()))

    def embed(self, input_ids: Tensor) -> Tensor:
        captured = []

        def capture(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            captured.append(args[0] if args else kwargs["hidden_states"])
            raise _ReachedLayers

        # Given ids, RoBERTa would renumber the positions around a baseline's padding tokens.
        words = self.network.get_input_embeddings()(input_ids)
        hook = self._first_layer[0].register_forward_pre_hook(capture, with_kwargs=True)
        with hook, suppress(_ReachedLayers):
            self.network.base_model(inputs_embeds=words)
        return captured[0]

    def pooling(self, attention_mask: Tensor) -> Tensor:
        if self._pools_by_mean():
            return attention_mask / attention_mask.sum(dim=1, keepdim=True)
        return functional.one_hot(self._positions(attention_mask), attention_mask.shape[1]).float()

    def reference_logits(self, input_ids: Tensor) -> Tensor:
        """The library's own result for sentences without padding, which all paths must equal."""
        attention_mask = torch.ones_like(input_ids)
        logits = self.network(input_ids=input_ids, attention_mask=attention_mask).logits
        return self._read(logits, attention_mask)

    def features(self, embeddings: Tensor, attention_mask: Tensor) -> Any:
        """All that the head needs from the layers below it."""
        base = self.network.base_model
        if self._packed is None:
            with self._entering_layers_with(embeddings):
                return base(**self._stand_in(attention_mask))
        hidden = self._packed(embeddings, attention_mask, self._positions(attention_mask))
        pooler = getattr(base, "pooler", None)
        return BaseModelOutputWithPoolingAndCrossAttentions(
            last_hidden_state=hidden, pooler_output=pooler(hidden) if pooler else None
        )

    def head(self, features: Any, attention_mask: Tensor) -> Tensor:
        """Logits from `features`, through the network's own head."""
        base = self.network.base_model
        base.forward = lambda *_, **__: features
        try:
            logits = self.network(**self._stand_in(attention_mask)).logits
        finally:
            del base.forward
        return self._read(logits, attention_mask)

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        with self._entering_layers_with(embeddings):
            logits = self.network(**self._stand_in(attention_mask)).logits
        return self._read(logits, attention_mask)

    def _fast_logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        if self._packed is None:
            return self._logits(embeddings, attention_mask)
        return self.head(self.features(embeddings, attention_mask), attention_mask)

    def _positions(self, attention_mask: Tensor) -> Tensor:
        """The position that the head reads: the last in a causal model, else the first."""
        return (attention_mask.sum(dim=1) - 1) * self._is_causal

    def _pools_by_mean(self) -> bool:
        return getattr(self.network.config, "classifier_pooling", None) == "mean"

    def _read(self, logits: Tensor, attention_mask: Tensor) -> Tensor:
        return logits[:, self._outputs]

    def _stand_in(self, attention_mask: Tensor) -> dict[str, Tensor]:
        """Ids that are padding exactly where the mask is 0; their embeddings are never used.

        A causal classifier reads the last token that is not padding. With these ids it pools
        by the attention mask, even when the sentence itself is a baseline of padding tokens.
        """
        pad_id = self.network.config.pad_token_id
        input_ids = torch.where(attention_mask.bool(), int(pad_id == 0), pad_id)
        return {"input_ids": input_ids, "attention_mask": attention_mask}

    @contextmanager
    def _entering_layers_with(self, embeddings: Tensor) -> Iterator[None]:
        # `inputs_embeds` would add the positions and normalise for a second time.
        def swap(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
            hook.remove()  # ALBERT calls its one layer many times.
            if args:
                return (embeddings, *args[1:]), kwargs
            return args, kwargs | {"hidden_states": embeddings}

        first = self._first_layer[0]
        with first.register_forward_pre_hook(swap, with_kwargs=True, prepend=True) as hook:
            yield


class ZeroShotClassifier(TransformerClassifier):
    """Its logits are those of the label words at the prompt's mask, minus `offset`."""

    def __init__(self, network: Any, encoding: Encoding, prompt: Prompt, *, causal: bool) -> None:
        _keep_outputs(network, [encoding.single_token(word) for word in prompt.words])
        frame = _causal_frame if causal else _masked_frame
        framed, self._position = frame(encoding, prompt.text)
        super().__init__(network, framed)
        self.prompt = prompt
        self.offset = nn.Parameter(torch.zeros(len(prompt.words)))

    def calibrate(self, sentences: Sequence[Words]) -> None:
        """Give every label word a mean logit of 0 over `sentences`. It needs no labels."""
        logits = self.logits_of_ids([self.encoding.ids(words) for words in sentences])
        self.offset.data += logits.double().mean(dim=0).float().to(self.device)

    def _positions(self, attention_mask: Tensor) -> Tensor:
        return self._position % attention_mask.sum(dim=1)

    def _pools_by_mean(self) -> bool:
        return False

    def _read(self, logits: Tensor, attention_mask: Tensor) -> Tensor:
        # The shortcut has already dropped all other positions.
        positions = self._positions(attention_mask) if logits.shape[1] > 1 else 0
        return logits[torch.arange(len(logits), device=logits.device), positions] - self.offset


def _masked_frame(encoding: Encoding, text: str) -> tuple[Encoding, int]:
    """The prompted encoding and the mask's position, which is negative if counted from the end."""
    mask_id = encoding.tokenizer.mask_token_id
    before, after = (_prompt_ids(encoding, part, (mask_id,)) for part in text.split("{sentence}"))
    framed = encoding.around(before, after)
    if mask_id in before:
        return framed, framed.prefix.index(mask_id)
    return framed, framed.suffix.index(mask_id) - len(framed.suffix)


def _causal_frame(encoding: Encoding, text: str) -> tuple[Encoding, int]:
    before, after = (_prompt_ids(encoding, part, ()) for part in text.split("{sentence}"))
    start = encoding.prefix or (encoding.pad_id,)
    return replace(encoding, prefix=start + before, suffix=after), -1


def _prompt_ids(encoding: Encoding, text: str, mask: Ids) -> Ids:
    first, *rest = map(encoding.pieces, text.split("{mask}"))
    return (*first, *chain.from_iterable(mask + ids for ids in rest))


def _keep_outputs(network: Any, token_ids: list[int]) -> None:
    """Shrink the output layer from the whole vocabulary to the label words."""
    full = network.get_output_embeddings()
    if not isinstance(full, nn.Linear) or full.out_features <= max(token_ids):
        raise UnsupportedError("its language-model head does not end in a linear layer")
    small = nn.Linear(full.in_features, len(token_ids), bias=full.bias is not None)
    small.load_state_dict({name: value[token_ids] for name, value in full.state_dict().items()})
    network.set_output_embeddings(small)
