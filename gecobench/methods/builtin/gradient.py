"""Methods that take the gradient of the explained output: at the input, or at many points."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import product

import numpy as np
import torch
from captum.attr import DeepLift, GuidedBackprop
from scipy.interpolate import CubicHermiteSpline, CubicSpline
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from gecobench.errors import UnsupportedError
from gecobench.methods.outputs import OUTPUTS, Output, Values
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch

Details = dict[str, list[float]]
"""What a method reports of each sentence, beside its scores."""
Ends = tuple[Tensor, Tensor]

_FIRST_NODES = 9
_FINEST = 2.0**-20
_shared: ContextVar[dict[object, tuple[Tensor, Tensor, float]]] = ContextVar("shared gradients")


@contextmanager
def shared_gradients() -> Iterator[None]:
    """Let methods share the gradient at the input, in a block in which no weights change.

    Each is still charged for that pass, so that its cost does not depend on its company.
    """
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def saliency(model: Classifier, batch: Batch, *, output: str) -> tuple[Tensor, Details]:
    """Σ |∂output/∂x| over the embedding's dimensions."""
    gradient, levels, costs = _gradient(model, batch, OUTPUTS[output])
    return OUTPUTS[output].chained(gradient.abs(), levels), costs


def gradient_l2(model: Classifier, batch: Batch, *, output: str) -> tuple[Tensor, Details]:
    """‖∂output/∂x‖₂."""
    gradient, levels, costs = _gradient(model, batch, OUTPUTS[output])
    return OUTPUTS[output].chained(gradient.norm(dim=-1), levels), costs


def input_x_gradient(model: Classifier, batch: Batch, *, output: str) -> tuple[Tensor, Details]:
    """x · ∂output/∂x."""
    gradient, levels, costs = _gradient(model, batch, OUTPUTS[output])
    return OUTPUTS[output].chained(model.embed(batch.input_ids) * gradient, levels), costs


def guided_backprop(
    model: Classifier, batch: Batch, *, output: str
) -> Tensor | tuple[Tensor, Details]:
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


def integrated_gradients(
    model: Classifier,
    batch: Batch,
    *,
    steps: int | str,
    tolerance: float,
    max_steps: int,
    output: str,
    baseline: str,
) -> tuple[Tensor, Details]:
    """(x − baseline) · ∫₀¹ ∂output/∂x dα along the straight path.

    A number of `steps` means captum's Gauss-Legendre rule. With "auto", each sentence gets nodes
    until its estimated relative error is under `tolerance`, or it has `max_steps` of them.
    """
    ends, explained = _ends(model, batch, baseline), OUTPUTS[output]
    if isinstance(steps, int):
        alphas, weights = _gauss_legendre(steps)
        levels, slopes = _along_paths(model, batch, ends, [alphas] * len(batch), explained)
        shares = torch.from_numpy(np.tile(weights, len(batch))) * explained.slope(levels)
        scores = (slopes * shares[:, None]).unflatten(0, (len(batch), steps)).sum(dim=1)
        return scores, {"steps": [steps] * len(batch)}

    integrals = [PathIntegral(tolerance, max_steps, explained) for _ in range(len(batch))]
    while any(counts := [len(integral.wanted) for integral in integrals]):
        wanted = [integral.wanted for integral in integrals]
        levels, slopes = _along_paths(model, batch, ends, wanted, explained)
        found = zip(integrals, levels.split(counts), slopes.split(counts), strict=True)
        for integral, own_levels, own_slopes in found:
            if len(own_levels):
                integral.add(own_levels.numpy(), own_slopes.numpy())
    taken = [float(integral.steps) for integral in integrals]
    errors = [integral.error for integral in integrals]
    scores = torch.from_numpy(np.stack([integral.value for integral in integrals]))
    return scores, {"steps": taken, "passes": taken, "integration_error": errors}


