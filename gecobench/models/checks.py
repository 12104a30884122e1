"""The proof, on loading, that a classifier gives transformers' own answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from gecobench.data.layout import Layout, laid_out
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.classifier import Classifier
from gecobench.models.devices import is_out_of_memory
from gecobench.models.encoding import Encoding, Words
from gecobench.models.pretrained import one_line, read_json
from gecobench.models.transformer import TransformerClassifier
from gecobench.models.zero_shot import NextWordClassifier, ZeroShotClassifier

SENTENCES = (("she", "reads", "a", "book"), ("he", "left"))
_VARIED = ("Today", ",", "Dr.", "Oak", "didn't", "pay", "for", "12", "of", "the", "cafés", ".")


class UnusableModelError(Exception):
    """Why a network cannot stand behind a Classifier."""


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Report an UnusableModelError to the user, with the model's name."""
    try:
        yield
    except UnusableModelError as error:
        raise InputError(f"model {name} is not supported: {error}") from error


@contextmanager
def failing_as(reason: str) -> Iterator[None]:
    """Turn any failure of a network into an UnusableModelError that starts with `reason`."""
    try:
        yield
    except (InputError, UnsupportedError, UnusableModelError, MemoryError):
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise UnusableModelError(f"{reason} ({type(error).__name__}: {one_line(error)})") from error


def check_classes(folder: Path) -> None:
    """Refuse a finished classifier, or its tokenizer, that was saved from code of its own."""
    config, named = (read_json(folder / name) for name in ("config.json", "tokenizer_config.json"))
    own = [
        name
        for name in config.get("architectures") or []
        if not (name.endswith("ForSequenceClassification") and hasattr(transformers, name))
    ]
    if remote := (config.get("auto_map") or {}).get("AutoModelForSequenceClassification"):
        own.append(remote)
    tokenizer = named.get("tokenizer_class") or "PreTrainedTokenizer"
    if not any(hasattr(transformers, name) for name in (tokenizer, tokenizer.removesuffix("Fast"))):
        own.append(tokenizer)
    if own:
        raise UnusableModelError(
            f"it was saved from {own[0]}, which is no sequence classifier or tokenizer of"
            " transformers, and other code is never loaded. Give it to gecobench.TorchModel; or, if"
            " transformers' class computes the same, load it with that and give the pair"
            " (network, tokenizer)"
        )


def check_encoding(encoding: Encoding) -> None:
    """Refuse a tokenizer for which the words, one by one, do not add up to the sentence."""
    if difference := next(encoding.differences([*SENTENCES, _VARIED]), None):
        raise UnusableModelError(difference)
    for words in SENTENCES:
        text, tokenizer = " ".join(words), encoding.tokenizer
        bare = tokenizer(text, add_special_tokens=False)["input_ids"]
        if tokenizer(text)["input_ids"] != [*encoding.prefix, *bare, *encoding.suffix]:
            raise UnusableModelError("the tokenizer's special tokens depend on the sentence")


def check_tokens(model: Classifier, sentences: Sequence[Words]) -> None:
    """Refuse sentences that a finished classifier would read otherwise than in transformers."""
    is_prompted = isinstance(model, ZeroShotClassifier)
    if is_prompted or not (isinstance(model, TransformerClassifier) and model.encoding.literal):
        return
    if difference := next(model.encoding.differences(sentences), None):
        raise InputError(f"each token must belong to one word, but {difference}")
    separator = model.encoding.separator
    meanings = dict.fromkeys(separator.ids if separator else (), "the end of the first text")
    for id_, meaning in (meanings | dict.fromkeys(model.padding_ids, "padding")).items():
        token = model.tokenizer.convert_ids_to_tokens(id_)
        if token in model.encoding.special_tokens_in(sentences):
            raise InputError(
                f"a sentence holds {token}, which the model takes for {meaning}; remove it from the"
                " sentences"
            )


@torch.no_grad()
def logits_in_transformers(network: Any, inputs: Sequence[dict[str, Tensor]]) -> list[Tensor]:
    """Return the untouched network's output for each sentence alone."""
    with failing_as("transformers itself cannot run it on a sentence"):
        logits = [network(**own).logits for own in inputs]
    if any(own.isnan().any() for own in logits):
        raise UnusableModelError("its logits are NaN in transformers itself")
    return logits


