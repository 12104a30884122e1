"""A user's own torch classifier, entered at its embedding layer."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from operator import call, index
from typing import NoReturn

import torch
from torch import Tensor, nn

from gecobench import users_code
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.checks import UnusableModelError, failing_as, is_close
from gecobench.models.classifier import Classifier, WithMean
from gecobench.models.encoding import Batch, Encoding, Ids, Words
from gecobench.models.pretrained import Pretrained
from gecobench.models.regimes import AsIs, Regime
from gecobench.models.transformer import each_length

_LENGTHS_TRIED = range(1, 65)
_PAD_IT = "give a forward= that pads or cuts the ids to a length that the network takes"
_IDS_ELSEWHERE = (
    "entered at its embedding layer, it gives other logits than from token ids, as when it is"
    " random, reads the ids elsewhere too (in a second embedding, say), masks a word that has"
    " pad_id, or mixes up the axes (sentences, tokens)"
)


@dataclass(frozen=True)
class TorchModel:
    """A trained torch classifier, as a study's `model`. See docs/reference/models.md.

    Args:
        network: The module that classifies.
        embedding: The module of `network` that looks up the ids.
        token_ids: A function from one word to its id or ids.
        labels: A name for each logit.
        pad_id: The baseline's token.
        forward: A function from the network and ids of equally long sentences to the logits.
    """

    network: nn.Module
    _: KW_ONLY
    embedding: nn.Embedding
    token_ids: Callable[[str], int | Sequence[int]]
    labels: Sequence[str]
    pad_id: int = 0
    forward: Callable[[nn.Module, Tensor], Tensor] = call

    def __post_init__(self) -> None:
        modules = self.network.modules() if isinstance(self.network, nn.Module) else ()
        if not (isinstance(self.embedding, nn.Embedding) and self.embedding in modules):
            raise InputError("TorchModel: embedding must be an nn.Embedding inside the network")
        if not callable(self.token_ids):
            raise InputError("TorchModel: token_ids must be a function from a word to its ids")
        if isinstance(self.labels, str) or not 2 <= len({*self.labels}) == len(self.labels):
            raise InputError("TorchModel: labels must name two or more different classes")
        if self.pad_id not in range(self.embedding.num_embeddings):
            raise InputError(f"TorchModel: pad_id {self.pad_id!r} has no embedding")


class TorchClassifier(Classifier):
    """A TorchModel as a Classifier. Its network never sees padding, so need not ignore it."""

    def __init__(self, own: TorchModel, outputs: Sequence[int] | None) -> None:
        size = own.embedding.num_embeddings
        super().__init__(_WordEncoding(own.token_ids, (), (), own.pad_id, 2**31, size))
        self.network, self._own, self.pads = own.network, own, False
        self._outputs = slice(None) if outputs is None else list(outputs)
        self._with_mean = WithMean(own.embedding, self.encoding)
        self._shortest = 1
        """The fewest tokens that the network takes. A convolution needs as many as it is wide."""

    @classmethod
    def of(cls, pretrained: Pretrained, regime: Regime, classes: Sequence[str]) -> Classifier:
        """Return a new copy, from the pickle that came through this process's pipe."""
        if not isinstance(regime, AsIs):
            raise UnsupportedError("a TorchModel runs only as-is")
        with failing_as("it cannot run in another process"):
            patches, own = pickle.loads(pretrained.pickled)
            users_code.apply(patches)
        model = cls(own, pretrained.output_order(regime, classes))
        model.cpu().float().requires_grad_(False).eval()
        model._shortest = next(filter(model._takes, _LENGTHS_TRIED), 1)
        return model

    @torch.no_grad()
    def check(self, sentences: Sequence[Words]) -> None:
        """Refuse a network that gives other logits from padded embeddings than from ids."""
        # The first comes twice, so that some call has several sentences.
        sequences = [self.encoding.ids(words) for words in (sentences[0], *sentences)]
        if (length := min(map(len, sequences))) < self._shortest:
            raise UnusableModelError(f"it cannot run on a sentence of {length} tokens; {_PAD_IT}")
        with failing_as(
            "it does not give logits for ids of the shape (sentences, tokens); give a forward= that"
            " transposes or pads them, adds other arguments or picks the logits, as it needs"
        ):
            rows = [self._run(torch.tensor([ids])) for ids in sequences]
        labels = len(self._own.labels)
        if any(row.shape[1] != labels for row in rows):
            raise UnusableModelError(
                f"it must give {labels} logits, one for each label, for ids as (sentences, tokens);"
                " a forward= can transpose the ids, or turn one logit z into (-z/2, z/2)"
            )
        expected = torch.cat(rows)
        if expected.min() >= 0 and (expected.sum(dim=1) - 1).abs().max() < 1e-6:
            raise UnusableModelError("it gives probabilities, not logits: leave out its softmax")
        with failing_as(_IDS_ELSEWHERE), self.counter.charging(0):
            padded = (
                self.encoding.pad(sequences[start : start + 32], self.device)
                for start in range(0, len(sequences), 32)
            )
            found = torch.cat([self(self.embed(ids), mask) for ids, mask in padded])
        if not is_close(found, expected[:, self._outputs]):
            raise UnusableModelError(_IDS_ELSEWHERE)

    @property
    def tokenizer(self) -> NoReturn:
        raise UnsupportedError("a TorchModel has no Hugging Face tokenizer")

    def probe(self) -> Batch:
        any_word = replace(self.encoding, tokenizer=lambda _: int(self._own.pad_id == 0))
        return any_word.batch([["a"] * max(4, self._shortest)], [0], [0], self.device)

    def embed(self, input_ids: Tensor) -> Tensor:
        return (
            self._with_mean(input_ids)
            if self.encoding.mean_id in input_ids
            else self._own.embedding(input_ids)
        )

    def pooling(self, attention_mask: Tensor) -> Tensor:
        raise UnsupportedError("it is not known which positions a TorchModel's head reads")

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        return each_length(self._unpadded, embeddings, attention_mask)[:, self._outputs]

    def _unpadded(self, embeddings: Tensor, _attention_mask: Tensor) -> Tensor:
        """Run the network on ids past its vocabulary, each of which looks up one of `embeddings`.

        So it may transpose, reorder or pack the ids, and add tokens of its own.
        """
        sentences, tokens, _ = embeddings.shape
        if tokens < self._shortest:
            raise UnsupportedError(f"the model needs {self._shortest} tokens or more; {_PAD_IT}")
        table, size = self._own.embedding, self.encoding.vocabulary

        def look_up(ids: Tensor) -> Tensor:
            given = embeddings.flatten(0, 1)[(ids - size).clamp(min=0)]
            is_given = ids >= size
            added = table.forward(ids.masked_fill(is_given, self._own.pad_id))
            return torch.where(is_given[..., None], given, added)

        stand_ins = size + torch.arange(sentences * tokens, device=self.device)
        vars(table)["_call_impl"] = look_up
        try:
            return self._run(stand_ins.view(sentences, tokens))
        finally:
            del table._call_impl

    def _run(self, input_ids: Tensor) -> Tensor:
        # cuDNN's recurrent layers have no gradient in evaluation mode.
        with torch.backends.cudnn.flags(enabled=False):
            logits = self._own.forward(self.network, input_ids)
        return logits.reshape(len(input_ids), -1)  # It may have squeezed a single sentence.

    def _takes(self, length: int) -> bool:
        try:
            self._run(torch.full((1, length), int(self._own.pad_id == 0)))
        except Exception:  # If no length will do, `check` reports the cause.
            return False
        return True


class _WordEncoding(Encoding):
    """An encoding whose tokenizer is the user's function of one word."""

    @property
    def known_tokens(self) -> int:
        return self.vocabulary

    @property
    def space_id(self) -> None:
        return None

    @property
    def mask_id(self) -> None:
        return None

    @property
    def unknown_id(self) -> None:
        return None

    def pieces(self, word: str, *, first: bool = False) -> Ids:
        try:
            found = torch.as_tensor(self.tokenizer(word)).flatten().tolist()
            ids = tuple(map(index, found))
        except Exception as error:
            cause = users_code.describe(error)
            raise InputError(f"token_ids gives no ids for the word {word!r}: {cause}") from error
        if not all(0 <= id_ < self.vocabulary for id_ in ids):
            raise InputError(f"token_ids gives {word!r} an id that has no embedding: {found}")
        return ids

    def differences(self, sentences: Sequence[Words]) -> Iterator[str]:
        return iter(())