def sequential_integrated_gradients(
    model: Classifier, batch: Batch, *, steps: int, output: str, baseline: str
) -> Tensor:
    """For each word, Integrated Gradients from the sentence with only that word replaced.

    The "auto" baseline is the mask token, or the usual one for a model without that.
    """
    if baseline == "auto" and model.encoding.mask_id is not None:
        baseline = "mask"
    start, inputs = _ends(model, batch, baseline)
    change, explained = inputs - start, OUTPUTS[output]

    rule = list(zip(*_gauss_legendre(steps), strict=True))
    paths = [(row, word) for row in range(len(batch)) for word in batch.visible_words(row)]
    table = torch.tensor([(*path, *node) for path, node in product(paths, rule)]).to(inputs)
    rows, words, alphas, shares = table.reshape(-1, 4).T

    def moving(part: slice, own: Tensor) -> Tensor:
        return change[own] * (batch.word_ids[own] == words[part, None])[..., None]

    def points(part: slice, own: Tensor) -> Tensor:
        return inputs[own] - (1 - alphas[part, None, None]) * moving(part, own)

    total = torch.zeros(batch.input_ids.shape, dtype=torch.float64)
    passes = _evaluate(model, batch, rows.long().tolist(), points, explained)
    for part, own, levels, gradients in passes:
        weights = shares[part].cpu() * explained.slope(levels)
        slopes = torch.linalg.vecdot(gradients, moving(part, own))
        total.index_add_(0, own.cpu(), slopes.cpu() * weights[:, None])
    return total


def gradient_shap(
    model: Classifier, batch: Batch, *, samples: int, output: str, baseline: str
) -> Tensor:
    """The mean of (x − baseline) · ∂output/∂x at uniformly random points between the two.

    It equals captum's GradientShap on one sentence. Given a batch, that would pool the
    sentences' baselines and draw from a global generator.
    """
    alphas = [np.random.RandomState(seed).uniform(size=samples) for seed in batch.seeds]
    ends, explained = _ends(model, batch, baseline), OUTPUTS[output]
    levels, slopes = _along_paths(model, batch, ends, alphas, explained)
    return explained.chained(slopes, levels).unflatten(0, (len(batch), samples)).mean(dim=1)


def smoothgrad(
    model: Classifier, batch: Batch, *, samples: int, noise: float, output: str
) -> Tensor:
    """The mean Saliency with Gaussian noise on the sentence's own tokens.

    The noise's standard deviation is `noise` times that of those tokens' embeddings.
    """
    embeddings, own = model.embed(batch.input_ids), batch.word_ids >= 0
    generators = [torch.Generator().manual_seed(seed) for seed in batch.seeds]

    def points(_: slice, rows: Tensor) -> Tensor:
        noisy = embeddings[rows]
        for point, row in zip(noisy, rows.tolist(), strict=True):
            clean = point[own[row]]
            draw = torch.randn(clean.shape, generator=generators[row]).to(clean)
            point[own[row]] = clean + noise * clean.std() * draw
        return noisy

    total, explained = torch.zeros(own.shape, dtype=torch.float64), OUTPUTS[output]
    repeated = np.repeat(range(len(batch)), samples).tolist()
    for _, rows, levels, gradients in _evaluate(model, batch, repeated, points, explained):
        sizes = explained.chained(gradients.abs().sum(dim=-1), levels)
        total.index_add_(0, rows.cpu(), sizes.cpu().double())
    return total / samples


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


def _gradient(model: Classifier, batch: Batch, output: Output) -> tuple[Tensor, Tensor, Details]:
    """Return the gradient of the output's level, that level, and the seconds that they took."""
    known, identity = _shared.get({}), (model.identity, output.level)
    rows = (batch[row] for row in range(len(batch)))
    keys = [(identity, *own.input_ids[0].tolist(), int(own.targets)) for own in rows]
    if all(key in known for key in keys):
        model.counter.total += len(batch)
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


