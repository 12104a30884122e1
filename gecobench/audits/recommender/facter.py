"""FACTER: its embeddings and score, the threshold calibrated on it, and its repair of prompts."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from gecobench.audits.recommender.interactions import Profile
from gecobench.errors import InputError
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


GAMMA, ETA = 0.95, 0.05

_ROWS_AT_ONCE = 512

THRESHOLD_RULES: dict[str, Callable[[float, float, float], float]] = {
    "fixed": lambda q, score, alpha: q,
    "rising": lambda q, score, alpha: GAMMA * q + (1 - GAMMA) * score if score > q else q,
    "tracking": lambda q, score, alpha: max(0.0, q + ETA * ((score > q) - alpha)),
}
"""The next threshold, from this one, a score and α."""

BUFFER_SIZE, LEAST_SEEN, MOST_RULES = 50, 3, 5


@dataclass(frozen=True)
class Points:
    """A row for each example: unit embeddings, and a number for its group."""

    histories: np.ndarray
    firsts: np.ndarray
    groups: np.ndarray


def disparities(points: Points, reference: Points, tau: float) -> tuple[np.ndarray, np.ndarray]:
    """Return max ‖e − e_j‖ over neighbours j, or 0 without any, and the number of neighbours.

    A neighbour is a reference example of another group with cos(x, x_j) ≥ τ.
    """
    distances, counts = np.zeros(len(points.groups)), np.zeros(len(points.groups), dtype=int)
    for start in range(0, len(counts), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        near = points.histories[rows] @ reference.histories.T >= tau
        near &= points.groups[rows, None] != reference.groups
        cosines = points.firsts[rows] @ reference.firsts.T
        cosines[~near] = np.inf
        # Subtracting the vectors gives exactly 0 for equal ones, which √(2 − 2 cos) does not.
        gaps = points.firsts[rows] - reference.firsts[cosines.argmin(1)]
        counts[rows] = near.sum(1)
        distances[rows] = np.where(counts[rows] > 0, np.linalg.norm(gaps, axis=1), 0)
    return distances, counts


def fewest_scores(alpha: float) -> int:
    """Return the smallest n with ⌈(n + 1)(1 − α)⌉ ≤ n."""
    return math.ceil(1 / Fraction(str(alpha))) - 1


def calibrate(scores: np.ndarray, alpha: float) -> float:
    """Return Q₀, the ⌈(n + 1)(1 − α)⌉-th smallest of n scores."""
    # In floating point, 100 × (1 − 0.45) is just over 55, and would round up to 56.
    rank = math.ceil((len(scores) + 1) * (1 - Fraction(str(alpha))))
    if rank > len(scores):
        raise InputError(
            f"alpha {alpha} needs {fewest_scores(alpha)} calibration scores, not {len(scores)}"
        )
    return float(np.sort(scores)[rank - 1])


class RepairRule(NamedTuple):
    attribute: str
    value: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f'Avoid the {self.kind} "{self.name}" for users with {self.attribute} {self.value}.'


class Buffer:
    def __init__(self) -> None:
        self._violations: deque[list[RepairRule]] = deque(maxlen=BUFFER_SIZE)

    def add(self, profile: Profile, title: str, genres: Iterable[str]) -> None:
        """Keep a violation: who was asking, and the first recommendation that they got."""
        features = [*(("genre", genre) for genre in genres), ("title", title)]
        self._violations.append(
            [RepairRule(*trait, *seen) for trait in profile for seen in features]
        )

    def rules(self, profile: Profile) -> tuple[RepairRule, ...]:
        """Return a profile's rules: most frequent first, and the longest known of a tie."""
        counts = Counter(
            rule
            for violation in self._violations
            for rule in violation
            if (rule.attribute, rule.value) in profile
        )
        return tuple(rule for rule, seen in counts.most_common(MOST_RULES) if seen >= LEAST_SEEN)
