"""The methods that a study can name: built-in ones, plug-ins, files and functions.

Listing the built-in ones imports none of their code.
"""

import inspect
import pkgutil
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from gecobench.errors import InputError, unknown_name
from gecobench.hashing import digest
from gecobench.methods.source import source_files
from gecobench.users_code import (
    FileFunction,
    describe,
    name_of,
    noting_patches,
    source_of,
    unwrapped,
)
from gecobench.validation import find_name, match_name

Function = Callable[..., Any]

FORMS = (
    ("model", "batch"),
    ("model", "words", "target"),
    ("predict", "words", "target"),
    ("words", "target"),
    ("sentences", "targets"),
)
"""The parameters that a method may have. Their names say what it is given."""

Choices = Mapping[str, tuple[str, ...]]

_PLUG_INS = "gecobench.methods"
OUTPUT_NAMES = ("logit", "log-odds", "probability")
TOKEN_BASELINES = ("auto", "padding", "mask", "unknown", "mean")
"""The first is the model's own default: padding, or the mean embedding in a decoder."""
_ALL_BASELINES = (*TOKEN_BASELINES, "deletion")
_SPELT_ALSO = {"padding": ["pad"], "unknown": ["unk"], "deletion": ["delete"]}

# Finding the nodes of a Gauss-Legendre rule takes memory in the square of their number.
_MOST_STEPS = 10_000
_MOST_SAMPLES = 1_000_000

SAMPLES_A_WORD = 2
"""With fewer than one, a regression cannot tell the words apart. With one, it fits any noise."""


