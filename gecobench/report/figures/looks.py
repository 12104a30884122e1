"""The colour and marker of each method, and of each regime, class or pair of variants.

No two built-in methods share either, so that the marker alone tells them apart in greyscale or for
a colour-blind reader. The paper's ten have the colours of Paul Tol's muted scheme.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from gecobench.hashing import seed_from
from gecobench.results.run import Run

_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class Look:
    colour: str
    marker: Any
    """A Matplotlib marker's name, or the corners of a shape."""
    bold: bool = False
    """It is drawn larger, with a heavy outline, and over the others."""


def _shape(*corners: tuple[float, float]) -> tuple[tuple[float, float], ...]:
    return (*corners, corners[0])


_BUILT_IN = {
    "saliency": Look("#88CCEE", "o"),
    "input-x-gradient": Look("#44AA99", "s"),
    "guided-backprop": Look("#DDCC77", "^"),
    "deeplift": Look("#999933", "v"),
    "gradient-shap": Look("#AA4499", "D"),
    "integrated-gradients": Look("#332288", "P"),
    "lime": Look("#117733", ">"),
    "kernel-shap": Look("#CC6677", "<"),
    "random": Look("#BBBBBB", "X"),
    "pattern": Look("#555555", "p"),
    "gradient-l2": Look("#4477AA", "d"),
    "smoothgrad": Look("#B3EBCB", "h"),
    "occlusion": Look("#8C5A2B", _shape((-1, -1), (1, -1), (-1, 1), (1, 1))),
    "shap-kernel": Look("#F7C3CB", _shape((-1, -1), (-1, 1), (1, -1), (1, 1))),
    "shap-partition": Look("#C3A6E6", _shape((-5, -2), (5, -2), (5, 2), (-5, 2))),
    "attention-rollout": Look("#E0A070", _shape((-2, -5), (2, -5), (2, 5), (-2, 5))),
    "generic-attention": Look("#8FD16A", _shape((-1, -1), (1, -1), (-1, 1))),
    "sequential-ig": Look("#7468D8", _shape((1, 1), (-1, 1), (1, -1))),
    "attnlrp": Look("#772244", _shape((-5, -4), (0, -4), (5, 4), (0, 4))),
    "cp-lrp": Look("#003F5C", _shape((-5, -5), (0, -1), (5, -5), (5, 1), (0, 5), (-5, 1))),
}
_VIVID = ("#FF6A00", "#FF1FA0", "#0055FF", "#00C82C", "#A100FF", "#E6001F", "#FFC400", "#00E0F0")
_STARS = ((5, 1, 0), (4, 1, 0), (6, 1, 0), (3, 1, 0), (4, 1, 45), (3, 1, 180), (8, 1, 0))
"""For all other methods. No built-in one has a vivid colour or a star."""

_SERIES = ("#4477AA", "#EE6677", "#228833", "#CCBB44", "#66CCEE", "#AA3377", "#BBBBBB", "#222222")
_MARKERS = "os^DvP<X>"


def method_looks(run: Run) -> dict[str, Look]:
    """Each method's look. A user's follows from its name, unless another of theirs has taken it."""
    looks = {name: look for name, look in _BUILT_IN.items() if name in run.methods}
    others = set(run.methods) - set(looks) - set(run.sweep_methods)
    taken: list[tuple[str, tuple[int, ...]]] = []
    for name in sorted(others, key=lambda name: (run.built_in(name), name)):
        colours, stars = [colour for colour, _ in taken], [star for _, star in taken]
        pairs = [(c, s) for c in _from(name, _VIVID) for s in _from(name, _STARS)]
        wear = [(taken.count((c, s)), colours.count(c), stars.count(s)) for c, s in pairs]
        taken.append(pairs[wear.index(min(wear))])
        looks[name] = Look(*taken[-1], bold=not run.built_in(name))
    return looks


def series_look(index: int) -> Look:
    """The look of the index-th regime, class or pair of variants."""
    return Look(_SERIES[index % len(_SERIES)], _MARKERS[index % len(_MARKERS)])


def _from(name: str, choices: Sequence[_Choice]) -> list[_Choice]:
    """The `choices`, beginning with one of the first three that depends on `name` alone."""
    start = seed_from(name) % 3
    return [*choices[start:3], *choices[:start], *choices[3:]]
