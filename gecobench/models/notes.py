"""What the reader of a run should know about how a model read the data."""

from collections.abc import Sequence

from gecobench.models.batch import Words
from gecobench.models.classifier import Classifier
from gecobench.models.torch_model import TorchClassifier


def model_notes(model: Classifier, sentences: Sequence[Words]) -> list[str]:
    """Return the notes on these sentences. None quotes them, since notes are published."""
    if isinstance(model, TorchClassifier):
        return []
    encoding, tokenizer, notes = model.encoding, model.encoding.tokenizer, []
    if not encoding.literal and encoding.special_tokens_in(sentences):
        notes.append("Some sentences hold the text of special tokens, which is spelt out as words.")
    if any(encoding.differences(sentences)):
        notes.append("Words are tokenised one by one, although a token could span two of them.")
    if tokenizer.pad_token_id not in (None, encoding.pad_id):
        notes.append(
            f"The padding token {tokenizer.pad_token} has no embedding, so"
            f" {tokenizer.convert_ids_to_tokens(encoding.pad_id)} pads and is the baseline."
        )
    return notes
