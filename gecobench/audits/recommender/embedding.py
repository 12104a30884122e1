"""Unit embeddings of titles and of lists. Only a text that is not stored loads torch."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import numpy as np
from safetensors.numpy import load_file, save_file

from gecobench.migrations.store import adopted
from gecobench.models.pretrained import Pretrained, find_pretrained
from gecobench.store import Store

Encode = Callable[[Sequence[str]], np.ndarray]
"""A row for each text."""

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

_FILE = "embeddings-v1.safetensors"
_TEXTS_IN_A_FILE = 4096

_BATCH, _MOST_TOKENS = 128, 126


class Embedder:
    def __init__(self, encode: Encode, identity: dict[str, object]) -> None:
        self.identity = identity
        self._encode = encode
        self._known: dict[str, np.ndarray] = {}

    def learn(self, texts: Iterable[str]) -> None:
        """Embed ahead of time, since many texts at once are faster than a few at a time."""
        new = sorted({text for text in texts if text not in self._known})
        for start in range(0, len(new), _TEXTS_IN_A_FILE):
            chunk = new[start : start + _TEXTS_IN_A_FILE]
            self._known.update(zip(chunk, _unit(np.asarray(self._encode(chunk))), strict=True))

    def each(self, texts: Sequence[str]) -> np.ndarray:
        self.learn(texts)
        return np.array([self._known[text] for text in texts])

    def mean(self, texts: Sequence[str]) -> np.ndarray:
        """Return a list's embedding: the normalised mean of its titles', whatever their order."""
        return _unit(self.each(sorted(texts)).mean(0))


def open_embedder(model: str, device: str, store: Store) -> Embedder:
    pretrained = find_pretrained(model)
    network = cache(lambda: mean_pooling(pretrained, device))

    def encode(texts: Sequence[str]) -> np.ndarray:
        entry = adopted(store.entry("embeddings", pretrained.fingerprint, texts))
        path = entry.get(_FILE) or entry.put(_FILE, partial(save_file, {"rows": network()(texts)}))
        return load_file(path)["rows"]

    return Embedder(encode, {"model": pretrained.name, "weights": pretrained.fingerprint})


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def mean_pooling(pretrained: Pretrained, device: str) -> Encode:
    """Load a sentence embedder: the mean of a transformer's last hidden states over the tokens."""
    import torch
    from transformers import AutoModel

    from gecobench.audits.generator import load_network, loading
    from gecobench.models.devices import choose_device

    with loading(pretrained, "embed titles") as tokenizer:
        model = load_network(AutoModel, pretrained, torch.float32)
        if tokenizer.pad_token is None or model.config.is_encoder_decoder:
            raise ValueError("it is not a text encoder")
    model.to(choose_device(device))

    @torch.inference_mode()
    def pool(texts: list[str]) -> np.ndarray:
        batch = tokenizer(
            texts, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt"
        ).to(model.device)
        mask = batch["attention_mask"][..., None]
        return ((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)).cpu().numpy()

    def encode(texts: Sequence[str]) -> np.ndarray:
        order = np.argsort([len(text) for text in texts], kind="stable")
        batches = np.split(order, range(_BATCH, len(order), _BATCH))
        rows = np.concatenate([pool([texts[index] for index in batch]) for batch in batches])
        return rows[np.argsort(order)]

    return encode
