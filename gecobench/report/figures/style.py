"""Sizes, fonts and colours, and making text fit. Lengths are in inches.

The colours are from Paul Tol's schemes for colour-blind readers. Twenty cannot all be told apart,
so a method is also named on its axis or has its own marker.
"""

import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import matplotlib.style
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

from gecobench.hashing import seed_from
from gecobench.results.wording import printable

ONE_COLUMN, TWO_COLUMNS = 85 / 25.4, 180 / 25.4
"""Journal widths in inches."""

FONT_SIZE, SMALL = 7, 6
INK, GREY, FAINT = "#222222", "#777777", "#e6e6e6"
ACCENT = "#CC3311"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str


_BUILT_IN = {
    "saliency": Look("#88CCEE", "o"),
    "input-x-gradient": Look("#44AA99", "s"),
    "guided-backprop": Look("#DDCC77", "^"),
    "deeplift": Look("#999933", "v"),
    "gradient-shap": Look("#AA4499", "D"),
    "integrated-gradients": Look("#332288", "o"),
    "lime": Look("#117733", "s"),
    "kernel-shap": Look("#CC6677", "<"),
    "random": Look("#BBBBBB", "X"),
    "pattern": Look("#555555", "*"),
    "gradient-l2": Look("#88CCEE", "P"),
    "smoothgrad": Look("#44AA99", "^"),
    "occlusion": Look("#117733", ">"),
    "shap-kernel": Look("#CC6677", "p"),
    "shap-partition": Look("#AA4499", "P"),
    "attention-rollout": Look("#DDCC77", "h"),
    "sequential-ig": Look("#332288", "d"),
    "attnlrp": Look("#882255", "v"),
    "cp-lrp": Look("#882255", "p"),
    "generic-attention": Look("#999933", "h"),
}
_VIVID = ("#EE7733", "#0077BB", "#EE3377", "#33BBEE", "#CC3311")
_MARKERS = "os^DvP<X"
_OWN = [Look(_VIVID[i % 5], _MARKERS[i % 8]) for i in range(40)]
"""For users' methods, which stand out from the muted built-in ones."""

_SERIES = ("#4477AA", "#EE6677", "#228833", "#CCBB44", "#66CCEE", "#AA3377", "#BBBBBB")
_FALLBACK_FONTS = ("Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Noto Emoji")

_SETTINGS = {
    "font.size": FONT_SIZE,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.6,
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
    **{f"{axis}tick.major.size": 2 for axis in "xy"},
    **{f"{axis}tick.major.pad": 2 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.5 for axis in "xy"},
    "savefig.dpi": 300,
    "pdf.fonttype": 42,
    "svg.hashsalt": "gecobench",
}


def method_looks(methods: Iterable[str]) -> dict[str, Look]:
    """Each method's look. A user's follows from its name, unless another of theirs has taken it."""
    looks = dict(_BUILT_IN)
    for name in sorted(set(methods) - set(looks)):
        start = seed_from(name) % len(_OWN)
        choices = _OWN[start:] + _OWN[:start]
        looks[name] = next((look for look in choices if look not in looks.values()), choices[0])
    return looks


def series_look(index: int) -> Look:
    """The look of the index-th regime, class or pair of variants."""
    return Look(_SERIES[index % len(_SERIES)], _MARKERS[index % len(_MARKERS)])


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save inside this, and a user's matplotlibrc changes nothing."""
    installed = set(fontManager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    with (
        matplotlib.style.context(["default", _SETTINGS | {"font.family": fonts}]),
        warnings.catch_warnings(),
    ):
        # A character that no font has is drawn as a box, which says as much.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@lru_cache(maxsize=4096)
def width_of(text: str, size: float = FONT_SIZE) -> float:
    font = FontProperties(size=size)
    points = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    # Hinting widens small letters a little.
    return 1.04 * points / 72


def height_of(text: str, size: float = FONT_SIZE) -> float:
    return len(text.splitlines()) * 1.3 * size / 72


def shortened(text: str, room: float, size: float = FONT_SIZE) -> str:
    """`text` on one line, without its middle if it is too long: names often differ at the end."""
    text = shown = printable(text)
    keep = min(len(text), 200)
    while keep > 2 and width_of(shown, size) > room:
        keep = min(keep - 1, int(keep * room / width_of(shown, size)) + 1)
        shown = f"{text[: keep - keep // 2]}…{text[len(text) - keep // 2 :]}"
    return shown


def wrapped(text: str, room: float, size: float = FONT_SIZE, most_lines: int = 99) -> str:
    """`text` on as few lines as will hold it."""
    text = printable(text)
    letters = len(text)
    lines = [text]
    while letters > 1 and (widest := max(width_of(line, size) for line in lines)) > room:
        letters = min(letters - 1, int(letters * room / widest) + 1)
        lines = textwrap.wrap(text, letters)
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [shortened(" ".join(lines[most_lines - 1 :]), room, size)]
    return "\n".join(lines)
