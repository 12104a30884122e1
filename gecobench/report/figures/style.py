"""Sizes, fonts and greys, and making text fit. Lengths are in inches."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from itertools import takewhile
from typing import Any

import matplotlib.style
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

from gecobench.results.wording import printable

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
        """At its own size, and with TrueType fonts, as publishers ask."""
        # PdfPages embeds its fonts when it closes, in the way that the settings then say.
        fonts = {} if isinstance(fname, PdfPages) else _TRUETYPE
        with matplotlib.rc_context({"savefig.bbox": None, "savefig.dpi": 300, **fonts}):
            super().savefig(fname, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """For a notebook that has not imported pyplot."""
        file = BytesIO()
        self.savefig(file, format="png")
        return file.getvalue(), {"width": round(150 * self.get_figwidth())}


def width_of(text: str, size: float = FONT_SIZE, *, bold: bool = False) -> float:
    """With a little to spare."""
    return 1.03 * size * sum(_advance(character, bold) for character in text) / 72


@lru_cache(maxsize=4096)
def _advance(character: str, bold: bool) -> float:
    """In ems. Adding these up is far quicker than laying out a text, and errs on the wide side."""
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
