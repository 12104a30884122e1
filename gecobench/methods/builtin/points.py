"""Gradients at any number of points near a batch's sentences, within the token budget."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from gecobench.methods.outputs import Output
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch


def gauss_legendre(steps: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    return (nodes + 1) / 2, weights / 2


def repeated_rows(batch: Batch, times: int | Sequence[int]) -> list[int]:
    """Each sentence's points lie together, so that most passes need no padding."""
    return np.repeat(range(len(batch)), times).tolist()


@dataclass(frozen=True)
class Evaluated:
    """The results of one pass."""

    part: slice
    rows: Tensor
    levels: Tensor
    gradients: Tensor
    """Those of the output's level."""


def evaluate(
    model: Classifier,
    batch: Batch,
    rows: Sequence[int],
    points: Callable[[slice, Tensor], Tensor],
    output: Output,
) -> Iterator[Evaluated]:
    """Point i belongs to sentence `rows[i]`. `points(part, rows[part])` makes a pass's worth."""
    lengths = batch.attention_mask.sum(dim=1).tolist()
    for part in model.parts([lengths[row] for row in rows]):
        own = torch.tensor(rows[part], device=model.device)
        width = max(lengths[row] for row in rows[part])
        inputs = points(part, own)[:, :width].detach().requires_grad_()
        logits = model.fast_forward(inputs, batch.attention_mask[own, :width])
        levels = output.level(logits, batch.targets[own])
        (gradients,) = torch.autograd.grad(levels.sum(), inputs)
        padding = (0, 0, 0, batch.input_ids.shape[1] - width)
        yield Evaluated(part, own, levels.detach(), functional.pad(gradients, padding))


def along_paths(
    model: Classifier,
    batch: Batch,
    ends: tuple[Tensor, Tensor],
    rows: Sequence[int],
    alphas: Sequence[float],
    output: Output,
) -> tuple[Tensor, Tensor]:
    """At each start + α (end − start): the level, and each token's share of its slope in α."""
    start, end = ends
    change = end - start
    steps = torch.tensor(alphas, dtype=start.dtype, device=start.device)[:, None, None]

    def points(part: slice, own: Tensor) -> Tensor:
        return torch.addcmul(start[own], steps[part], change[own])

    levels, slopes = [], []
    for done in evaluate(model, batch, rows, points, output):
        levels.append(done.levels)
        slopes.append(torch.linalg.vecdot(done.gradients, change[done.rows]))
    return torch.cat(levels).cpu().double(), torch.cat(slopes).cpu().double()
