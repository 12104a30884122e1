"""Methods that take one backward pass of the target's logit, through captum.

Those that need only the gradient at the input share it. Each is still charged for that pass, so
that its cost does not depend on its company.
"""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from captum.attr import DeepLift, GuidedBackprop, Saliency
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from gecobench.errors import UnsupportedError
from gecobench.models.batch import Batch
from gecobench.models.classifier import Classifier

Costs = dict[str, list[float]]
_shared: ContextVar[dict[object, tuple[Tensor, float]]] = ContextVar("shared gradients")


@contextmanager
def shared_gradients() -> Iterator[None]:
    """Keep gradients until the block ends. The models' weights must not change inside it."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def saliency(model: Classifier, batch: Batch) -> tuple[Tensor, Costs]:
    """Σ |∂logit/∂x| over the embedding's dimensions."""
    gradient, costs = _gradient(model, batch)
    return gradient.abs(), costs


def gradient_l2(model: Classifier, batch: Batch) -> tuple[Tensor, Costs]:
    """‖∂logit/∂x‖₂."""
    gradient, costs = _gradient(model, batch)
    return gradient.norm(dim=-1), costs


def input_x_gradient(model: Classifier, batch: Batch) -> tuple[Tensor, Costs]:
    """x · ∂logit/∂x."""
    gradient, costs = _gradient(model, batch)
    return model.embed(batch.input_ids) * gradient, costs


def guided_backprop(model: Classifier, batch: Batch) -> Tensor | tuple[Tensor, Costs]:
    """The gradient, with negative values stopped at every ReLU module."""
    plain, costs = _gradient(model, batch)
    if plain.sum(dim=-1).abs().max() < 1e-5 * plain.abs().sum(dim=-1).max():
        raise UnsupportedError(
            "the model reads its embeddings only through LayerNorm, so each token's gradient"
            " sums to 0 and the scores would be rounding error"
        )
    if not any(isinstance(module, nn.ReLU) for module in model.modules()):
        return plain, costs
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return GuidedBackprop(model).attribute(
            _inputs(model, batch), batch.targets, batch.attention_mask
        )


def deeplift(model: Classifier, batch: Batch) -> Tensor:
    """(x − baseline) · a gradient whose slopes are Δoutput / Δinput where captum has a rule."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return DeepLift(_FastPath(model)).attribute(
            _inputs(model, batch),
            model.embed(batch.baseline_ids),
            batch.targets,
            batch.attention_mask,
        )


class _FastPath(nn.Module):
    """The shortcut still calls every activation module, which is all that DeepLift hooks."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model.fast_forward(embeddings, attention_mask)


def _gradient(model: Classifier, batch: Batch) -> tuple[Tensor, Costs]:
    known, targets = _shared.get({}), batch.targets.tolist()
    keys = [(model, tuple(words), targets[row]) for row, words in enumerate(batch.words)]
    if all(key in known for key in keys):
        model.passes += len(batch)
    else:
        started = time.perf_counter()
        gradient = Saliency(model.fast_forward).attribute(
            _inputs(model, batch), batch.targets, False, batch.attention_mask
        )
        each = (time.perf_counter() - started) / len(batch)
        for key, own, length in zip(keys, gradient, batch.attention_mask.sum(dim=1), strict=True):
            known[key] = own[:length], each
    gradients, seconds = zip(*(known[key] for key in keys), strict=True)
    return pad_sequence(list(gradients), batch_first=True), {"seconds": list(seconds)}


def _inputs(model: Classifier, batch: Batch) -> Tensor:
    return model.embed(batch.input_ids).requires_grad_()
