"""A user's own torch classifier, entered at its embedding layer."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from operator import call, index

import torch
from torch import Tensor, nn

from gecobench import users_code
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.agreement import SENTENCES, DisagreementError, failing_as
from gecobench.models.batch import Words
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Encoding, Ids
from gecobench.models.pretrained import Pretrained
from gecobench.models.regimes import AsIs, Regime
from gecobench.models.transformer import by_length


@dataclass(frozen=True)
class TorchModel:
    """A trained torch classifier, as a study's `model`. docs/your-model.md has an example.

    `embedding` is the module of `network` that looks up the ids, and `token_ids` gives one word's
    id or ids. `forward(network, input_ids)` gives a logit for each of `labels`; the sentences of
    one call are equally long. `pad_id` is the baseline's token.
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
    """The network never sees padding, so it need not know how to ignore it."""

    def __init__(self, own: TorchModel, outputs: Sequence[int] | None) -> None:
        size = own.embedding.num_embeddings
        super().__init__(_WordEncoding(own.token_ids, (), (), own.pad_id, 2**31, size))
        self.network, self._own, self.pads = own.network, own, False
        self._outputs = slice(None) if outputs is None else list(outputs)

    @classmethod
    def of(cls, pretrained: Pretrained, regime: Regime, classes: Sequence[str]) -> Classifier:
        """A new copy, from the pickle that came through this process's pipe."""
        if not isinstance(regime, AsIs):
            raise UnsupportedError("a TorchModel runs only as-is")
        with failing_as("it cannot run in another process"):
            patches, own = pickle.loads(pretrained.pickled)
            users_code.apply(patches)
        model = cls(own, pretrained.output_order(regime, classes))
        model.cpu().float().requires_grad_(False).eval().check(SENTENCES[:1] + SENTENCES)
        return model

    @torch.no_grad()
    def check(self, sentences: Sequence[Words]) -> None:
        """From embeddings, in padded batches, it must give its own logits for each one's ids."""
        own, sequences = self._own, [self.encoding.ids(words) for words in sentences]
        with failing_as("it cannot run on a sentence's ids"):
            expected = torch.cat([own.forward(own.network, torch.tensor([s])) for s in sequences])
        if expected.shape != (len(sequences), len(own.labels)):
            raise DisagreementError(f"it must give {len(own.labels)} logits, one for each label")
        if expected.min() >= 0 and (expected.sum(dim=1) - 1).abs().max() < 1e-6:
            raise DisagreementError("it gives probabilities, not logits: leave out its softmax")
        with failing_as("it cannot be entered at its embedding layer"), self.counter.charging(0):
            padded = (
                self.encoding.pad(sequences[start : start + 32], self.device)
                for start in range(0, len(sequences), 32)
            )
            found = torch.cat([self(self.embed(ids), mask) for ids, mask in padded])
        allowed = 1e-3 * (expected.abs().max() + 0.01)
        if not (found - expected[:, self._outputs]).abs().max() <= allowed:
            raise DisagreementError(
                "entered at its embedding layer, it gives other logits than from token ids, as"
                " when it is random, reads the ids elsewhere too, or masks a word that has pad_id"
            )

    def embed(self, input_ids: Tensor) -> Tensor:
        return self._own.embedding(input_ids)

    def pooling(self, attention_mask: Tensor) -> Tensor:
        raise UnsupportedError("it is not known which positions a TorchModel's head reads")

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        parts = by_length(attention_mask)
        logits = torch.cat([self._unpadded(embeddings[part]) for part in parts])
        return logits[torch.cat([rows for rows, _ in parts]).argsort()][:, self._outputs]

    def _unpadded(self, embeddings: Tensor) -> Tensor:
        own = self._own
        stand_in = torch.full(embeddings.shape[:2], int(own.pad_id == 0), device=self.device)
        vars(own.embedding)["_call_impl"] = lambda *_, **__: embeddings.clone()
        try:
            # cuDNN's recurrent layers have no gradient in evaluation mode.
            with torch.backends.cudnn.flags(enabled=False):
                return own.forward(own.network, stand_in)
        finally:
            del own.embedding._call_impl


class _WordEncoding(Encoding):
    """Its tokenizer is the user's function of one word."""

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
