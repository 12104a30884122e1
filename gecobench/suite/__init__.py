"""The suite: a fixed list of datasets, and the models on which methods are compared.

A draw is one seed, for the training and for all that is planted or generated. A reference model may
bring a frozen layer: its classifiers and the built-in methods' results, in the store's layout. The
layers lie in `frozen/`, and `tools/suite.py` makes them and `tuned.json`.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from gecobench.data.dataset import Dataset, Row
from gecobench.data.sources import load_datasets
from gecobench.data.task import Corpus, register
from gecobench.tasks import context
from gecobench.tasks.agreement import GRAMMAR_CREDIT, from_grammar
from gecobench.tasks.gender import STARTER_CREDIT, STARTER_FOLDER
from gecobench.tasks.planted import RULES, Sentences, plant

Tuned = dict[str, dict[str, str]]
"""For each built-in method, the output and baseline that did best on a model's validation rows."""

TUNED_FILE = Path(__file__).with_name("tuned.json")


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
GPT2 = _pinned("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e", layer="gpt2")
SMOLLM2 = _pinned(
    "HuggingFaceTB/SmolLM2-135M", "93efa2f097d58c2a74874c7e644dbc9b0cee75a2", layer="smollm2"
)
REFERENCES = (BERT_TINY, BERT_BASE, GPT2, SMOLLM2)

VERSION = 2
"""Raise it with any change to a dataset, a frozen classifier or the rows that are explained."""

_OF_SENTENCES = {
    "binary_gender_subj": "558eca9b1183d3ef7c5eba0f715cfa8c",
    "non_binary_gender_all": "2b0936beebe7dfe7b56a2bf470b1b6f4",
    "planted_word_a": "fc11ac5271ef182577b30bf7a6a2feb2",
    "planted_word_b": "86106b38b2ad7f0d2b45202a384c39df",
    "planted_order": "0d7557d77f302a025ad7264771977a84",
    "planted_context": "d7801e92a59d82b77602ecc451b30e5e",
    "agreement": "2a333841370d1eb8fb09ac5dc3fff667",
}
_OF_PROMPTS = {
    "lookup": "afe87ab37f2e4d759aba016bce333b08",
    "trusted_source_a": "84573d83ac9997ea0439f4295c64d6f2",
    "trusted_source_b": "b0f5e016b58b47573c8bc8f753826560",
}
FINGERPRINTS = _OF_SENTENCES | _OF_PROMPTS
"""Of this version's datasets, in draw 0."""


def tuned_for(fingerprint: str) -> Tuned:
    """Return the settings that were chosen for a model with these files, if it is a reference."""
    references = json.loads(TUNED_FILE.read_bytes()).values()
    return next((own["methods"] for own in references if own["fingerprint"] == fingerprint), {})


@cache
def _undrawn() -> list[Dataset]:
    gender = load_datasets(STARTER_FOLDER, ["binary_gender_subj", "non_binary_gender_all"])
    return [*gender, from_grammar()]


def _planted(starter: Dataset, seed: int) -> Iterator[Dataset]:
    for task, rule in RULES.items():
        # Twins make two groups of a sentence, so half as many give them the others' size.
        every = 2 if rule.has_twins else 1
        train, test = (_sentences(rows, every) for rows in (starter.train, starter.test))
        for dataset in plant(task, train, test, seed):
            yield replace(dataset, provenance=f"{STARTER_CREDIT} {dataset.provenance}")


def _sentences(rows: tuple[Row, ...], every: int) -> Sentences:
    """The female, male and neutral variant in turn."""
    chosen = [row for row in rows if row.target == int(row.sentence_idx) % 3]
    return {row.sentence_idx: row.words for row in chosen[::every]}


def _load(names: Sequence[str], cache: str | Path | None, seed: int) -> list[Dataset]:
    datasets = [*_undrawn(), *_planted(_undrawn()[1], seed)]
    if _OF_PROMPTS.keys() & names:
        datasets += [own for task in context.CONTEXT for own in context.generate(task.name, seed)]
    by_name = {dataset.name: dataset for dataset in datasets}
    return [by_name[name] for name in names]


CORPORA = (
    Corpus(
        keyword="suite",
        about="gender, planted rules and agreement",
        names=tuple(_OF_SENTENCES),
        load=_load,
        credits=(STARTER_CREDIT, GRAMMAR_CREDIT),
    ),
    Corpus(
        keyword="suite-decoders",
        about="those of suite, and the context tasks",
        names=tuple(FINGERPRINTS),
        load=_load,
        credits=(STARTER_CREDIT, GRAMMAR_CREDIT, context.CREDIT),
    ),
)
KEYWORDS = tuple(corpus.keyword for corpus in CORPORA)
register(*CORPORA)
