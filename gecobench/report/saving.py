"""A figure as files."""

from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO

from matplotlib.figure import Figure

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
