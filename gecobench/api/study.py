"""`gecobench.run`: a study from keywords and a file."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec

from gecobench.api.results import Results
from gecobench.errors import unknown_name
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

    A keyword overrides the study file, and one that is None follows the file or the preset.

    Args:
        study: A TOML file with the same settings as the keywords.
        preset: The defaults: "quick", "cpu", "paper", "suite", "suite-base" or "suite-decoders".
        data, encoding, datasets: A built-in name, path or object; its encoding; which datasets.
        redraw: A seed with which to draw the suite's planted words again.
        model: A Hugging Face id, a folder or an object, or several.
        regimes, methods: Those to run. A method is a name, a function or "FILE.py:FUNCTION".
        regime, method: Changes to the settings of those, by name.
        seeds, limit: How many seeds to train, and how many test groups to explain.
        sweep, faithfulness: Whether to add other budgets, and the metrics that need the model.
        rows, against, metrics, rank_by: How to summarise, as in `Results.using`.
        out, cache: The run folder, if one is to be written, and the store's folder.
        reuse: Whether to take your methods' stored scores, after checking a few.
        device, precision, workers, scheduler: Where and how to compute.
    """
    given = dict(locals())
    return Results.of(run_settings(read_settings(given.pop("study"), given)))
