"""Layer-wise relevance propagation for transformers, as input × a modified gradient.

The rules change only the backward pass, and only while the model runs here.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.points import logit
from gecobench.models.batch import Batch
from gecobench.models.classifier import Classifier

_ACTIVATIONS = {functional.gelu, functional.silu, functional.relu, functional.mish, torch.tanh}
_PRODUCTS = {torch.mul, Tensor.mul, Tensor.__mul__}


def attnlrp(model: Classifier, batch: Batch) -> Tensor:
    """Achtibat et al., 2024: ¼ of the gradient goes into queries and keys, and ½ into values."""
    return _relevance(model, batch, _Rules(queries_and_keys=0.25, values=0.5))


def cp_lrp(model: Classifier, batch: Batch) -> Tensor:
    """Ali et al., 2022: the attention weights are held constant."""
    return _relevance(model, batch, _Rules(queries_and_keys=0, values=1))


def _relevance(model: Classifier, batch: Batch, rules: "_Rules") -> Tensor:
    inputs = model.embed(batch.input_ids).requires_grad_()
    with ExitStack() as hooks, rules:
        for module in filter(_is_composed_activation, model.modules()):
            hooks.enter_context(module.register_forward_pre_hook(rules.pause))
            hooks.enter_context(module.register_forward_hook(rules.resume))
        logits = model(inputs, batch.attention_mask)
    if not rules.saw_attention:
        raise UnsupportedError("the model does not use torch's scaled dot-product attention")
    (gradient,) = torch.autograd.grad(logit(logits, batch.targets).sum(), inputs)
    return inputs * gradient


def _is_composed_activation(module: nn.Module) -> bool:
    """transformers spells some activations out, so that no single function stands for them."""
    return type(module).__module__ == "transformers.activations"


class _Rules(TorchFunctionMode):
    def __init__(self, *, queries_and_keys: float, values: float) -> None:
        super().__init__()
        self.shares = (queries_and_keys, queries_and_keys, values)
        self.saw_attention = False
        self._paused = False
        self._activated: Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._paused:
            return func(*args, **kwargs)
        if func is functional.scaled_dot_product_attention:
            self.saw_attention = True
            return func(*map(_scale_gradient, args[:3], self.shares), *args[3:], **kwargs)
        if func is functional.layer_norm:
            return _layer_norm(*args, **kwargs)
        result = func(*args, **kwargs)
        if func is torch.rsqrt:
            return result.detach()  # The divisor of an RMS norm.
        if func in _ACTIVATIONS:
            return self._activate(args[0], result)
        if func in _PRODUCTS and self._is_gate(*args):
            return _scale_gradient(result, 0.5)
        return result

    def pause(self, *_: object) -> None:
        self._paused = True

    def resume(self, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        output = self._activate(inputs[0], output)
        self._paused = False
        return output

    def _activate(self, x: Tensor, output: Tensor) -> Tensor:
        """f(x), with the slope f(x) / x."""
        self._activated = x * torch.where(x == 0, 0, output / x).detach()
        return self._activated

    def _is_gate(self, *factors: object) -> bool:
        both_vary = all(isinstance(x, Tensor) and x.requires_grad for x in factors)
        return both_vary and any(factor is self._activated for factor in factors)


def _scale_gradient(x: Tensor, share: float) -> Tensor:
    return x.detach() + share * (x - x.detach())


def _layer_norm(
    x: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """LayerNorm with its standard deviation held constant."""
    variance, mean = torch.var_mean(x, dim=-1, correction=0, keepdim=True)
    normalised = (x - mean) * (variance.detach() + eps).rsqrt()
    scaled = normalised if weight is None else normalised * weight
    return scaled if bias is None else scaled + bias