@dataclass(frozen=True)
class Method:
    """An attribution method: its function, its settings, and what a study must know of it."""

    name: str
    title: str
    source: Function | str
    """The function, or `module:function` for a built-in one, which is imported when needed."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    form: tuple[str, ...] = FORMS[0]
    seeded: bool = False
    note: str = ""
    version: int = 1
    """A built-in method's. Raise it with any change to its scores; tests/golden.py holds that."""
    code: str = ""
    """A hash of the source of a user's function. Its helpers and data may still have changed."""
    entry: str = ""
    """How a reviewer loads a user's method: a plug-in's name, or FILE.py:FUNCTION in `files`."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    origin: str | None = None
    """The file or plug-in from which another process can load it."""
    sweep_of: str | None = None
    """The method that this one repeats at another budget."""
    passes: Callable[[float, Any], float] = lambda words, budget: budget or 1
    """About how many passes a sentence takes. It only sizes batches and estimates time."""
    backward: bool = True
    base_name: str = ""
    """Its name without a budget. For a variant of a built-in method, that method's name."""
    choices: Choices = field(default_factory=dict)
    """The values of each setting that picks one of a few. A user's own settings have none."""
    grows: bool = False
    """Whether a long text gets more than `samples`. A budget that a user has set is kept."""
    tunable: tuple[str, ...] = ()
    """Its output and baseline, unless a user has set them. The suite chooses these for a model."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "base_name", self.base_name or self.name)

    @property
    def function(self) -> Function:
        if isinstance(self.source, str):
            return pkgutil.resolve_name(f"gecobench.methods.builtin.{self.source}")
        return self.source

    @property
    def built_in(self) -> bool:
        return isinstance(self.source, str)

    @property
    def owner(self) -> str | None:
        """The name that a user's method shares with its sweep, as they share a process."""
        return None if self.built_in else self.base_name

    @property
    def uses_model(self) -> bool:
        return self.form[0] in ("model", "predict")

    @property
    def needs_control(self) -> bool:
        """Whether it might find the masks without the help of the model that it is given."""
        return self.uses_model and not self.built_in and self.sweep_of is None

    @property
    def budget(self) -> str | None:
        """The setting that trades time for accuracy."""
        return next((name for name in ("samples", "steps") if name in self.settings), None)

    @property
    def budget_value(self) -> Any:
        return self.settings[self.budget] if self.budget else None

    def budget_for(self, words: int) -> Any:
        """Return the budget for a text of so many words."""
        if not self.grows:
            return self.budget_value
        return max(self.budget_value, SAMPLES_A_WORD * (words + 1))

    def tuned_by(self, tuned: Mapping[str, Mapping[str, str]]) -> "Method":
        """Return the method with its own entry of `tuned`, where a user has left that open."""
        own = tuned.get(self.base_name, {})
        return self.with_settings({name: own[name] for name in self.tunable if name in own})

    def on(self, baseline: str, *, may_grow: bool) -> "Method":
        """Return the method for a model whose default is `baseline`, and for one dataset."""
        method = replace(self, grows=self.grows and may_grow)
        # Sequential IG's own first choice is the mask token, which only encoders have.
        keeps_own = self.base_name == "sequential-ig" and baseline == "padding"
        if "baseline" in self.choices and self.settings["baseline"] == "auto" and not keeps_own:
            return replace(method, settings={**self.settings, "baseline": baseline})
        return method

    def with_settings(self, changes: Mapping[str, Any]) -> "Method":
        for name, value in changes.items():
            if name not in self.settings:
                if not self.settings:
                    raise InputError(f"method {self.name} has no settings, so no {name!r}")
                raise unknown_name(f"setting of {self.name}", name, self.settings)
            has_limits = self.built_in and name not in self.choices
            if has_limits and (expected := _expected(self.settings[name], value, name)):
                raise InputError(f"{name} of {self.name} must be {expected}, not {value!r}")
        settings = {**self.settings, **changes}
        chosen = {name: self._chosen(name, settings[name]) for name in self.choices}
        return replace(
            self,
            settings=settings | chosen,
            grows=self.grows and "samples" not in changes,
            tunable=tuple(name for name in self.tunable if name not in changes),
        )

    def _chosen(self, setting: str, value: object) -> str:
        choices = {choice: _SPELT_ALSO.get(choice, ()) for choice in self.choices[setting]}
        is_deletion = find_name(str(value), {"deletion": _SPELT_ALSO["deletion"]})
        if is_deletion and setting == "baseline" and "deletion" not in choices:
            raise InputError(
                f"the baseline of {self.name} cannot be deletion, as it needs a token at every"
                f" position. Choices: {', '.join(choices)}."
            )
        return match_name(f"{setting} of {self.name}", str(value), choices)

    def at_budget(self, budget: int) -> "Method":
        """Return the method at another budget, as one point of a sweep."""
        if self.budget is None:
            raise InputError(f"method {self.name} has no budget of samples or steps to vary")
        changed = self.with_settings({self.budget: budget})
        name, title = f"{self.name}@{budget}", f"{self.title} ({budget})"
        return replace(changed, name=name, title=title, sweep_of=self.name)


def _form_of(function: Function, name: str) -> tuple[str, ...]:
    """Return the form of a function. Two parameters of other names count as the first."""
    parameters = inspect.signature(function).parameters.values()
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = tuple(p.name for p in parameters if p.default is p.empty and p.kind not in variadic)
    if required in FORMS:
        return required
    if len(required) == 2 and not set(required) & {name for form in FORMS[2:] for name in form}:
        return FORMS[0]
    choices = " or ".join(f"({', '.join(form)})" for form in FORMS)
    raise InputError(f"method {name} takes ({', '.join(required)}), but must take {choices}")


def _expected(default: object, value: object, name: str) -> str | None:
    """Say what a built-in method's setting should have been, or None if `value` will do."""
    most = _MOST_STEPS if name.endswith("steps") else _MOST_SAMPLES
    is_count = type(value) is int and 2 <= value <= most
    count = f"a whole number from 2 to {most:,}"
    if name == "steps" and default == "auto":
        return None if is_count or value == "auto" else f'"auto" or {count}'
    if isinstance(default, bool):
        return None if isinstance(value, bool) else "true or false"
    if isinstance(default, int):
        return None if is_count else count
    is_positive = isinstance(value, int | float) and value is not True and 0 < value < float("inf")
    return None if is_positive else "a positive number"


