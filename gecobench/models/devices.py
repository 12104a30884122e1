"""Choosing a device, and how much to send through it at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from gecobench.errors import InputError
from gecobench.models.classifier import Classifier

T = TypeVar("T")

# Tokens × embedding width in one pass. On a CPU, larger passes only leave the cache.
_CPU_VALUES = 1024 * 768
_ACCELERATOR_VALUES = 16 * _CPU_VALUES


def choose_device(name: str) -> torch.device:
    """Return the device of that name. `auto` takes CUDA, then MPS, then the CPU."""
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"device {name!r} is not available: {cause}") from error


def place(model: Classifier, device: torch.device) -> Classifier:
    """Move the model to `device`, and set its token budget there."""
    model.to(device)
    width = model.embed(model.probe().input_ids).shape[-1]
    values = _CPU_VALUES if device.type == "cpu" else _ACCELERATOR_VALUES
    model.token_budget = values // max(width, 128)
    return model


@contextmanager
def single_thread(wanted: bool = True) -> Iterator[None]:
    """Run the block on one thread, on which a small model rounds alike on any machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def within_memory(model: Classifier, work: Callable[[], T]) -> T:
    """Do `work`, halving the model's token budget each time that memory runs out."""
    while True:
        try:
            return work()
        except RuntimeError as error:
            if not is_out_of_memory(error) or model.token_budget <= 1:
                raise
            model.token_budget //= 2


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an error class of its own.
    return isinstance(error, RuntimeError) and any(
        phrase in str(error) for phrase in ("out of memory", "can't allocate memory")
    )
