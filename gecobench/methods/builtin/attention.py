"""Methods made for transformers, which carry relevance back through their attention.

Rollout and generic attention multiply the layers' attention matrices. Layer-wise relevance
propagation (LRP) and GIM multiply the input by a gradient, under rules that change only the
backward pass.
"""

import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from gecobench.errors import UnsupportedError
from gecobench.methods.outputs import OUTPUTS
from gecobench.models.classifier import Classifier, hooked
from gecobench.models.encoding import Batch

_ACTIVATIONS = {functional.gelu, functional.silu, functional.relu, functional.mish, torch.tanh}
_PRODUCTS = {torch.mul, Tensor.mul, Tensor.__mul__}
_BILINEAR = {"Mul": 0, "Mm": 0, "Bmm": 0, "Div": 1}
"""Steps that are not linear if all their operands from that one on vary."""
_CURVED = re.compile(r"Soft|Sigmoid|Tanh|Gelu|Silu|Elu|Erf|Exp$|Log|Pow|qrt|Norm|Reciprocal")


@torch.no_grad()
def attention_rollout(model: Classifier, batch: Batch) -> Tensor:
    """Abnar and Zuidema, 2020: Π (A + I) / 2, with A a layer's mean attention, for any class."""
    inside = model.internals(model.embed(batch.input_ids), batch.attention_mask)
    flow = model.pooling(batch.attention_mask)[:, None]
    for attention in reversed(inside.attentions):
        flow = (flow + flow @ attention.float().mean(dim=1)) / 2
    return flow[:, 0]


def generic_attention(model: Classifier, batch: Batch, *, output: str) -> Tensor:
    """Chefer et al., 2021: Π (Ā + I) − I, with Ā a layer's mean of (∇A ⊙ A)⁺ over its heads.

    The last I matters only where the head reads words. They would get it whatever the model does.
    """
    explained = OUTPUTS[output]
    inside = model.internals(model.embed(batch.input_ids), batch.attention_mask)
    levels = explained.level(inside.logits, batch.targets)
    gradients = torch.autograd.grad(levels.sum(), inside.attentions)
    read = model.pooling(batch.attention_mask)[:, None].cpu().double()
    gained = torch.zeros_like(read)
    for attention, gradient in zip(inside.attentions[::-1], gradients[::-1], strict=True):
        relevance = (gradient * attention.detach()).float().clamp(min=0).mean(dim=1)
        gained += (read + gained) @ explained.chained(relevance, levels).cpu().double()
    return gained[:, 0]


def attnlrp(model: Classifier, batch: Batch, *, output: str = "logit") -> Tensor:
    """Achtibat et al., 2024: a product's factors share its relevance equally.

    So ¼ of the gradient goes into queries and keys, ½ into values, and ½ into each side of a gate.
    """
    return _relevance(model, batch, output, _Rules(queries_and_keys=0.25, values=0.5, gate=0.5))


def cp_lrp(model: Classifier, batch: Batch, *, output: str = "logit") -> Tensor:
    """Ali et al., 2022: attention weights and gates are held constant."""
    return _relevance(model, batch, output, held_linear())


def gim(model: Classifier, batch: Batch, *, output: str = "logit") -> Tensor:
    """Edin et al., 2025: AttnLRP's shares, with a softer softmax and activations' own slopes.

    The gradient is multiplied by the embedding less that of a space, or of the usual baseline
    where a space is no token.
    """
    rules = _Rules(queries_and_keys=0.25, values=0.5, gate=0.5, temperature=2, rescales=False)
    space = model.encoding.space_id
    absent = batch.baseline_ids
    if space is not None:
        absent = absent.masked_fill(batch.word_ids >= 0, space)
    return _relevance(model, batch, output, rules, model.embed(absent))


def held_linear() -> "_Rules":
    """Return the rules under which norms, attention and gates are linear in what they pass on."""
    return _Rules(queries_and_keys=0, values=1, gate=0)


def steps_without_a_rule(model: Classifier, batch: Batch) -> set[str]:
    """Return the steps that are not linear under CP-LRP, as all that its rules cover are."""
    _, logits = _forward(model, batch, held_linear())
    found, seen, waiting = set(), set(), [logits.grad_fn]
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        sources = [source for source, _ in node.next_functions]
        waiting += sources
        name = node.name().partition("Backward")[0]
        if _CURVED.search(name):
            found.add(name)
        elif name in _BILINEAR and len(sources) == 2 and all(sources[_BILINEAR[name] :]):
            found.add("product")
    return found


