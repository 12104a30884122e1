"""`gecobench.run`: a study from keywords and a file."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec

from gecobench.errors import unknown_name
from gecobench.results.results import Results
from gecobench.study.run import run_settings
from gecobench.study.settings import Settings, Source, Wanted, read_settings

P = ParamSpec("P")
Tables = Mapping[str, Mapping[str, Any]]


def _suggesting(function: Callable[P, Results]) -> Callable[P, Results]:
    """Answer a misspelt keyword with the right one, as a study file does."""

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Results:
        for name in kwargs.keys() - Settings.model_fields:
            raise unknown_name("setting", name, Settings.model_fields)
        return function(*args, **kwargs)

    return checked


@_suggesting
def run(
    study: str | Path | None = None,
    /,
    *,
    preset: str | None = None,
    data: object = None,
    encoding: str | None = None,
    redraw: int | None = None,
    datasets: str | Iterable[str] | None = None,
    model: object = None,
    regimes: str | Iterable[str] | None = None,
    methods: Wanted | Iterable[Wanted] | None = None,
    seeds: int | None = None,
    limit: int | Literal["all"] | None = None,
    regime: Tables | None = None,
    method: Tables | None = None,
    sweep: bool | None = None,
    faithfulness: bool | None = None,
    rows: Literal["correct", "all"] | None = None,
    against: str | None = None,
    metrics: Source | Iterable[Source] | None = None,
    rank_by: Source | None = None,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    reuse: bool | None = None,
    device: str | None = None,
    precision: Literal["float32", "bfloat16"] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run a study, or what remains of it, and return its results.

    `study` is a TOML file. The keywords are the same settings as the file's, and override them;
    one that is None follows the file or the preset. `regime` and `method` change the settings of
    those that they name. Without `out`, no run folder is written. docs/studies.md has the rest.
    """
    given = dict(locals())
    return run_settings(read_settings(given.pop("study"), given))
