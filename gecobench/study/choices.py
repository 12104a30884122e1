"""From the names in a study's settings to its methods, regimes and metrics."""

import hashlib
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from gecobench import users_code
from gecobench.data.dataset import Dataset
from gecobench.errors import InputError, unknown_name
from gecobench.hashing import digest
from gecobench.methods.registry import (
    BUILT_IN,
    SPELLINGS,
    Function,
    Method,
    built_in_name,
    find_method,
)
from gecobench.models.pretrained import ADAPTER, Pretrained, find_pretrained, locate
from gecobench.models.regimes import KINDS, Regime, Trained
from gecobench.results.record import TUNED_NAMES
from gecobench.results.rescoring import find_metric
from gecobench.scoring.metrics import METRICS, Metric
from gecobench.store import Store
from gecobench.study.presets import (
    GROUPS,
    PRESETS,
    REGIME_SPELLINGS,
    REGIMES,
    REGIMES_OF_TASKS,
    TUNED,
    regime_defaults,
)
from gecobench.study.settings import Settings, Wanted
from gecobench.text import listed
from gecobench.users_code import noting_patches
from gecobench.validation import find_name, match_name, validated

_FROM = "from"
"""The entry of a method's table that makes it a variant. No parameter can have this name."""
_DEFINING = ("kind", "train", "reinitialise")
_DEFAULTS_FROM = {"fine-tuned": "cefaf", "lora": "lora", "one-layer": "ola"}
_MOST_POINTS = 100
_SWEEP_FACTORS = (0.25, 0.5, 2, 4)
_SWEEP_CENTRE = 32
"""For a method that chooses its own budget."""


def choose_methods(settings: Settings, *, with_rivals: bool = True) -> dict[str, Method]:
    """Those named. If none of them is built in, the preset's come first, to compare with."""
    variants = [name for name, table in settings.method.items() if _FROM in table]
    rivals = PRESETS[settings.preset].methods
    wanted = settings.methods or [*rivals, *variants]
    methods = [method for item in wanted for method in _expanded(item, settings)]
    if with_rivals and not any(method.built_in for method in methods):
        methods = [*(_configured(name, settings) for name in rivals), *methods]
    if settings.sweep:
        methods += [point for method in methods for point in _sweep(method)]

    chosen: dict[str, Method] = {}
    families: dict[str, Method] = {}
    for method in methods:
        # A method and its sweep share one function, so a budget does not tell two of them apart.
        first = families.setdefault(method.sweep_of or method.name, method)
        twin = chosen.setdefault(method.name, method)
        if _source(first) != _source(method) or twin.settings != method.settings:
            raise InputError(f"two different methods are called {method.sweep_of or method.name}")
    for name, table in settings.method.items():
        if _FROM in table:
            continue
        if known := _built_in_or_tuned(name):
            (BUILT_IN | TUNED)[known].with_settings(table)
        elif name not in families:
            raise unknown_name("method", name, dict.fromkeys([*BUILT_IN, *TUNED, *families]))
    # With nothing to be a sweep of, a method at another budget stands on its own.
    return {
        name: method if method.sweep_of in chosen else replace(method, sweep_of=None)
        for name, method in chosen.items()
    }


def _source(method: Method) -> object:
    """A file is loaded once for each mention, so its functions are told apart by their place."""
    return method.origin or method.source


def _built_in_or_tuned(text: str) -> str | None:
    return built_in_name(text) or find_name(text, {n: [own.title] for n, own in TUNED.items()})


def choose_rival(settings: Settings, methods: dict[str, Method]) -> str | None:
    """The method that the leaderboard compares with."""
    known = {name: [*SPELLINGS.get(name, ())] for name, own in methods.items() if not own.sweep_of}
    for name, tuned in TUNED_NAMES.items():
        if PRESETS[settings.preset].layers and name in known and tuned not in known:
            known[name].append(tuned)
    text = settings.against
    return None if text is None else match_name("method to compare against", text, known)


def choose_metrics(settings: Settings) -> tuple[list[Metric], Metric | None]:
    """Those named, and the one to rank by, if it is named."""
    with noting_patches("a metric"):
        named = [find_metric(each) for each in settings.metrics]
        if settings.rank_by is None:
            return named, None
        return named, find_metric(settings.rank_by, [*METRICS.values(), *named])


def _expanded(item: Wanted, settings: Settings) -> list[Method]:
    if isinstance(item, Mapping):
        return [_configured(source, settings, name) for name, source in item.items()]
    group = GROUPS.get(item.lower(), [item]) if isinstance(item, str) else [item]
    return [_configured(each, settings) for each in group]


