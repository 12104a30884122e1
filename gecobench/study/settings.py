"""What a study file, the command line and `gecobench.run` may say. Later ones win."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gecobench.errors import InputError, unknown_name
from gecobench.methods.registry import (
    BUILT_IN,
    PAPER,
    SPELLINGS,
    Function,
    Method,
    built_in_name,
    find_method,
)
from gecobench.models.pretrained import Pretrained
from gecobench.models.regimes import KINDS, Regime, Trained
from gecobench.study.keys import method_key
from gecobench.study.presets import (
    PAPER_REGIMES,
    PRESETS,
    REGIME_SPELLINGS,
    REGIMES,
    regime_defaults,
)
from gecobench.validation import find_name, match_name, read_toml, validated

GROUPS = {"paper": [method.name for method in PAPER], "all": list(BUILT_IN)}

_DEFINING = ("kind", "train", "reinitialise")
_SWEEP_FACTORS = (0.25, 0.5, 2, 4)
_SWEEP_CENTRE = 32
"""For a method that chooses its own budget."""


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) or callable(value) else value


def _groups(value: object) -> object:
    count = int(value) if isinstance(value, str) and value.isdecimal() else value
    if count != "all" and not (type(count) is int and count >= 1):
        raise ValueError('must be a number of groups from 1, or "all"')
    return count


def _text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class Settings(BaseModel):
    """docs/studies.md describes each of these."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: str
    data: Any = "starter"
    datasets: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    model: Annotated[str, BeforeValidator(_text), Field(min_length=1)]
    regimes: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    methods: Annotated[tuple[str | Callable[..., Any], ...], BeforeValidator(_listed)] = ()
    seeds: int = Field(ge=1, le=1000, strict=True)
    limit: Annotated[int | Literal["all"], BeforeValidator(_groups)]
    regime: dict[str, dict[str, Any]] = {}
    method: dict[str, dict[str, Any]] = {}
    sweep: bool = False
    faithfulness: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"
    rows: Literal["correct", "all"] = "correct"
    against: str | None = None
    out: Path | None = None
    cache: Path | None = None
    device: str = "auto"
    workers: int | None = Field(None, ge=1, le=1024)
    scheduler: str | None = None


def read_settings(study: str | Path | None, options: Mapping[str, Any]) -> Settings:
    """The preset's settings, then the study file's, then those `options` that are not None."""
    from_file = _read_file(Path(study)) if study is not None else {}
    given = {name: value for name, value in options.items() if value is not None}
    name = match_name("preset", str((from_file | given).get("preset", "quick")), list(PRESETS))
    preset = PRESETS[name]
    defaults = {"model": preset.model, "seeds": preset.seeds, "limit": preset.limit}
    validated(Settings, defaults | from_file | {"preset": name}, f"{study}: ")
    settings = validated(Settings, defaults | from_file | given | {"preset": name}, "")
    if settings.workers and settings.scheduler:
        raise InputError("give either workers, for a local cluster, or a scheduler, not both")
    return settings


def _read_file(path: Path) -> dict[str, Any]:
    values = read_toml(path, "study file")
    return {name: _beside(path.parent, name, value) for name, value in values.items()}


def _beside(folder: Path, name: str, value: Any) -> Any:
    """Paths in a study file start from the file's own folder."""
    if name == "methods" and isinstance(value, list):
        return [_beside(folder, name, item) for item in value]
    if not isinstance(value, str):
        return value
    path = folder / Path(value).expanduser()
    is_path = {
        "out": True,
        "cache": True,
        "data": value.lower() not in ("geco", "starter"),
        "model": path.is_dir(),
        "methods": ".py:" in value,
    }
    return str(path) if is_path.get(name) else value


def choose_methods(settings: Settings) -> dict[str, Method]:
    """Those named. If none of them is built in, the paper's ten come first, to compare with."""
    wanted = [each for item in settings.methods for each in _expanded(item)]
    methods = [_configured(item, settings) for item in wanted]
    if not any(method.built_in for method in methods):
        methods = [*(_configured(name, settings) for name in GROUPS["paper"]), *methods]
    if settings.sweep:
        methods += [point for method in methods for point in _sweep(method)]

    chosen: dict[str, Method] = {}
    for method in methods:
        if method_key(chosen.setdefault(method.name, method), 0) != method_key(method, 0):
            raise InputError(f"two different methods are called {method.name}")
    families = {method.sweep_of or method.name for method in methods}
    for name, table in settings.method.items():
        if built_in := built_in_name(name):
            BUILT_IN[built_in].with_settings(table)
        elif name not in families:
            raise unknown_name("method", name, dict.fromkeys([*BUILT_IN, *families]))
    # With nothing to be a sweep of, a method at another budget stands on its own.
    return {
        name: method if method.sweep_of in chosen else replace(method, sweep_of=None)
        for name, method in chosen.items()
    }


