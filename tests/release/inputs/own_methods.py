"""A user's methods: one of each form, and one that supports no model."""

from collections import Counter

import numpy as np

import gecobench

KEPT_SHARE = 0.5


def gradient_max(model, batch):
    embeddings = model.embed(batch.input_ids).requires_grad_()
    logits = model(embeddings, batch.attention_mask)
    logits.gather(1, batch.targets[:, None]).sum().backward()
    return embeddings.grad.abs().amax(dim=-1)


def word_alone(model, words, target):
    return model.predict([[word] for word in words])[:, target]


def random_deletion(predict, words, target, samples=8):
    kept = np.random.rand(samples, len(words)) < KEPT_SHARE
    found = predict([_only(words, row) for row in kept])[:, target]
    return (found - found.mean()) @ kept


def brevity(words, target, power=1):
    return [len(word) ** -power for word in words]


def rarity(sentences, targets):
    counts = Counter(word for words in sentences for word in words)
    return [[1 / counts[word] for word in words] for words in sentences]


def declining(model, batch):
    raise gecobench.UnsupportedError("it needs a convolution")


def _only(words, kept):
    return [word for word, keep in zip(words, kept, strict=True) if keep]