def _configured(item: str | Function, settings: Settings, name: str | None = None) -> Method:
    """With `name`, it is a variant. It has the settings of its original, unless it changes them."""
    if isinstance(item, str) and (found := re.fullmatch(r"(.+)@(\d{1,99})", item)):
        method = _configured(found[1], settings, name)
        changed = method.at_budget(int(found[2]))
        return replace(method, settings=changed.settings) if name else changed
    variants = [own for own, table in settings.method.items() if _FROM in table]
    if name is None and isinstance(item, str) and (name := find_name(item, variants)):
        source = settings.method[name][_FROM]
        if not (isinstance(source, str) or callable(source)):
            raise InputError(f"method {name}: from must name a method, not {source!r}")
        return _configured(source, settings, name)

    original = _built_in_or_tuned(item) if isinstance(item, str) else None
    if original in TUNED:
        method = replace(TUNED[original], name=name, title=name) if name else TUNED[original]
    else:
        method = find_method(item, name)
    changes: dict[str, object] = {}
    if original == "integrated-gradients":
        changes["steps"] = PRESETS[settings.preset].steps
    for own, table in sorted(settings.method.items(), key=lambda pair: pair[0] == name):
        is_of_original = original and original == _built_in_or_tuned(own) and _FROM not in table
        if own == method.name or is_of_original:
            changes |= {key: value for key, value in table.items() if key != _FROM}
    return method.with_settings(changes)


def _sweep(method: Method) -> list[Method]:
    if method.budget is None or method.sweep_of:
        return []
    own = method.budget_value
    centre = own if isinstance(own, int) else _SWEEP_CENTRE
    budgets = {max(2, round(centre * factor)) for factor in _SWEEP_FACTORS} - {own}
    return [method.at_budget(budget) for budget in sorted(budgets)]


def choose_models(settings: Settings, store: Store) -> dict[str, Pretrained]:
    """Under the names that they are given, or else their own."""
    models: dict[str, Pretrained] = {}
    for item in settings.model:
        for name, source in item.items() if isinstance(item, Mapping) else [(None, item)]:
            model = find_model(source, store)
            model = replace(model, name=name) if name else model
            if models.setdefault(model.name, model).fingerprint != model.fingerprint:
                raise InputError(
                    f"two different models are called {model.name}: rename a folder, or name them"
                    ' as in model = {"first" = "...", "second" = "..."}'
                )
    return models


@dataclass(frozen=True)
class Chosen:
    """A regime of a study."""

    regime: Regime
    sweep_of: str | None = None
    point: Mapping[str, Any] = field(default_factory=dict)
    """In a sweep, its values of the settings that vary."""


def choose_regimes(
    settings: Settings, pretrained: Pretrained, dataset: Dataset
) -> dict[str, Chosen]:
    """Those named, or else the preset's (`as-is` for a fine-tuned model) and the user's own."""
    tables = {_table_name(name, table): table for name, table in settings.regime.items()}
    families = {
        name: dict(_points(name, tables.get(name, {}), settings.preset, pretrained))
        for name in (*REGIMES, *tables)
    }
    own = [name for name in tables if name not in REGIMES]
    preset = PRESETS[settings.preset]
    usual = preset.regimes_by_task.get(dataset.task, preset.regimes)
    if dataset.task in REGIMES_OF_TASKS:
        usual = REGIMES_OF_TASKS[dataset.task]
    elif pretrained.labels or dataset.needs_prompts:
        usual = ("as-is",) if pretrained.labels else ("zs",)
    known = {name: REGIME_SPELLINGS.get(name, ()) for name in families}
    names = [match_name("regime", name, known) for name in settings.regimes] or [*usual, *own]
    defined = {name: each for family in families.values() for name, each in family.items()}
    points = [point for name in names for point in families[name]]
    chosen = {name: defined[name] for point in points for name in _with_reference(point, defined)}
    if not dataset.needs_prompts:
        return chosen
    kinds = ("zero-shot", "lora") if dataset.train else ("zero-shot",)
    if prompted := {name: own for name, own in chosen.items() if own.regime.kind in kinds}:
        return prompted
    lacks = "has a question in each prompt" if dataset.has_labels else "has answers and no labels"
    raise InputError(
        f"dataset {dataset.name} {lacks}, so it needs the regime zs or, with training rows,"
        f" lm-lora on a causal language model, and not {listed(chosen)}"
    )