_PATENT = "The authors of LRP state that it is patented."
_NO_GELU = "Captum has no GELU rule, so on a model with GELU this is "


def _explaining(
    output: str,
    name: str,
    title: str,
    source: str,
    settings: Mapping[str, Any] = {},
    *,
    baselines: tuple[str, ...] = (),
    choices: Mapping[str, tuple[str, ...]] = {},
    **others: Any,
) -> Method:
    """Return a method with a choice of output, and of any `baselines`, the first by default."""
    choices = {**choices, "output": OUTPUT_NAMES} | ({"baseline": baselines} if baselines else {})
    defaults = {setting: values[0] for setting, values in choices.items()} | {"output": output}
    tunable = ("output", "baseline") if baselines else ("output",)
    settings = {**settings, **defaults}
    return Method(name, title, source, settings, choices=choices, tunable=tunable, **others)


_of_logit = partial(_explaining, "logit")
_of_probability = partial(_explaining, "probability")
_perturbing = partial(_of_probability, baselines=_ALL_BASELINES, seeded=True, backward=False)
_sampling = partial(_perturbing, grows=True)
_of_shap = partial(_sampling, form=("model", "words", "target"))

PAPER = (
    _of_logit("saliency", "Saliency", "gradient:saliency"),
    _of_logit("input-x-gradient", "Input×Gradient", "gradient:input_x_gradient"),
    _of_logit(
        "guided-backprop",
        "Guided Backprop",
        "gradient:guided_backprop",
        note=_NO_GELU + "the plain gradient.",
    ),
    _of_logit(
        "deeplift",
        "DeepLift",
        "gradient:deeplift",
        baselines=TOKEN_BASELINES,
        note=_NO_GELU + "nearly gradient × (input − baseline).",
        passes=lambda words, budget: 2,
    ),
    _of_logit(
        "gradient-shap",
        "Gradient SHAP",
        "gradient:gradient_shap",
        {"samples": 5},
        baselines=TOKEN_BASELINES,
        seeded=True,
    ),
    _of_probability(
        "integrated-gradients",
        "Integrated Gradients",
        "gradient:integrated_gradients",
        {"steps": "auto", "tolerance": 0.03, "max_steps": 200},
        baselines=TOKEN_BASELINES,
        passes=lambda words, steps: 32 if steps == "auto" else steps,
    ),
    _sampling(
        "lime",
        "LIME",
        "perturbation:lime",
        {"samples": 100},
        baselines=("deletion", *TOKEN_BASELINES),
    ),
    _sampling("kernel-shap", "Kernel SHAP", "perturbation:kernel_shap", {"samples": 25}),
    Method(
        "random",
        "Uniform random",
        "model_free:uniform_random",
        form=("words", "target"),
        seeded=True,
    ),
    Method("pattern", "Pattern Variant", "model_free:pattern_variant", form=FORMS[-1]),
)

NEWER = (
    _of_logit("gradient-l2", "Gradient L2", "gradient:gradient_l2"),
    _of_logit(
        "smoothgrad",
        "SmoothGrad",
        "gradient:smoothgrad",
        {"samples": 20, "noise": 0.2},
        seeded=True,
    ),
    _perturbing(
        "occlusion",
        "Occlusion",
        "perturbation:occlusion",
        seeded=False,
        passes=lambda words, budget: words + 1,
    ),
    _of_shap(
        "shap-kernel",
        "shap Kernel",
        "shap_explainers:shap_kernel",
        {"samples": 256, "l1_reg": False},
    ),
    _of_shap(
        "shap-partition", "shap Partition", "shap_explainers:shap_partition", {"samples": 100}
    ),
    Method(
        "attention-rollout",
        "Attention rollout",
        "attention:attention_rollout",
        version=2,
        backward=False,
    ),
    _of_logit("generic-attention", "Generic attention", "attention:generic_attention"),
    _of_probability(
        "sequential-ig",
        "Sequential IG",
        "gradient:sequential_integrated_gradients",
        {"steps": 16},
        baselines=TOKEN_BASELINES,
        passes=lambda words, steps: words * steps,
    ),
    _of_logit("attnlrp", "AttnLRP", "attention:attnlrp", note=_PATENT),
    _of_logit("cp-lrp", "CP-LRP", "attention:cp_lrp", version=2, note=_PATENT),
    _of_logit("alti-logit", "ALTI-Logit", "alti:alti_logit", backward=False),
    _explaining(
        "log-odds",
        "context-cite",
        "ContextCite",
        "perturbation:context_cite",
        {"samples": 64, "alpha": 0.01},
        baselines=("deletion", *TOKEN_BASELINES),
        choices={"source": ("word", "passage")},
        seeded=True,
        backward=False,
    ),
    _of_logit("gim", "GIM", "attention:gim"),
)