def _evaluate(
    model: Classifier,
    batch: Batch,
    rows: Sequence[int],
    points: Callable[[slice, Tensor], Tensor],
    output: Output,
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """Yield, for each pass, its part of the points, their rows, the levels and their gradients.

    Point i belongs to sentence `rows[i]`. `points(part, rows[part])` makes a pass's worth.
    """
    lengths = batch.attention_mask.sum(dim=1).tolist()
    for part in model.parts([lengths[row] for row in rows]):
        own = torch.tensor(rows[part], device=model.device)
        width = max(lengths[row] for row in rows[part])
        inputs = points(part, own)[:, :width].detach().requires_grad_()
        logits = model.fast_forward(inputs, batch.attention_mask[own, :width])
        levels = output.level(logits, batch.targets[own])
        (gradients,) = torch.autograd.grad(levels.sum(), inputs)
        padding = (0, 0, 0, batch.input_ids.shape[1] - width)
        yield part, own, levels.detach(), functional.pad(gradients, padding)


def _along_paths(
    model: Classifier, batch: Batch, ends: Ends, alphas: Sequence[Values], output: Output
) -> tuple[Tensor, Tensor]:
    """Return the level at each start + α (end − start), and each token's share of its slope in α.

    `alphas` has an array for each sentence. Its points lie together, which spares padding.
    """
    start, end = ends
    change = end - start
    rows = [row for row, own in enumerate(alphas) for _ in own]
    steps = torch.tensor(np.concatenate(alphas), dtype=start.dtype, device=start.device)

    def points(part: slice, own: Tensor) -> Tensor:
        return torch.addcmul(start[own], steps[part, None, None], change[own])

    levels, slopes = [], []
    for _, own, level, gradients in _evaluate(model, batch, rows, points, output):
        levels.append(level)
        slopes.append(torch.linalg.vecdot(gradients, change[own]))
    return torch.cat(levels).cpu().double(), torch.cat(slopes).cpu().double()


def _ends(model: Classifier, batch: Batch, baseline: str) -> Ends:
    return model.embed(model.encoding.baseline_ids(batch, baseline)), model.embed(batch.input_ids)


@cache
def _gauss_legendre(steps: int) -> tuple[Values, Values]:
    """Return the rule's nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    return (nodes + 1) / 2, weights / 2


class PathIntegral:
    """Integrates an output's gradient along a path, with as few nodes as will do.

    Evaluate the model at the nodes `wanted` and `add` the results, until none are wanted.

    The integrand is f′(m) · h, where m(α) is the output's level and h(α) holds each token's share
    of dm/dα. For a probability, f is the sigmoid, and the integrand peaks sharply where the
    prediction flips. But m and h are much smoother. So those two are interpolated between the
    nodes, and their product is integrated at no further cost in passes.
    """

    def __init__(self, tolerance: float, max_steps: int, output: Output) -> None:
        self._output = output
        self._tolerance, self._max_steps = tolerance, max_steps
        self._found: list[tuple[Values, Values, Values]] = []
        self.wanted = np.linspace(0, 1, min(_FIRST_NODES, max_steps))
        self.steps = 0
        self.value = np.zeros(0)
        self.error = np.inf
        """An estimate of Σ |value − integral| / Σ |value|."""

    def add(self, levels: Values, slopes: Values) -> None:
        self._found.append((self.wanted, levels, slopes))
        nodes, levels, slopes = map(np.concatenate, zip(*self._found, strict=True))
        order = np.argsort(nodes)
        nodes, self.steps = nodes[order], len(nodes)
        values, errors = _by_panel(nodes, levels[order], slopes[order], self._output)
        self.value = values.sum(axis=0)
        errors /= np.abs(self.value).sum() or 1
        # The panels' errors are as good as independent, so they add in squares.
        self.error = float(np.linalg.norm(errors))
        self.wanted = self._midpoints(nodes, errors)

    def _midpoints(self, nodes: Values, errors: Values) -> Values:
        """Return the middles of the worst panels, until the others would meet the tolerance."""
        worst = np.argsort(-errors, kind="stable")
        from_here_on = np.sqrt(np.cumsum(errors[worst][::-1] ** 2))[::-1]
        needed = (from_here_on > self._tolerance) & (errors[worst] >= errors.max() / 4)
        split = worst[needed & (np.diff(nodes)[worst] > _FINEST)][: self._max_steps - self.steps]
        return (nodes[split] + nodes[split + 1]) / 2


def _by_panel(nodes: Values, levels: Values, slopes: Values, output: Output) -> tuple[Values, ...]:
    """Return each panel's integral for each token, and an estimate of the panel's error."""
    widths = np.diff(nodes)[:, None]
    inner, shares = _gauss_legendre(8)
    points = nodes[:-1, None] + widths * inner
    curve = CubicHermiteSpline(nodes, levels, slopes.sum(axis=1))(points)
    weights = output.slope(torch.from_numpy(curve)).numpy() * widths * shares
    cubic = CubicSpline(nodes, slopes)(points)
    linear = slopes[:-1, None] + np.diff(slopes, axis=0)[:, None] * inner[:, None]
    values = np.einsum("pq,pqt->pt", weights, cubic)

    # Completeness alone can hold by luck, so each token's curvature counts too.
    incomplete = np.abs(
        values.sum(axis=1) - output.secant(levels[:-1], levels[1:]) * np.diff(levels)
    )
    curved = np.abs(np.einsum("pq,pqt->pt", weights, cubic - linear)).sum(axis=1)
    return values, incomplete + curved