def _points(
    name: str, table: dict[str, Any], preset: str, pretrained: Pretrained
) -> Iterator[tuple[str, Chosen]]:
    """The regime, or one for each combination of the settings that list several values."""
    swept = {setting: values for setting, values in table.items() if _is_swept(setting, values)}
    if not 1 <= math.prod(map(len, swept.values())) <= _MOST_POINTS:
        raise InputError(f"regime {name}: a sweep must have from 1 to {_MOST_POINTS} points")
    for values in product(*swept.values()):
        point = dict(zip(swept, values, strict=True))
        regime = _define(name, table | point, preset, pretrained)
        shown = ",".join(f"{setting}={_shown(value)}" for setting, value in point.items())
        yield (f"{name}@{shown}", Chosen(regime, name, point)) if point else (name, Chosen(regime))


def _is_swept(setting: str, value: object) -> bool:
    """A setting that is a list anyway, such as `train`, is swept by a list of lists."""
    if not isinstance(value, list | tuple) or setting == "kind":
        return False
    fields = (kind.model_fields[setting] for kind in KINDS.values() if setting in kind.model_fields)
    is_list = any("tuple" in str(field.annotation) for field in fields)
    return not is_list or any(isinstance(item, list | tuple) for item in value)


def _shown(value: object) -> str:
    return "+".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _table_name(name: str, table: dict[str, Any]) -> str:
    """The built-in regime that a table changes. One like `[regime.cef-af]` may define its own."""
    built_in = find_name(name, REGIME_SPELLINGS)
    if built_in is None:
        return name
    is_plain = name.lower().replace("_", "-") in map(str.lower, REGIME_SPELLINGS[built_in])
    return built_in if is_plain or not table.keys() & _DEFINING else name


def _with_reference(name: str, defined: dict[str, Chosen]) -> list[str]:
    """A regime that matches another's accuracy brings that one along."""
    regime = defined[name].regime
    if not (isinstance(regime, Trained) and (other := regime.as_accurate_as)):
        return [name]
    regimes = {name: each.regime for name, each in defined.items()}
    choices = [n for n, r in regimes.items() if isinstance(r, Trained) and not r.as_accurate_as]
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
    if name not in REGIMES and kind in _DEFAULTS_FROM:
        like = regime_defaults(_DEFAULTS_FROM[kind], preset, pretrained)
        table = {key: value for key, value in like.items() if key != "train"} | table
    return validated(KINDS[kind], table, f"regime {name}: ")


# What may be given as a model: an id, a folder, an adapter, or objects in memory.
#
# Only the last two need torch here, so their modules are imported when they occur.


def find_model(source: Any, store: Store) -> Pretrained:
    shelf = store.folder / "models"
    if isinstance(source, str | os.PathLike):
        place = locate(os.fspath(source))
        if not (place.folder / ADAPTER).is_file():
            return find_pretrained(place)
        from gecobench.models.saving import save_adapted

        return save_adapted(place, shelf)
    if isinstance(source, tuple) and len(source) == 2:
        from gecobench.models.saving import save_objects

        return save_objects(source[0], source[1], shelf)
    if name := getattr(source, "name_or_path", None):
        from gecobench.models.saving import own_tokenizer, save_objects

        return save_objects(source, own_tokenizer(name), shelf)
    return _torch_model(source, store)


def _torch_model(own: Any, store: Store) -> Pretrained:
    from gecobench.models.torch_model import TorchModel

    if not isinstance(own, TorchModel):
        raise InputError(
            "model: must be an id, a folder, a pair (network, tokenizer) or a"
            f" gecobench.TorchModel, not a {type(own).__name__}"
        )
    name, patches = type(own.network).__name__, users_code.patches_by(None)
    try:
        content = users_code.pickled((patches, own))
    except Exception as error:
        raise InputError(f"model {name} cannot be sent to another process: {error}") from error
    return Pretrained(
        name,
        store.folder,
        _fingerprint(own),
        tuple(map(str, own.labels)),
        family="torch",
        width=own.embedding.embedding_dim,
        layers=1,
        head="softmax",
        pickled=content,
    )


def _fingerprint(own: Any) -> str:
    """Hash a TorchModel's weights, labels and source. It names the model in a run, and no more.

    Like a user's method, the model may depend on anything, so its results are computed anew.
    """
    weights = {
        name: hashlib.sha256(value.detach().cpu().double().numpy().tobytes()).hexdigest()
        for name, value in own.network.state_dict().items()
        if hasattr(value, "detach")
    }
    code = [users_code.source_of(part) for part in (own.network, own.forward, own.token_ids)]
    return digest(weights, code, list(map(str, own.labels)), own.pad_id)
