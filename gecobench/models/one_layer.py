"""The paper's one-layer attention model, which has no pre-training."""

from dataclasses import replace

from torch import Tensor, nn
from torch.nn import functional

from gecobench.models.classifier import Classifier, WithMean
from gecobench.models.encoding import Encoding


class OneLayerClassifier(Classifier):
    """logits = W · tanh(U · attention(x)₀), over word embeddings x without positions."""

    def __init__(self, encoding: Encoding, width: int, classes: int) -> None:
        # The first token is classified, so it must not be one of the sentence's own.
        super().__init__(replace(encoding, prefix=encoding.prefix or (encoding.pad_id,)))
        self.embeddings = nn.Embedding(len(encoding.tokenizer), width)
        vars(self.embeddings)["forward"] = WithMean(self.embeddings, encoding)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.head = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, classes))

    def embed(self, input_ids: Tensor) -> Tensor:
        return self.embeddings(input_ids)

    def pooling(self, attention_mask: Tensor) -> Tensor:
        return (attention_mask.cumsum(dim=1) * attention_mask == 1).float()

    def _logits(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        return self.head(self._attended(embeddings, attention_mask, slice(1))[:, 0])

    def _logits_and_states(
        self, embeddings: Tensor, attention_mask: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        # Every token attends here, so that methods see the shapes of any other model.
        attended = self._attended(embeddings, attention_mask, slice(None))
        return self.head(attended[:, 0]), [attended]

    def _attended(self, embeddings: Tensor, attention_mask: Tensor, queries: slice) -> Tensor:
        tokens = embeddings[:, None]
        return functional.scaled_dot_product_attention(
            self.query(tokens[:, :, queries]),
            self.key(tokens),
            self.value(tokens),
            attn_mask=attention_mask.bool()[:, None, None],
        )[:, 0]
