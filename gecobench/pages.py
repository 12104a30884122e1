"""HTML templates, which escape every value and refuse an undefined one."""

from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template


def template(package: str, name: str, **filters: Callable[..., object]) -> Template:
    """The template in the file `name` of `package`, with these filters and `base64`.

    Call `.render(...)` on it, or `.generate(...)` for a long page in pieces. It may import another
    template by that one's path in gecobench.
    """
    environment = Environment(
        loader=PackageLoader("gecobench", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": base64, **filters}
    return environment.from_string(asset(package, name))


def asset(package: str, name: str) -> str:
    """The text of a file that is shipped in `package`, such as a style sheet."""
    return files(package).joinpath(name).read_text(encoding="utf-8")


def base64(content: bytes) -> str:
    return b64encode(content).decode()
