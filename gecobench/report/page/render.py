"""The page: one file that needs no network."""

import json
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from gecobench.report import names
from gecobench.report.figures.drawing import Picture
from gecobench.report.findings import findings
from gecobench.report.notes import notes
from gecobench.report.numbers import several
from gecobench.report.page.explorer import pack
from gecobench.report.table import Table
from gecobench.results.results import Results

_SCRIPTS = ("tables.js", "explorer.js")


def render_page(
    results: Results, tables: Sequence[Table], pictures: Sequence[Picture], *, complete: bool
) -> str:
    run = results.run
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"base64": _base64, "setting": _setting, "several": several}
    script = "\n".join(map(_asset, _SCRIPTS))
    return environment.from_string(_asset("page.html")).render(
        run=run,
        seeds=len({cell["seed"] for cell in run["cells"]}),
        attributions=len(results.scores),
        findings=findings(results, complete=complete),
        notes=notes(results),
        method_notes=names.method_notes(run, run["methods"]),
        tables=tables,
        pictures=pictures,
        complete=complete,
        explorer=pack(results),
        style=_asset("page.css"),
        script=script,
        script_hash=_base64(sha256(script.encode()).digest()),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return b64encode(content).decode()


def _setting(value: object) -> str:
    if value in (None, "", {}, []):
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
