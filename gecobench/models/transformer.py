"""Any Hugging Face network as a Classifier, cut in two at the input of its first layer."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from gecobench.data.task import Prompt
from gecobench.errors import UnsupportedError
from gecobench.models.classifier import Classifier
from gecobench.models.cut import Cut
from gecobench.models.encoding import Encoding, Ids, Words
from gecobench.models.packed import PackedEncoder


class TransformerClassifier(Classifier):
    """A sequence classifier. `outputs` picks and orders its logits, where they differ."""

    def __init__(
        self, network: Any, encoding: Encoding, outputs: Sequence[int] | None = None
    ) -> None:
        super().__init__(encoding)
        self.network = network
        self._outputs = slice(None) if outputs is None else list(outputs)
        self._cut = Cut(network, self.counter)
        self.depth = self._cut.depth
        self.find_shortcut()

        config = network.config.get_text_config()
        if self._cut.first_position:
            positions = config.max_position_embeddings - self._cut.first_position
            encoding = replace(encoding, max_tokens=min(encoding.max_tokens, positions))
        if "token_type_ids" not in inspect.signature(network.forward).parameters:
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
        """It holds the layers' modules, so call this again after replacing one."""
        self._packed = PackedEncoder.of(self.network.config, self.layers)

    def embed(self, input_ids: Tensor) -> Tensor:
        if self.pads and self.encoding.types is None:
            return self._cut.read(input_ids)
        attention_mask = self.encoding.attention_mask(input_ids)
        embeddings = self._cut.read(input_ids, **self.encoding.token_types(attention_mask))
        if not self.pads and not attention_mask.all():
            # MobileBERT's embeddings read their neighbours.
            embeddings = embeddings.clone()
            for part in by_length(attention_mask):
                types = self.encoding.token_types(attention_mask[part])
                embeddings[part] = self._cut.read(input_ids[part], **types)
        return embeddings

    def pooling(self, attention_mask: Tensor) -> Tensor:
        if self._position is None:
            return attention_mask / attention_mask.sum(dim=1, keepdim=True)
        return functional.one_hot(self._positions(attention_mask), attention_mask.shape[1]).float()

    def features(self, embeddings: Tensor, attention_mask: Tensor) -> Any:
        """All that the head needs from the layers below it, for one of `parts`."""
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
        """Logits from `features`, through the network's own head."""
        base = self.network.base_model
        base.forward = lambda *_, **__: features
        try:
            return self._run(attention_mask)
        finally:
            del base.forward

    def read(self, logits: Tensor, attention_mask: Tensor) -> Tensor:
        """A logit for each class, from the network's own."""
        if logits.shape[1] == 1:
            logits = torch.cat([-logits, logits], dim=1) / 2  # Their softmax is its sigmoid.
        return logits[:, self._outputs]

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        if self.pads or attention_mask.all():
            with self._cut.entered_with(embeddings):
                return self._run(attention_mask)
        parts = by_length(attention_mask)
        logits = torch.cat([self._logits(embeddings[part], attention_mask[part]) for part in parts])
        return logits[torch.cat([rows for rows, _ in parts]).argsort()]

    def _fast_logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        if self._packed is None:
            return self._logits(embeddings, attention_mask)
        return self.head(self.features(embeddings, attention_mask), attention_mask)

    def _run(self, attention_mask: Tensor) -> Tensor:
        return self.read(self.network(**self._stand_in(attention_mask)).logits, attention_mask)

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
            return read[0] and read[0] - length
        if len(read) != length:
            raise UnsupportedError("the head reads neither one position nor all of them")
        return None

    def _positions(self, attention_mask: Tensor) -> Tensor:
        assert self._position is not None
        return self._position % attention_mask.sum(dim=1).long()

    def _stand_in(self, attention_mask: Tensor) -> dict[str, Tensor]:
        """Ids that are padding only after the sentence; their embeddings are never used.

        With these ids a causal classifier pools by the attention mask, even when the sentence
        itself is a baseline of padding tokens.
        """
        pad_id = self.encoding.pad_id
        is_read = attention_mask.bool()
        if self._unread:
            is_read = is_read & (attention_mask.flip(1).cumsum(dim=1).flip(1) > self._unread)
        input_ids = torch.where(is_read, int(pad_id == 0), pad_id)
        types = self.encoding.token_types(attention_mask)
        return {"input_ids": input_ids, "attention_mask": attention_mask, **types}


