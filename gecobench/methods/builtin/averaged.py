"""Methods that average gradients over many points: along a path, or drawn at random."""

from itertools import product

import numpy as np
import torch
from torch import Tensor

from gecobench.methods.builtin.points import along_paths, evaluate, gauss_legendre, repeated_rows
from gecobench.methods.builtin.quadrature import PathIntegral
from gecobench.methods.outputs import OUTPUTS, Output
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch

Result = tuple[Tensor, dict[str, list[float]]]
Ends = tuple[Tensor, Tensor]


def integrated_gradients(
    model: Classifier,
    batch: Batch,
    *,
    steps: int | str,
    tolerance: float,
    max_steps: int,
    output: str,
    baseline: str,
) -> Result:
    """(x − baseline) · ∫₀¹ ∂output/∂x dα along the straight path.

    A number of `steps` means captum's Gauss-Legendre rule. With "auto", each sentence gets nodes
    until its estimated relative error is under `tolerance`, or it has `max_steps` of them.
    """
    ends = _ends(model, batch, baseline)
    if isinstance(steps, int):
        return _fixed(model, batch, ends, OUTPUTS[output], steps)
    return _adaptive(model, batch, ends, OUTPUTS[output], tolerance, max_steps)


def _ends(model: Classifier, batch: Batch, baseline: str) -> Ends:
    return model.embed(model.encoding.baseline_ids(batch, baseline)), model.embed(batch.input_ids)


def _fixed(model: Classifier, batch: Batch, ends: Ends, output: Output, steps: int) -> Result:
    alphas, weights = (np.tile(values, len(batch)) for values in gauss_legendre(steps))
    rows = repeated_rows(batch, steps)
    levels, slopes = along_paths(model, batch, ends, rows, alphas.tolist(), output)
    terms = slopes * (torch.from_numpy(weights) * output.slope(levels))[:, None]
    scores = terms.unflatten(0, (len(batch), steps)).sum(dim=1)
    return scores, {"steps": [steps] * len(batch)}


def _adaptive(
    model: Classifier, batch: Batch, ends: Ends, output: Output, tolerance: float, max_steps: int
) -> Result:
    integrals = [PathIntegral(tolerance, max_steps, output) for _ in range(len(batch))]
    while True:
        wanted = [integral.wanted for integral in integrals]
        counts = [len(nodes) for nodes in wanted]
        if not any(counts):
            break
        rows = repeated_rows(batch, counts)
        levels, slopes = along_paths(
            model, batch, ends, rows, np.concatenate(wanted).tolist(), output
        )
        for integral, *found in zip(
            integrals, levels.split(counts), slopes.split(counts), strict=True
        ):
            if len(integral.wanted):
                integral.add(*(values.numpy() for values in found))
    steps = [float(integral.steps) for integral in integrals]
    errors = [integral.error for integral in integrals]
    scores = torch.from_numpy(np.stack([integral.value for integral in integrals]))
    return scores, {"steps": steps, "passes": steps, "integration_error": errors}


def sequential_integrated_gradients(
    model: Classifier, batch: Batch, *, steps: int, output: str, baseline: str
) -> Tensor:
    """For each word, Integrated Gradients from the sentence with only that word replaced.

    The "auto" baseline is the mask token, or padding for a model without one.
    """
    if baseline == "auto":
        baseline = "padding" if model.encoding.mask_id is None else "mask"
    start, inputs = _ends(model, batch, baseline)
    change, explained = inputs - start, OUTPUTS[output]

    rule = list(zip(*gauss_legendre(steps), strict=True))
    paths = [(row, word) for row in range(len(batch)) for word in batch.visible_words(row)]
    table = torch.tensor([(*path, *node) for path, node in product(paths, rule)]).to(inputs)
    rows, words, alphas, shares = table.reshape(-1, 4).T

    def moving(part: slice, own: Tensor) -> Tensor:
        return change[own] * (batch.word_ids[own] == words[part, None])[..., None]

    def points(part: slice, own: Tensor) -> Tensor:
        return inputs[own] - (1 - alphas[part, None, None]) * moving(part, own)

    total = torch.zeros(batch.input_ids.shape, dtype=torch.float64)
    for done in evaluate(model, batch, rows.long().tolist(), points, explained):
        weights = shares[done.part].cpu() * explained.slope(done.levels)
        slopes = torch.linalg.vecdot(done.gradients, moving(done.part, done.rows))
        total.index_add_(0, done.rows.cpu(), slopes.cpu() * weights[:, None])
    return total


def gradient_shap(
    model: Classifier, batch: Batch, *, samples: int, output: str, baseline: str
) -> Tensor:
    """The mean of (x − baseline) · ∂output/∂x at uniformly random points between the two.

    It equals captum's GradientShap on one sentence. Given a batch, that would pool the
    sentences' baselines and draw from a global generator.
    """
    alphas = [np.random.RandomState(seed).uniform(size=samples) for seed in batch.seeds]
    ends = _ends(model, batch, baseline)
    rows, explained = repeated_rows(batch, samples), OUTPUTS[output]
    levels, slopes = along_paths(
        model, batch, ends, rows, np.concatenate(alphas).tolist(), explained
    )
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
    for done in evaluate(model, batch, repeated_rows(batch, samples), points, explained):
        sizes = explained.chained(done.gradients.abs().sum(dim=-1), done.levels)
        total.index_add_(0, done.rows.cpu(), sizes.cpu().double())
    return total / samples