def _relevance(
    model: Classifier, batch: Batch, output: str, rules: "_Rules", origin: Tensor | float = 0
) -> Tensor:
    inputs, logits = _forward(model, batch, rules)
    levels = OUTPUTS[output].level(logits, batch.targets)
    (gradient,) = torch.autograd.grad(levels.sum(), inputs)
    return OUTPUTS[output].chained((inputs - origin) * gradient, levels)


def _forward(model: Classifier, batch: Batch, rules: "_Rules") -> tuple[Tensor, Tensor]:
    inputs = model.embed(batch.input_ids).requires_grad_()
    # transformers spells some activations out, so that no single function stands for them.
    composed = [m for m in model.modules() if type(m).__module__ == "transformers.activations"]
    with hooked(composed, rules.resume, before=rules.pause), rules:
        logits = model(inputs, batch.attention_mask)
    if not rules.saw_attention:
        raise UnsupportedError("the model does not use torch's scaled dot-product attention")
    return inputs, logits


class _Rules(TorchFunctionMode):
    def __init__(
        self,
        *,
        queries_and_keys: float,
        values: float,
        gate: float,
        temperature: float = 1,
        rescales: bool = True,
    ) -> None:
        super().__init__()
        self.temperature = temperature
        """That of the softmax whose slopes the gradient takes into queries and keys."""
        self.rescales = rescales
        """Whether an activation f gets the slope f(x) / x."""
        self.shares = (queries_and_keys, queries_and_keys, values)
        self.gate = gate
        """The share of a gated product's relevance that goes into the activated factor."""
        self.saw_attention = False
        self._paused = False
        self._activated: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._paused:
            return func(*args, **kwargs)
        if func is functional.scaled_dot_product_attention:
            self.saw_attention = True
            query, key, value = map(_scale_gradient, args[:3], self.shares)
            if self.temperature == 1:
                return func(query, key, value, *args[3:], **kwargs)
            return _tempered(self.temperature, query, key, value, *args[3:], **kwargs)
        if func is functional.layer_norm:
            return _layer_norm(*args, **kwargs)
        if func in _PRODUCTS and self._is_gate(*args):
            shares = (self.gate if x is self._activated else 1 - self.gate for x in args)
            return func(*map(_scale_gradient, args, shares))
        result = func(*args, **kwargs)
        if func is torch.rsqrt:
            return result.detach()  # The divisor of an RMS norm.
        if func in _ACTIVATIONS:
            return self._activate(args[0], result)
        return result

    def pause(self, *_: object) -> None:
        self._paused = True

    def resume(self, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        output = self._activate(inputs[0], output)
        self._paused = False
        return output

    def _activate(self, x: Tensor, output: Tensor) -> Tensor:
        if self.rescales:
            output = x * torch.where(x == 0, 0, output / x).detach()
        self._activated = output
        return output

    def _is_gate(self, *factors: object) -> bool:
        both_vary = all(isinstance(x, Tensor) and x.requires_grad for x in factors)
        return both_vary and any(factor is self._activated for factor in factors)


def _tempered(
    temperature: float,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *others: Any,
    scale: float | None = None,
    **named: Any,
) -> Tensor:
    """Return attention, whose softmax has the backward pass s ⊙ (g − ⟨g, s⟩) of a softer s."""

    def attend(q: Tensor, k: Tensor, v: Tensor, divisor: float) -> Tensor:
        is_added = attn_mask is not None and attn_mask.is_floating_point()
        mask = attn_mask / divisor if attn_mask is not None and is_added else attn_mask
        named["scale"] = (scale or q.shape[-1] ** -0.5) / divisor
        return functional.scaled_dot_product_attention(q, k, v, mask, *others, **named)

    # Dividing the scores divides their gradient too, which the factor undoes.
    softer = temperature * attend(query, key, value.detach(), temperature)
    return attend(query.detach(), key.detach(), value, 1) + (softer - softer.detach())


def _scale_gradient(x: Tensor, share: float) -> Tensor:
    return x.detach() + share * (x - x.detach()) if share else x.detach()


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
