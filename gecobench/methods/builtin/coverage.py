"""Where a built-in method's rules do not reach, in a particular model."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import torch
from captum.attr._core.deep_lift import SUPPORTED_NON_LINEAR
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.lrp import steps_without_a_rule
from gecobench.models.batch import Batch
from gecobench.models.classifier import Classifier

_RELU = dict.fromkeys([functional.relu, torch.relu, Tensor.relu], "ReLU")
_WITH_DEEPLIFT_RULE = (
    _RELU
    | dict.fromkeys([torch.tanh, Tensor.tanh], "tanh")
    | dict.fromkeys([torch.sigmoid, Tensor.sigmoid], "sigmoid")
)


def method_note(name: str, model: Classifier) -> str | None:
    """What the method of that name leaves out on this frozen model, if anything."""
    batch = model.encode([["she", "reads", "a", "book"]])
    with model.counter.charging(0), torch.enable_grad(), suppress(UnsupportedError):
        match name:
            case "attnlrp" | "cp-lrp":
                return _lrp_note(model, batch)
            case "guided-backprop":
                return _captum_note(model, batch, _RELU, (nn.ReLU,))
            case "deeplift":
                return _captum_note(model, batch, _WITH_DEEPLIFT_RULE, tuple(SUPPORTED_NON_LINEAR))
    return None


def _lrp_note(model: Classifier, batch: Batch) -> str | None:
    if not (steps := steps_without_a_rule(model, batch)):
        return None
    has_experts = any("expert" in name for name, _ in model.named_modules())
    where = "this mixture of experts" if has_experts else "this model"
    return (
        f"The LRP rules do not cover all steps of {where} ({', '.join(sorted(steps)).lower()})."
        " Those keep their plain gradient, so relevance is not conserved."
    )


def _captum_note(
    model: Classifier, batch: Batch, functions: dict[Any, str], hooked: tuple[type, ...]
) -> str | None:
    """Captum's rules are hooks, so they miss a function that no module of the model stands for."""
    embeddings = model.embed(batch.input_ids).requires_grad_()
    with ExitStack() as hooks, _Calls(functions) as calls:
        for module in model.modules():
            # An activation such as GELU, which has no rule at all, may be spelt with tanh.
            is_composed = type(module).__module__ == "transformers.activations"
            if isinstance(module, hooked) or (is_composed and nn.Tanh in hooked):
                hooks.enter_context(module.register_forward_pre_hook(calls.pause))
                hooks.enter_context(module.register_forward_hook(calls.resume))
        model(embeddings, batch.attention_mask)
    if not calls.found:
        return None
    return (
        f"This model applies {' and '.join(sorted(calls.found))} inline, where captum's rule does"
        " not reach, so that step keeps its plain gradient."
    )


class _Calls(TorchFunctionMode):
    def __init__(self, functions: dict[Any, str]) -> None:
        super().__init__()
        self.found: set[str] = set()
        self._functions, self._paused = functions, False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not self._paused and func in self._functions and args[0].requires_grad:
            self.found.add(self._functions[func])
        return func(*args, **kwargs or {})

    def pause(self, *_: object) -> None:
        self._paused = True

    def resume(self, *_: object) -> None:
        self._paused = False
