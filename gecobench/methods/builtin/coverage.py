"""Where a method's defining rule does not reach, in a particular model.

Such a step keeps its plain gradient, so the result is another method under the same name.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from captum.attr import Deconvolution, DeepLift, GuidedBackprop
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.attention import steps_without_a_rule
from gecobench.methods.captum_adapter import explainer_of
from gecobench.methods.registry import BUILT_IN, Method
from gecobench.models.classifier import Classifier, hooked
from gecobench.models.encoding import Batch, Words

_SQUASHING = re.compile(r"tanh|sigmoid|expit|(log_)?softm(ax|in)")
_ACTIVATION = re.compile(
    rf"{_SQUASHING.pattern}|\w*(elu6?|glu|shrink|swish|threshold|max_pool\w*)|silu|mish|soft\w+"
    r"|hard\w+|log_?sigmoid|(lstm|gru|rnn_\w+)(_cell)?"
    # An activation can also be spelt out, as in x * (x > 0).
    r"|clamp\w*|clip|[af]?m(ax|in)(imum)?|topk|abs|sign|[gl][te]|exp\w?|log(1p|\w+exp)?|erf|pow"
    r"|square|a?(sin|cos|tan)"
)
_BUILT_IN = {"deeplift": DeepLift, "guided-backprop": GuidedBackprop}


def unreached(method: Method, model: Classifier, words: Words) -> list[str] | None:
    """Return the steps of a frozen model that the method's rule misses, or None without a rule."""
    batch = model.encode([words])
    with model.counter.charging(0), torch.enable_grad():
        if not method.built_in:
            explainer = explainer_of(method.function, model, batch)
        elif method.base_name in ("attnlrp", "cp-lrp"):
            return sorted(map(str.lower, steps_without_a_rule(model, batch)))
        else:
            kind = _BUILT_IN.get(method.base_name)
            explainer = kind(model) if kind else None
        if isinstance(explainer, DeepLift):
            return sorted(_activations(model, batch, explainer._can_register_hook).missed)
        if not isinstance(explainer, GuidedBackprop | Deconvolution):
            return None
        found = _activations(model, batch, lambda module: isinstance(module, nn.ReLU))
    # The rule is about rectifiers. Beside them, a gate or a pooling is meant to keep its gradient.
    excused = {name for name in found.missed if _SQUASHING.fullmatch(name) or "max_pool" in name}
    return sorted(found.missed - excused if found.reached else found.missed)


def method_note(name: str, model: Classifier) -> str | None:
    """Say what the built-in method of that name leaves out on this frozen model, if anything."""
    with suppress(UnsupportedError):
        if steps := unreached(BUILT_IN[name], model, ["she", "reads", "a", "book"]):
            return f"Its rule does not reach all of this model ({', '.join(steps)})."
    return None


def _activations(model: Classifier, batch: Batch, is_hooked: Callable[[Any], bool]) -> "_Calls":
    """Watch a pass for activations outside the modules on which captum puts its rules."""
    embeddings, calls = model.embed(batch.input_ids).requires_grad_(), _Calls()
    with hooked(filter(is_hooked, model.modules()), calls.resume, before=calls.pause), calls:
        model(embeddings, batch.attention_mask)
    return calls


class _Calls(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.missed: set[str] = set()
        self.reached = False
        self._paused = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").strip("_"), kwargs or {}
        varies = any(isinstance(x, Tensor) and x.requires_grad for x in (*args, *kwargs.values()))
        if varies and not self._paused and _ACTIVATION.fullmatch(name):
            self.missed.add(name)
        return func(*args, **kwargs)

    def pause(self, *_: object) -> None:
        self._paused = self.reached = True

    def resume(self, *_: object) -> None:
        self._paused = False
