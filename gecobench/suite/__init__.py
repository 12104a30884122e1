"""The suite: a fixed list of datasets, and the models on which methods are compared.

A reference model may bring a frozen layer: its classifiers and the built-in methods' results, in
the store's layout. The layers lie in `frozen/`, and `tools/suite.py` makes them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reference:
    """A model of the suite."""

    model: str
    """Its id on the Hub, which is its name in a run."""
    source: str
    """That id with its commit."""
    layer: str | None = None
    """The folder of its frozen results, from the package's."""


def _pinned(model: str, commit: str, layer: str | None = None) -> Reference:
    return Reference(model, f"{model}@{commit}", layer and f"suite/frozen/{layer}")


BERT_TINY = _pinned("google/bert_uncased_L-2_H-128_A-2", "30b0a37ccaaa32f332884b96992754e246e48c5f")
BERT_BASE = _pinned(
    "google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594", layer="bert-base"
)