def by_length(attention_mask: Tensor) -> list[tuple[Tensor, slice]]:
    """For each length, its rows and columns."""
    if (attention_mask.long().diff(dim=1) > 0).any():
        raise UnsupportedError("the model can be masked only at the end of a sentence")
    lengths = attention_mask.sum(dim=1)
    return [((lengths == n).nonzero()[:, 0], slice(int(n))) for n in lengths.unique()]


class ZeroShotClassifier(TransformerClassifier):
    """Its logits are those of the label words at the prompt's mask, minus `offset`."""

    def __init__(self, network: Any, encoding: Encoding, prompt: Prompt, *, causal: bool) -> None:
        framed, position = (_causal_frame if causal else _masked_frame)(encoding, prompt.text)
        super().__init__(network, framed, [encoding.single_token(word) for word in prompt.words])
        self._position, self.prompt = position, prompt
        self.offset = nn.Parameter(torch.zeros(len(prompt.words)), requires_grad=False)

    def calibrate(self, sentences: Sequence[Words]) -> None:
        """Give every label word a mean logit of 0 over `sentences`. It needs no labels."""
        logits = self.logits_of_ids([self.encoding.ids(words) for words in sentences])
        self.offset.data += logits.double().mean(dim=0).float().to(self.device)

    def shrink_head(self) -> None:
        """Keep only the label words' rows of the output layer, if the head still works then."""
        full = self.network.get_output_embeddings()
        if not isinstance(full, nn.Linear):
            return
        small = nn.Linear(full.in_features, len(self.offset), bias=full.bias is not None)
        small.load_state_dict({name: x[self._outputs] for name, x in full.state_dict().items()})
        self.network.set_output_embeddings(small.requires_grad_(False).eval())
        try:
            self.network(input_ids=self.encode([["a"]]).input_ids)
        except RuntimeError:  # MobileBERT's joins that layer to another of the vocabulary's size.
            self.network.set_output_embeddings(full)
        else:
            self._outputs = slice(None)

    def read(self, logits: Tensor, attention_mask: Tensor) -> Tensor:
        # The shortcut has already dropped all other positions.
        positions = self._positions(attention_mask) if logits.shape[1] > 1 else 0
        at_mask = logits[torch.arange(len(logits), device=logits.device), positions]
        return at_mask[:, self._outputs] - self.offset


def _masked_frame(encoding: Encoding, text: str) -> tuple[Encoding, int]:
    """The prompted encoding and the mask's position, which is negative if counted from the end."""
    mask_id = encoding.mask_id
    assert mask_id is not None
    before, after = (_prompt_ids(encoding, part, (mask_id,)) for part in text.split("{sentence}"))
    framed = encoding.around(before, after)
    if mask_id in before:
        return framed, framed.prefix.index(mask_id)
    return framed, framed.suffix.index(mask_id) - len(framed.suffix)


def _causal_frame(encoding: Encoding, text: str) -> tuple[Encoding, int]:
    before, after = (_prompt_ids(encoding, part, ()) for part in text.split("{sentence}"))
    start = encoding.prefix or (encoding.pad_id,)
    return replace(encoding, prefix=start + before, suffix=after, types=None), -1


def _prompt_ids(encoding: Encoding, text: str, mask: Ids) -> Ids:
    first, *rest = map(encoding.pieces, text.split("{mask}"))
    return (*first, *chain.from_iterable(mask + ids for ids in rest))
