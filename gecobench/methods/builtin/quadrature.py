"""Integrating an output's gradient along a path, with as few nodes as will do.

The integrand is f′(m) · h, where m(α) is the output's level and h(α) holds each token's share of
dm/dα. For a probability, f is the sigmoid, and the integrand peaks sharply where the prediction
flips. But m and h are much smoother. So those two are interpolated between the nodes, and their
product is integrated at no further cost in passes.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.interpolate import CubicHermiteSpline, CubicSpline

from gecobench.methods.builtin.points import gauss_legendre
from gecobench.methods.outputs import Output

Array = NDArray[np.float64]

_FIRST_NODES = 9
_FINEST = 2.0**-20
_POINTS, _WEIGHTS = gauss_legendre(8)


class PathIntegral:
    """Evaluate the model at the nodes `wanted` and `add` the results, until none are wanted."""

    def __init__(self, tolerance: float, max_steps: int, output: Output) -> None:
        self._output = output
        self._tolerance, self._max_steps = tolerance, max_steps
        self._found: list[tuple[Array, Array, Array]] = []
        self.wanted = np.linspace(0, 1, min(_FIRST_NODES, max_steps))
        self.steps = 0
        self.value = np.zeros(0)
        self.error = np.inf
        """An estimate of Σ |value − integral| / Σ |value|."""

    def add(self, levels: Array, slopes: Array) -> None:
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

    def _midpoints(self, nodes: Array, errors: Array) -> Array:
        """Those of the worst panels, as far as the others alone would miss the tolerance."""
        worst = np.argsort(-errors, kind="stable")
        from_here_on = np.sqrt(np.cumsum(errors[worst][::-1] ** 2))[::-1]
        needed = (from_here_on > self._tolerance) & (errors[worst] >= errors.max() / 4)
        split = worst[needed & (np.diff(nodes)[worst] > _FINEST)][: self._max_steps - self.steps]
        return (nodes[split] + nodes[split + 1]) / 2


def _by_panel(nodes: Array, levels: Array, slopes: Array, output: Output) -> tuple[Array, Array]:
    """Each panel's integral for each token, and an estimate of the panel's error."""
    widths = np.diff(nodes)[:, None]
    points = nodes[:-1, None] + widths * _POINTS
    curve = CubicHermiteSpline(nodes, levels, slopes.sum(axis=1))(points)
    weights = output.slope(torch.from_numpy(curve)).numpy() * widths * _WEIGHTS
    cubic = CubicSpline(nodes, slopes)(points)
    linear = slopes[:-1, None] + np.diff(slopes, axis=0)[:, None] * _POINTS[:, None]
    values = np.einsum("pq,pqt->pt", weights, cubic)

    # Completeness alone can hold by luck, so each token's curvature counts too.
    incomplete = np.abs(
        values.sum(axis=1) - output.secant(levels[:-1], levels[1:]) * np.diff(levels)
    )
    curved = np.abs(np.einsum("pq,pqt->pt", weights, cubic - linear)).sum(axis=1)
    return values, incomplete + curved
