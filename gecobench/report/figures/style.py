"""How a figure looks and is saved: sizes, fonts, colours and files. Lengths are in inches."""

import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from itertools import takewhile
from typing import Any, TypeVar

import matplotlib.style
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

from gecobench.hashing import seed_from
from gecobench.results.record import Run
from gecobench.text import printable

WIDTHS = {"column": 3.03, "page": 6.3}
"""Those of ACL's template. They are among the narrowest, so that type is only ever scaled up."""

TWO_COLUMNS = 180 / 25.4
"""A journal's page, for the audits' figures."""

FONT_SIZE, SMALL = 7, 6
"""A study's figures have only the first."""

INK, NOTE, GREY, FAINT = "#222222", "#555555", "#777777", "#e6e6e6"
ACCENT, HIGHLIGHT = "#CC3311", "#FFF0C2"

_FALLBACK_FONTS = ("Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Noto Emoji")

_TRUETYPE: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42}
_OF_FILES = ("pdf.", "ps.", "svg.", "pgf.", "savefig.")
_SETTINGS = {
    "font.size": FONT_SIZE,
    "text.color": INK,
    "text.parse_math": False,
    # Hinting would make a text's width depend on the resolution.
    "text.hinting": "no_hinting",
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
    **_TRUETYPE,
    "svg.hashsalt": "gecobench",
}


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


class StyledFigure(Figure):
    """A figure that keeps the house style wherever it is later shown or saved."""

    def draw(self, renderer: RendererBase) -> None:
        # Ticks are made only now. A file is already open, and must end as it began.
        settings = matplotlib.rcParams
        of_file = {name: settings[name] for name in settings if name.startswith(_OF_FILES)}
        with house_style(), matplotlib.rc_context(of_file):
            super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        """Save at its own size, and with TrueType fonts, as publishers ask."""
        # PdfPages embeds its fonts when it closes, in the way that the settings then say.
        fonts = {} if isinstance(fname, PdfPages) else _TRUETYPE
        with matplotlib.rc_context({"savefig.bbox": None, "savefig.dpi": 300, **fonts}):
            super().savefig(fname, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Show the figure in a notebook that has not imported pyplot."""
        file = BytesIO()
        self.savefig(file, format="png")
        return file.getvalue(), {"width": round(150 * self.get_figwidth())}


def width_of(text: str, size: float = FONT_SIZE, *, bold: bool = False) -> float:
    """Return a text's width, with a little to spare."""
    return 1.03 * size * sum(_advance(character, bold) for character in text) / 72


@lru_cache(maxsize=4096)
def _advance(character: str, bold: bool) -> float:
    """Return a character's width in ems. Adding these up is far quicker than laying out a text."""
    font = FontProperties(size=1, weight="bold" if bold else "normal")
    between, bars = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{character}|", "||")
    )
    return between - bars


def height_of(text: str, size: float = FONT_SIZE) -> float:
    return len(text.splitlines()) * 1.25 * size / 72


def shortened(text: str, room: float, size: float = FONT_SIZE, *, bold: bool = False) -> str:
    """`text` on one line, without its middle if it is too long: names often differ at the end."""
    text = shown = printable(text)
    keep = min(len(text), 200)
    while keep > 2 and (width := width_of(shown, size, bold=bold)) > room:
        keep = min(keep - 1, int(keep * room / width) + 1) if shown != text else keep - 1
        shown = f"{text[: keep - keep // 2]}…{text[len(text) - keep // 2 :]}"
    return shown


def told_apart(texts: Sequence[str], room: float, bold: Sequence[bool] = ()) -> list[str]:
    """Each text `shortened`. Those that would then be the same lose their common start instead."""
    weights = bold or [False] * len(texts)
    shown = [shortened(text, room, bold=own) for text, own in zip(texts, weights, strict=True)]
    for same in {label for label in shown if shown.count(label) > 1}:
        places = [index for index, label in enumerate(shown) if label == same]
        if len(distinct := list({texts[index] for index in places})) > 1:
            common = takewhile(lambda letters: len(set(letters)) == 1, zip(*distinct, strict=False))
            start = max(len(list(common)) - 2, 0)
            for index in places:
                shown[index] = shortened("…" + texts[index][start:], room, bold=weights[index])
    return shown


def wrapped(text: str, room: float, *, most_lines: int = 99, bold: bool = False) -> str:
    """`text` on as few lines as will hold it."""
    text = printable(text)
    letters = len(text)
    lines = [text]
    while (
        letters > 1 and (widest := max(width_of(line, bold=bold) for line in lines)) > room + 1e-9
    ):
        letters = min(letters - 1, int(letters * room / widest) + 3)
        lines = textwrap.wrap(text, letters)
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [shortened(" ".join(lines[most_lines - 1 :]), room, bold=bold)]
    return "\n".join(lines)


# The colour and marker of each method, and of each regime, class or pair of variants.
#
# No two built-in methods share either, so that the marker alone tells them apart in greyscale or
# for a colour-blind reader. The paper's ten have the colours of Paul Tol's muted scheme.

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
    "alti-logit": Look("#5B6B1E", _shape((-5, 5), (0, 1), (5, 5), (5, -1), (0, -5), (-5, -1))),
    "context-cite": Look("#2F7F7F", _shape((-5, -4), (5, -4), (2, 4), (-2, 4))),
    "gim": Look("#D98CB3", _shape((-2, -4), (2, -4), (5, 4), (-5, 4))),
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
    for name in sorted(others, key=lambda name: (run.methods[name].built_in, name)):
        colours, stars = [colour for colour, _ in taken], [star for _, star in taken]
        pairs = [(c, s) for c in _from(name, _VIVID) for s in _from(name, _STARS)]
        wear = [(taken.count((c, s)), colours.count(c), stars.count(s)) for c, s in pairs]
        taken.append(pairs[wear.index(min(wear))])
        looks[name] = Look(*taken[-1], bold=not run.methods[name].built_in)
    return looks


def series_look(index: int) -> Look:
    """The look of the index-th regime, class or pair of variants."""
    return Look(_SERIES[index % len(_SERIES)], _MARKERS[index % len(_MARKERS)])


def _from(name: str, choices: Sequence[_Choice]) -> list[_Choice]:
    """The `choices`, beginning with one of the first three that depends on `name` alone."""
    start = seed_from(name) % 3
    return [*choices[start:3], *choices[:start], *choices[3:]]


# Without a date, the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    inches: tuple[float, float]
    files: dict[str, bytes]
    """The content for each suffix."""

    @property
    def by_path(self) -> dict[str, bytes]:
        """The content for each file's place in an output folder."""
        return {f"figures/{self.name}.{suffix}": content for suffix, content in self.files.items()}


def picture(
    name: str,
    title: str,
    caption: str,
    figure: Figure,
    *,
    suffixes: Iterable[str] = tuple(_METADATA),
    dpi: int | None = None,
) -> Picture:
    """Save `figure`. Call this inside `house_style`, as it was drawn, which also sets the `dpi`."""
    files = {suffix: _saved(figure, suffix, dpi) for suffix in suffixes}
    width, height = figure.get_size_inches()
    return Picture(name, title, caption, (width, height), files)


def _saved(figure: Figure, suffix: str, dpi: int | None) -> bytes:
    file = BytesIO()
    dots = dpi if suffix == "png" else None
    figure.savefig(file, format=suffix, metadata=_METADATA[suffix], dpi=dots)
    return file.getvalue()
