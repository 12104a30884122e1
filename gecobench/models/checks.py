"""The proof, on loading, that a classifier gives transformers' own answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from gecobench.errors import InputError, UnsupportedError
from gecobench.models.classifier import Classifier
from gecobench.models.devices import is_out_of_memory
from gecobench.models.encoding import Encoding, Words
from gecobench.models.pretrained import one_line, read_json
from gecobench.models.transformer import TransformerClassifier

SENTENCES = (("she", "reads", "a", "book"), ("he", "left"))
_VARIED = ("Today", ",", "Dr.", "Oak", "didn't", "pay", "for", "12", "of", "the", "cafés", ".")


class DisagreementError(Exception):
    """Why a network cannot stand behind a Classifier."""


@contextmanager
def refusing(name: str) -> Iterator[None]:
    try:
        yield
    except DisagreementError as error:
        raise InputError(f"model {name} is not supported: {error}") from error


@contextmanager
def failing_as(reason: str) -> Iterator[None]:
    """A network may fail in any way. The user gets one line that says at which step."""
    try:
        yield
    except (InputError, UnsupportedError, DisagreementError, MemoryError):
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise DisagreementError(f"{reason} ({type(error).__name__}: {one_line(error)})") from error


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
        raise DisagreementError(
            f"it was saved from {own[0]}, which is no sequence classifier or tokenizer of"
            " transformers, and other code is never loaded. Give it to gecobench.TorchModel; or, if"
            " transformers' class computes the same, load it with that and give the pair"
            " (network, tokenizer)"
        )


def check_encoding(encoding: Encoding) -> None:
    """Words, tokenised one by one, must add up to the sentence, within the same special tokens."""
    if difference := next(encoding.differences([*SENTENCES, _VARIED]), None):
        raise DisagreementError(difference)
    for words in SENTENCES:
        text, tokenizer = " ".join(words), encoding.tokenizer
        bare = tokenizer(text, add_special_tokens=False)["input_ids"]
        if tokenizer(text)["input_ids"] != [*encoding.prefix, *bare, *encoding.suffix]:
            raise DisagreementError("the tokenizer's special tokens depend on the sentence")


def check_tokens(model: Classifier, sentences: Sequence[Words]) -> None:
    """Refuse sentences that a finished classifier would read otherwise than in transformers."""
    if not (isinstance(model, TransformerClassifier) and model.encoding.literal):
        return
    if difference := next(model.encoding.differences(sentences), None):
        raise InputError(f"each token must belong to one word, but {difference}")
    for token in filter(None, model.encoding.tokenizer.convert_ids_to_tokens(model.padding_ids)):
        if token in model.encoding.special_tokens_in(sentences):
            raise InputError(
                f"a sentence holds {token}, which the model takes for padding; remove it from the"
                " sentences"
            )


@torch.no_grad()
def logits_in_transformers(network: Any, inputs: Sequence[dict[str, Tensor]]) -> list[Tensor]:
    """The untouched network's output for each sentence alone."""
    with failing_as("transformers itself cannot run it on a sentence"):
        logits = [network(**own).logits for own in inputs]
    if any(own.isnan().any() for own in logits):
        raise DisagreementError("its logits are NaN in transformers itself")
    return logits


def check_logits(model: TransformerClassifier, expected: Tensor) -> None:
    """Every path must give the `expected` logits of SENTENCES, alone and in one batch.

    Where only the batch differs, padding sways the network, so it is given none from now on.
    """
    with failing_as("it cannot be entered at its first layer"), model.counter.charging(0):
        if not _agrees(model, SENTENCES[1:], expected[1:], tolerance=1e-3):
            raise DisagreementError(
                "entered at its first layer, it gives other logits than from token ids"
            )
        model.pads = _agrees(model, SENTENCES, expected, tolerance=1e-4)
        if not (model.pads or _agrees(model, SENTENCES, expected, tolerance=1e-3)):
            raise DisagreementError("in a batch, it gives other logits than for each sentence")


@torch.no_grad()
def _agrees(
    model: TransformerClassifier, sentences: Sequence[Words], expected: Tensor, tolerance: float
) -> bool:
    """Errors count against the logits' size, since those of a new head are all near 0."""
    batch = model.encode(sentences)
    inputs = model.embed(batch.input_ids), batch.attention_mask
    found = [model(*inputs), model.fast_forward(*inputs)]
    if expected.shape != found[0].shape:
        return False
    allowed = tolerance * (expected.abs().max() + 0.01)
    return all((logits - expected).abs().max() <= allowed for logits in found)


@torch.no_grad()
def check_causal(network: Any, input_ids: Tensor) -> None:
    """A last position predicts the next word only if no position sees what follows it."""
    inputs = [{"input_ids": ids} for ids in (input_ids, input_ids[:, :-2])]
    whole, start = logits_in_transformers(network, inputs)
    if (whole[:, :-2] - start).abs().max() > 1e-3 * start.abs().max():
        raise DisagreementError("it predicts neither a mask token nor the next word")
