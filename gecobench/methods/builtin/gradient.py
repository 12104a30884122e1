"""Methods that take one backward pass of the explained output.

Those that need only the gradient at the input share it. Each is still charged for that pass, so
that its cost does not depend on its company.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from captum.attr import DeepLift, GuidedBackprop
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from gecobench.errors import UnsupportedError
from gecobench.methods.outputs import OUTPUTS, Output
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch

Costs = dict[str, list[float]]
_shared: ContextVar[dict[object, tuple[Tensor, Tensor, float]]] = ContextVar("shared gradients")


@contextmanager
def shared_gradients() -> Iterator[None]:
    """Keep gradients until the block ends. The models' weights must not change inside it."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def saliency(model: Classifier, batch: Batch, *, output: str) -> tuple[Tensor, Costs]:
    """Σ |∂output/∂x| over the embedding's dimensions."""
    gradient, levels, costs = _gradient(model, batch, OUTPUTS[output])
    return OUTPUTS[output].chained(gradient.abs(), levels), costs


def gradient_l2(model: Classifier, batch: Batch, *, output: str) -> tuple[Tensor, Costs]:
    """‖∂output/∂x‖₂."""
    gradient, levels, costs = _gradient(model, batch, OUTPUTS[output])
    return OUTPUTS[output].chained(gradient.norm(dim=-1), levels), costs


def input_x_gradient(model: Classifier, batch: Batch, *, output: str) -> tuple[Tensor, Costs]:
    """x · ∂output/∂x."""
    gradient, levels, costs = _gradient(model, batch, OUTPUTS[output])
    return OUTPUTS[output].chained(model.embed(batch.input_ids) * gradient, levels), costs


def guided_backprop(
    model: Classifier, batch: Batch, *, output: str
) -> Tensor | tuple[Tensor, Costs]:
    """The gradient, with negative values stopped at every ReLU module."""
    explained = OUTPUTS[output]
    plain, levels, costs = _gradient(model, batch, explained)
    if plain.sum(dim=-1).abs().max() < 1e-5 * plain.abs().sum(dim=-1).max():
        raise UnsupportedError(
            "the model reads its embeddings only through LayerNorm, so each token's gradient"
            " sums to 0 and the scores would be rounding error"
        )
    if not any(isinstance(module, nn.ReLU) for module in model.modules()):
        return explained.chained(plain, levels), costs
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guided = GuidedBackprop(_Level(model, model, explained)).attribute(
            _inputs(model, batch), additional_forward_args=(batch.attention_mask, batch.targets)
        )
    return explained.chained(guided, levels)


def deeplift(model: Classifier, batch: Batch, *, output: str, baseline: str) -> Tensor:
    """(x − baseline) · a gradient whose slopes are Δoutput / Δinput where captum has a rule."""
    explained = OUTPUTS[output]
    # The shortcut still calls every activation module, which is all that DeepLift hooks.
    level = _Level(model, model.fast_forward, explained)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        scores = DeepLift(level).attribute(
            _inputs(model, batch),
            model.embed(model.encoding.baseline_ids(batch, baseline)),
            additional_forward_args=(batch.attention_mask, batch.targets),
        )
    # Captum sends the sentences and their baselines through one pass.
    secants = explained.secant(*level.last.cpu().double().numpy().reshape(2, -1))
    return scores.cpu() * torch.from_numpy(secants)[:, None, None]


class _Level(nn.Module):
    """The model up to the output's level, as a module in which captum finds those to hook."""

    last: Tensor

    def __init__(
        self, model: Classifier, logits: Callable[[Tensor, Tensor], Tensor], output: Output
    ) -> None:
        super().__init__()
        self.model, self._logits, self._output = model, logits, output

    def forward(self, embeddings: Tensor, attention_mask: Tensor, targets: Tensor) -> Tensor:
        levels = self._output.level(self._logits(embeddings, attention_mask), targets)
        self.last = levels.detach()
        return levels


def _gradient(model: Classifier, batch: Batch, output: Output) -> tuple[Tensor, Tensor, Costs]:
    """The gradient of the output's level, and that level."""
    known, targets = _shared.get({}), batch.targets.tolist()
    keys = [
        (model, output.level, tuple(words), targets[row]) for row, words in enumerate(batch.words)
    ]
    if all(key in known for key in keys):
        model.passes += len(batch)
    else:
        started, inputs = time.perf_counter(), _inputs(model, batch)
        found = output.level(model.fast_forward(inputs, batch.attention_mask), batch.targets)
        (gradient,) = torch.autograd.grad(found.sum(), inputs)
        each = (time.perf_counter() - started) / len(batch)
        for row, length in enumerate(batch.attention_mask.sum(dim=1)):
            known[keys[row]] = gradient[row, :length], found[row].detach(), each
    gradients, levels, seconds = zip(*(known[key] for key in keys), strict=True)
    padded = pad_sequence(list(gradients), batch_first=True)
    return padded, torch.stack(levels), {"seconds": list(seconds)}


def _inputs(model: Classifier, batch: Batch) -> Tensor:
    return model.embed(batch.input_ids).requires_grad_()
