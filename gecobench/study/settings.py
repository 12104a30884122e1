"""What a study file, the command line and `gecobench.run` may say. Later ones win."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gecobench import suite
from gecobench.data.sources import BUILT_IN_DATA, built_in
from gecobench.errors import InputError
from gecobench.study.presets import PRESETS
from gecobench.validation import match_name, read_toml, validated

Source = str | Callable[..., Any]
Wanted = Source | Mapping[str, Source]
"""A method, or several under names of the user's choice."""


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | Mapping) or callable(value) else value


def _groups(value: object) -> object:
    count = int(value) if isinstance(value, str) and value.isdecimal() else value
    if count != "all" and not (type(count) is int and count >= 1):
        raise ValueError('must be a number of groups from 1, or "all"')
    return count


def _models(value: object) -> object:
    """A list holds several. A tuple of objects is one model with its tokenizer."""
    several = isinstance(value, list) or (
        isinstance(value, tuple) and all(isinstance(item, str | os.PathLike) for item in value)
    )
    models = list(value) if several else [value]  # type: ignore[call-overload]
    if "" in models:
        raise ValueError("must not be empty")
    return models


class Settings(BaseModel):
    """docs/reference/studies.md describes each of these."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: str
    data: Any
    encoding: str | None = None
    redraw: int = Field(0, ge=0, strict=True)
    datasets: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    model: Annotated[tuple[Any, ...], BeforeValidator(_models), Field(min_length=1)]
    regimes: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    methods: Annotated[tuple[Wanted, ...], BeforeValidator(_listed)] = ()
    seeds: int = Field(ge=1, le=1000, strict=True)
    limit: Annotated[int | Literal["all"], BeforeValidator(_groups)]
    regime: dict[str, dict[str, Any]] = {}
    method: dict[str, dict[str, Any]] = {}
    sweep: bool = False
    faithfulness: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"
    rows: Literal["correct", "all"] = "correct"
    against: str | None = None
    metrics: Annotated[tuple[Source, ...], BeforeValidator(_listed)] = ()
    rank_by: Source | None = None
    out: Path | None = None
    cache: Path | None = None
    reuse: bool = False
    device: str = "auto"
    workers: int | None = Field(None, ge=1, le=1024)
    scheduler: str | None = None


def read_settings(study: str | Path | None, options: Mapping[str, Any]) -> Settings:
    """The preset's settings, then the study file's, then those `options` that are not None."""
    from_file = _read_file(Path(study)) if study is not None else {}
    given = {name: value for name, value in options.items() if value is not None}
    name = match_name("preset", str((from_file | given).get("preset", "quick")), list(PRESETS))
    preset = PRESETS[name]
    defaults = {key: getattr(preset, key) for key in ("data", "model", "seeds", "limit")}
    validated(Settings, defaults | from_file | {"preset": name}, f"{study}: ")
    settings = validated(Settings, defaults | from_file | given | {"preset": name}, "")
    if settings.workers and settings.scheduler:
        raise InputError("give either workers, on this machine, or a scheduler, not both")
    if settings.redraw and built_in(settings.data) not in suite.KEYWORDS:
        raise InputError("redraw draws the planted words of the suite again, so it needs that data")
    return settings


def _read_file(path: Path) -> dict[str, Any]:
    values = read_toml(path, "study file")
    return {name: _beside(path.parent, name, value) for name, value in values.items()}


def _beside(folder: Path, name: str, value: Any) -> Any:
    """Paths in a study file start from the file's own folder."""
    if name in ("methods", "metrics", "model") and isinstance(value, list):
        return [_beside(folder, name, item) for item in value]
    if name in ("methods", "method", "model") and isinstance(value, dict):
        inner = {key: key if key == "from" else name for key in value}
        return {key: _beside(folder, inner[key], item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if name == "data" and (keyword := built_in(value, folder)):
        return BUILT_IN_DATA + keyword  # Whatever folders the working directory has.
    path = folder / Path(value).expanduser()
    is_path = {
        "out": True,
        "cache": True,
        "data": True,
        "model": path.is_dir(),
    } | dict.fromkeys(("methods", "from", "metrics", "rank_by"), ".py:" in value)
    return str(path) if is_path.get(name) else value
