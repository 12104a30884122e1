"""A masked language model that chooses between two words where the parse is unreliable."""

from dataclasses import dataclass
from functools import cache, lru_cache
from os.path import commonprefix
from typing import Any

from gecobench.errors import InputError

MODEL = "FacebookAI/roberta-base"
SURE = 1.0
"""The log odds from which a choice is trusted enough to go into a dataset."""
_SIDE = 200
"""Word pieces kept on either side of the gap, to stay within the model's 512 positions."""


@dataclass(frozen=True)
class Choice:
    """A gap in a text, and two words that could fill it."""

    before: str
    after: str
    first: str
    second: str


@lru_cache(maxsize=4096)
def log_odds(*choices: Choice) -> tuple[float, ...]:
    """log P(first | context) − log P(second | context) for each choice, from one forward pass.

    A word of several pieces is scored by the chain rule, from left to right. Pieces that both words
    begin with count as context.
    """
    import torch

    from gecobench.models.devices import single_thread

    tokenizer, model = _load()
    words = [steps for choice in choices for steps in _steps(choice)]
    texts = list(dict.fromkeys(ids for steps in words for ids, _ in steps))
    batch = tokenizer.pad({"input_ids": [list(ids) for ids in texts]}, return_tensors="pt")
    gaps = [ids.index(tokenizer.mask_token_id) for ids in texts]
    with torch.inference_mode(), single_thread():
        states = model.base_model(**batch).last_hidden_state
        log_p = model.lm_head(states[range(len(texts)), gaps]).log_softmax(-1)
    scores = [sum(log_p[texts.index(ids), piece].item() for ids, piece in steps) for steps in words]
    return tuple(first - second for first, second in zip(scores[::2], scores[1::2], strict=True))


def _steps(choice: Choice) -> list[list[tuple[tuple[int, ...], int]]]:
    """For each piece of each word: the input, masked from that piece on, and the piece."""
    tokenizer, _ = _load()

    def pieces(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    # A word's first piece holds the space before it.
    space = " " if choice.before.endswith(" ") else ""
    words = [pieces(space + choice.first), pieces(space + choice.second)]
    shared = len(commonprefix([word[:-1] for word in words]))  # noqa: RUF071
    left = [tokenizer.cls_token_id, *pieces(choice.before.rstrip())[-_SIDE:], *words[0][:shared]]
    right = [*pieces(choice.after)[:_SIDE], tokenizer.sep_token_id]
    hidden = [word[shared : shared + 8] for word in words]
    mask = tokenizer.mask_token_id
    return [
        [
            ((*left, *word[:known], *[mask] * (len(word) - known), *right), piece)
            for known, piece in enumerate(word)
        ]
        for word in hidden
    ]


@cache
def _load() -> tuple[Any, Any]:
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    from gecobench.models.loading import from_folder, quiet_transformers
    from gecobench.models.pretrained import locate, one_line

    try:
        folder = locate(MODEL).folder
        with quiet_transformers():
            model, _ = from_folder(AutoModelForMaskedLM, folder)
            return AutoTokenizer.from_pretrained(folder, trust_remote_code=False), model
    except (OSError, ValueError) as error:
        raise InputError(
            f"this text needs the language model {MODEL}, which could not be loaded"
            f" ({one_line(error)}). With a network, run:"
            f" hf download {MODEL} --include '*.json' --include '*.safetensors'"
        ) from error