BUILT_IN = {method.name: method for method in (*PAPER, *NEWER)}


SPELLINGS = {name: [method.title] for name, method in BUILT_IN.items()}
SPELLINGS["integrated-gradients"].append("ig")
# Nothing is known of a user's method, so it is sized like one of the slower built-in ones.
_ASSUMED_PASSES = 20


def find_method(wanted: str | Function, called: str | None = None) -> Method:
    """Return the method of a name, a FILE.py:FUNCTION or a function, renamed if it is `called`."""
    if called is not None and (not called.strip() or built_in_name(called) or "@" in called):
        raise InputError(f"a variant needs a name of its own, without @, not {called!r}")
    if not isinstance(wanted, str):
        return _from_function(wanted, called or name_of(wanted))
    if name := built_in_name(wanted):
        return replace(BUILT_IN[name], name=called, title=called) if called else BUILT_IN[name]
    file, _, name = wanted.rpartition(":")
    if wanted.endswith(".py"):
        raise InputError(f"name the function in the file too, as in {wanted}:my_method")
    if not file.endswith(".py"):
        wanted = name = match_name("method", wanted, [*BUILT_IN, *plug_in_names()])
    with noting_patches(called or name):
        function = load(wanted)
    return _from_function(function, called or name, origin=wanted)


def load(origin: str) -> Function:
    """Import the function of a plug-in, or the one at FILE.py:FUNCTION."""
    file, _, name = origin.rpartition(":")
    if file.endswith(".py"):
        return FileFunction(Path(file), name)
    try:
        return entry_points(group=_PLUG_INS)[origin].load()
    except (Exception, SystemExit) as error:
        raise InputError(f"method {origin} cannot be loaded: {describe(error)}") from error


def built_in_name(text: str) -> str | None:
    return find_name(text, SPELLINGS)


def plug_in_names() -> list[str]:
    return sorted(entry_points(group=_PLUG_INS).names)


def _from_function(function: Function, name: str, origin: str | None = None) -> Method:
    if name == "<lambda>":
        raise InputError(
            "a method needs a name for the tables: define it with def, or give {'Name': method}"
        )
    if not callable(function):
        raise InputError(f"method {name} is a {type(function).__name__}, not a function")
    own = unwrapped(function)
    if inspect.isclass(own):
        raise InputError(
            f"method {name} is a class: give a function, or gecobench.captum_method({name})"
        )
    if name.lower() in BUILT_IN:
        raise InputError(f"{name} is the name of a built-in method: give your function another")
    settings = {
        parameter.name: parameter.default
        for parameter in inspect.signature(function).parameters.values()
        if type(parameter.default) in (bool, int, float, str)
    }
    is_plug_in = origin and not isinstance(function, FileFunction)
    entry, files = (origin, {}) if origin and is_plug_in else source_files(function)
    return Method(
        name,
        name,
        function,
        settings,
        form=_form_of(function, name),
        seeded=True,
        code=digest(source) if (source := source_of(function)) else uuid.uuid4().hex,
        entry=entry,
        files=files,
        origin=origin,
        passes=lambda words, budget: _ASSUMED_PASSES,
        choices=getattr(getattr(own, "func", own), "setting_choices", {}),
    ).with_settings({})
