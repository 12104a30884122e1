"""What the reader of a run should know about how a model read the data."""

from collections.abc import Iterator, Sequence

import transformers

from gecobench.models.batch import Words
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Encoding
from gecobench.models.torch_model import TorchClassifier
from gecobench.models.transformer import TransformerClassifier

_TOKENS_NAMED = 5


def model_notes(model: Classifier, sentences: Sequence[Words]) -> list[str]:
    if isinstance(model, TorchClassifier):
        return []
    notes = list(_on_tokens(model.encoding, sentences))
    if isinstance(model, TransformerClassifier) and model.encoding.literal:
        notes += _on_finished_classifier(model)
    return notes


def _on_tokens(encoding: Encoding, sentences: Sequence[Words]) -> Iterator[str]:
    tokenizer = encoding.tokenizer
    text = " ".join({word for words in sentences for word in words})
    added = tokenizer.added_tokens_decoder.values()
    special = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
    if spelt := sorted(
        token
        for token in special
        if token in text and tokenizer.convert_tokens_to_ids(token) not in encoding.pieces(token)
    ):
        named = ", ".join(spelt[:_TOKENS_NAMED]) + ", …" * (len(spelt) > _TOKENS_NAMED)
        yield (
            f"The sentences hold the text of special tokens ({named}). It was spelt out like any"
            " word, where transformers would read the token."
        )
    if difference := next(encoding.differences(sentences), None):
        yield f"Words were tokenised one by one, although {difference}."
    if tokenizer.pad_token_id not in (None, encoding.pad_id):
        yield (
            f"The padding token {tokenizer.pad_token} has no embedding, so"
            f" {tokenizer.convert_ids_to_tokens(encoding.pad_id)} pads and is the baseline."
        )


def _on_finished_classifier(model: TransformerClassifier) -> Iterator[str]:
    config = model.network.config
    for name in config.architectures or []:
        if not hasattr(transformers, name):
            yield (
                f"The model was saved from the class {name}, and ran as transformers'"
                f" {type(model.network).__name__}. Any change in that class's code is missing."
            )
    if any(str(label).lower().startswith("entail") for label in config.id2label.values()):
        yield "The model judges entailment between two sentences, but was given one at a time."