def choose_rival(text: str | None, methods: dict[str, Method]) -> str | None:
    """The method that the leaderboard compares with."""
    known = {name: SPELLINGS.get(name, ()) for name, own in methods.items() if not own.sweep_of}
    return None if text is None else match_name("method to compare against", text, known)


def _expanded(item: str | Function) -> Sequence[str | Function]:
    return GROUPS.get(item.lower(), [item]) if isinstance(item, str) else [item]


def _configured(item: str | Function, settings: Settings) -> Method:
    if isinstance(item, str) and (found := re.fullmatch(r"(.+)@(\d{1,99})", item)):
        return _configured(found[1], settings).at_budget(int(found[2]))
    method = find_method(item)
    changes: dict[str, object] = {}
    if method.name == "integrated-gradients":
        changes["steps"] = PRESETS[settings.preset].steps
    for name, table in settings.method.items():
        if method.name in (name, built_in_name(name)):
            changes |= table
    return method.with_settings(changes)


def _sweep(method: Method) -> list[Method]:
    if method.budget is None or method.sweep_of:
        return []
    own = method.budget_value
    centre = own if isinstance(own, int) else _SWEEP_CENTRE
    budgets = {max(2, round(centre * factor)) for factor in _SWEEP_FACTORS} - {own}
    return [method.at_budget(budget) for budget in sorted(budgets)]


def choose_regimes(settings: Settings, pretrained: Pretrained) -> dict[str, Regime]:
    """Those named, or else the paper's six (`as-is` for a fine-tuned model) and the user's own."""
    tables = {_table_name(name, table): table for name, table in settings.regime.items()}
    defined = {
        name: _define(name, tables.get(name, {}), settings.preset, pretrained)
        for name in (*REGIMES, *tables)
    }
    own = [name for name in tables if name not in REGIMES]
    usual = ["as-is"] if pretrained.labels else PAPER_REGIMES
    known = {name: REGIME_SPELLINGS.get(name, ()) for name in defined}
    names = [match_name("regime", name, known) for name in settings.regimes] or [*usual, *own]
    return {name: defined[name] for each in names for name in _with_reference(each, defined)}


def _table_name(name: str, table: dict[str, Any]) -> str:
    """The built-in regime that a table changes. One like `[regime.cef-af]` may define its own."""
    built_in = find_name(name, REGIME_SPELLINGS)
    if built_in is None:
        return name
    is_plain = name.lower().replace("_", "-") in map(str.lower, REGIME_SPELLINGS[built_in])
    return built_in if is_plain or not table.keys() & _DEFINING else name


def _with_reference(name: str, defined: dict[str, Regime]) -> list[str]:
    """A regime that matches another's accuracy brings that one along."""
    regime = defined[name]
    if not (isinstance(regime, Trained) and (other := regime.as_accurate_as)):
        return [name]
    choices = [n for n, r in defined.items() if isinstance(r, Trained) and not r.as_accurate_as]
    if other not in choices:
        raise InputError(f"regime {name}: {unknown_name('regime to match', other, choices)}")
    return [other, name]


def _define(name: str, table: dict[str, Any], preset: str, pretrained: Pretrained) -> Regime:
    if name in REGIMES:
        defaults = regime_defaults(name, preset, pretrained)
        # A changed regime under the paper's name would be published as the paper's.
        for setting in _DEFINING:
            if setting in table:
                raise InputError(f"regime {name}: to change {setting}, give the regime a new name")
        table = defaults | table
    kind = str(table.get("kind", "fine-tuned"))
    if kind not in KINDS:
        raise InputError(f"regime {name}: {unknown_name('kind', kind, KINDS)}")
    if name not in REGIMES and kind in ("fine-tuned", "one-layer"):
        like = regime_defaults("cefaf" if kind == "fine-tuned" else "ola", preset, pretrained)
        table = {key: value for key, value in like.items() if key != "train"} | table
    return validated(KINDS[kind], table, f"regime {name}: ")