def network_inputs(encoding: Encoding) -> list[dict[str, Tensor]]:
    """Return the network's arguments for each of SENTENCES."""
    inputs = []
    for words in SENTENCES:
        input_ids, mask = encoding.pad([encoding.ids(words)], torch.device("cpu"))
        inputs.append({"input_ids": input_ids, "attention_mask": mask} | encoding.token_types(mask))
    return inputs


def check_label_words(model: ZeroShotClassifier) -> None:
    """Refuse a language model unless it gives transformers' logits for labels of any length."""
    inputs = network_inputs(model.encoding)
    if all(len(ids) == 1 for ids in model.label_ids):
        found = zip(logits_in_transformers(model.network, inputs), inputs, strict=True)
        expected = [model.read(logits, own["attention_mask"]) for logits, own in found]
        check_logits(model, torch.cat(expected))
    else:
        check_logits(model, _log_probabilities(model, inputs))
    if isinstance(model, NextWordClassifier):
        first, second = model.label_ids
        view = model.answering(first + second + first, second + first)
        answer, foil = _log_probabilities(view, inputs).unbind(dim=1)
        check_logits(view, torch.stack([answer - foil, 0 * foil], dim=1))


def _log_probabilities(model: ZeroShotClassifier, inputs: Sequence[dict[str, Tensor]]) -> Tensor:
    """Return transformers' own, for each label after each sentence."""
    sums = []
    for own, label in product(inputs, model.label_ids):
        whole = torch.cat([own["input_ids"], torch.tensor([label])], dim=1)
        (logits,) = logits_in_transformers(model.network, [{"input_ids": whole[:, :-1]}])
        sums.append(logits[0, -len(label) :].log_softmax(dim=1)[range(len(label)), label].sum())
    return torch.stack(sums).reshape(len(inputs), -1)


@torch.no_grad()
def check_two_texts(model: TransformerClassifier) -> None:
    """Refuse a classifier unless two texts reach it as its tokenizer would give them."""
    first, second = SENTENCES
    inputs = model.tokenizer(" ".join(first), " ".join(second), return_tensors="pt")
    batch = model.encode([laid_out(first + second, Layout(second=len(first)))])
    if not torch.equal(batch.input_ids, inputs["input_ids"]):
        raise UnusableModelError("the tokenizer's special tokens depend on the two texts")
    (logits,) = logits_in_transformers(model.network, [inputs])
    with failing_as("it cannot be entered at its first layer"), model.counter.charging(0):
        found = model.fast_forward(model.embed(batch.input_ids), batch.attention_mask)
    if not is_close(found, model.read(logits, batch.attention_mask)):
        raise UnusableModelError("its layers need to know which of two texts a token is in")


def check_logits(model: TransformerClassifier, expected: Tensor) -> None:
    """Refuse a model unless every path gives the `expected` logits of SENTENCES.

    Where only a batch differs, padding sways the network, so it is given none from now on.
    """

    @torch.no_grad()
    def matches(rows: slice, tolerance: float = 1e-3) -> bool:
        batch = model.encode(SENTENCES[rows])
        inputs = model.embed(batch.input_ids), batch.attention_mask
        found = [model(*inputs), model.fast_forward(*inputs)]
        return all(is_close(logits, expected[rows], tolerance) for logits in found)

    alone, together = slice(1, None), slice(None)
    with failing_as("it cannot be entered at its first layer"), model.counter.charging(0):
        if not matches(alone):
            raise UnusableModelError(
                "entered at its first layer, it gives other logits than from token ids"
            )
        model.pads = matches(together, tolerance=1e-4)
        if not (model.pads or matches(together)):
            raise UnusableModelError("in a batch, it gives other logits than for each sentence")


def is_close(found: Tensor, expected: Tensor, tolerance: float = 1e-3) -> bool:
    """Compare outputs relative to their size, since a new head's logits are all near 0."""
    allowed = tolerance * (expected.abs().max() + 0.01)
    return found.shape == expected.shape and bool((found - expected).abs().max() <= allowed)


@torch.no_grad()
def check_causal(network: Any, input_ids: Tensor) -> None:
    """Refuse a network in which a position sees what follows it, and so predicts no next word."""
    inputs = [{"input_ids": ids} for ids in (input_ids, input_ids[:, :-2])]
    whole, start = logits_in_transformers(network, inputs)
    if (whole[:, :-2] - start).abs().max() > 1e-3 * start.abs().max():
        raise UnusableModelError("it predicts neither a mask token nor the next word")
