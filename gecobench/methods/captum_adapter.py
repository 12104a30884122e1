"""Any captum attribution class as a method."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from gecobench.errors import InputError
from gecobench.methods.outputs import OUTPUTS, Output
from gecobench.methods.registry import OUTPUT_NAMES, TOKEN_BASELINES, Choices
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch

_REFUSED = {
    "NeuronAttribution": "it explains a neuron, not a class",
    "LayerGradCam": "it takes tokens for an image's channels, so it has no score for each token",
    "GuidedGradCam": "it takes tokens for an image's channels, so it has no score for each token",
    "FeaturePermutation": "it swaps tokens within a batch, so it cannot explain a single sentence",
}
_OPTIONS_OF_FORM = {"return_convergence_delta", "return_input_shape"}
"""They change how the scores are returned, and not the scores."""


def captum_method(
    attribution: Callable[..., Any], /, *, name: str | None = None, **options: Any
) -> Callable[[Classifier, Batch], Tensor]:
    """Return a method that explains the target with a captum class, one sentence at a time.

    Where the class takes them, it gets the benchmark's baseline, a feature for each word, and the
    embedding block as its layer. The method has the settings `output` and `baseline`.

    Args:
        attribution: The class, or a function from a torch module to an instance.
        name: The method's name in tables. By default "captum-" and the class's name.
        options: Keywords for the class's `attribute`.
    """
    if inspect.isclass(attribution):
        _check_class(attribution)
    if options.get("feature_mask") is not None:
        raise InputError("no feature_mask fits every sentence; without one, a word is a feature")
    own_name = name or f"captum-{getattr(attribution, '__name__', 'method').strip('<>')}"
    return CaptumMethod(own_name, attribution, options)


class CaptumMethod:
    setting_choices: ClassVar[Choices] = {"output": OUTPUT_NAMES, "baseline": TOKEN_BASELINES}

    def __init__(self, name: str, attribution: Callable[..., Any], options: dict[str, Any]) -> None:
        self.__name__, self.attribution, self.options = name, attribution, options

    def __repr__(self) -> str:
        return f"captum_method({self.attribution!r}, **{self.options!r})"

    def __call__(
        self, model: Classifier, batch: Batch, output: str = "logit", baseline: str = "auto"
    ) -> Tensor:
        baseline = "auto" if baseline == model.encoding.baseline else baseline
        batch = replace(batch, baseline_ids=model.encoding.baseline_ids(batch, baseline))
        scores = torch.zeros(batch.input_ids.shape, dtype=torch.float64)
        for row in range(len(batch)):
            module = _WithLayer(model, OUTPUTS[output], batch[row])
            own = self._explain(module, batch[row], baseline)
            scores[row, : len(own)] = own.detach().cpu()
        return scores

    def _explain(self, module: "_WithLayer", sentence: Batch, baseline: str) -> Tensor:
        explainer, inner = _explainers(self.attribution, module)
        _check_class(type(inner))
        _check_settings(explainer, inner, self.options, baseline)
        inputs = module.model.embed(sentence.input_ids).requires_grad_()
        arguments = _arguments(inner, module.model, sentence, inputs)
        arguments |= {n: value for n, value in self.options.items() if n not in _OPTIONS_OF_FORM}
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            scores = _by_token(explainer.attribute(inputs, **arguments), inner, inputs.shape[1])
        if arguments.get("feature_mask") is None:
            return scores.sum(dim=-1)
        # Captum gives a word's score to each of its tokens, so a long word would count many times.
        word_ids = sentence.word_ids[0]
        return scores.mean(dim=-1) / (word_ids[:, None] == word_ids).sum(dim=1)


class _WithLayer(nn.Module):
    """The explained output of every class, up to a constant."""

    def __init__(self, model: Classifier, output: Output, sentence: Batch) -> None:
        super().__init__()
        # In this order, a class that refuses a module names one of the model's own.
        self.model, self.layer, self._output = model, nn.Identity(), output
        if output.is_sigmoid:
            self.sigmoid = nn.Sigmoid()  # A module, so that DeepLift's rule finds it.
            with torch.no_grad(), model.counter.charging(0):
                levels = self._levels(model.embed(sentence.input_ids), sentence.attention_mask)
            # For a likely class, p − 1 = −σ(−level) keeps the differences that p rounds away.
            self._signs = torch.where(levels > 0, -1.0, 1.0)

    def forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        levels = self._levels(self.layer(embeddings), attention_mask)
        if not self._output.is_sigmoid:
            return levels
        return self._signs * self.sigmoid(self._signs * levels)

    def _levels(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        logits = self.model(embeddings, attention_mask)
        classes = torch.arange(logits.shape[1], device=logits.device)
        return torch.stack(
            [self._output.level(logits, own.expand(len(logits))) for own in classes], 1
        )


def explainer_of(function: Any, model: Classifier, sentence: Batch) -> Any:
    """Return the captum object that a method explains with, or None if it is no `captum_method`."""
    while not isinstance(function, CaptumMethod):
        # A partial, a function from a file, or a decorated one.
        inside = (getattr(function, name, None) for name in ("func", "function", "__wrapped__"))
        if (function := next(filter(callable, inside), None)) is None:
            return None
    return _explainers(function.attribution, _WithLayer(model, OUTPUTS["logit"], sentence))[1]


def _explainers(attribution: Callable[..., Any], module: _WithLayer) -> tuple[Any, Any]:
    """Return the object to call and the one that does the work, since NoiseTunnel wraps another."""
    wants_layer = "layer" in inspect.signature(attribution).parameters
    explainer = attribution(module, layer=module.layer) if wants_layer else attribution(module)
    return explainer, getattr(explainer, "attribution_method", explainer)


def _check_class(attribution: type) -> None:
    for parent in attribution.__mro__:
        if reason := _REFUSED.get(parent.__name__):
            raise InputError(f"captum's {attribution.__name__} cannot be benchmarked: {reason}")


def _check_settings(explainer: Any, inner: Any, options: dict[str, Any], baseline: str) -> None:
    """Refuse a setting that the class would ignore, since some classes swallow any option."""
    accepted = {
        name for own in (explainer, inner) for name in inspect.signature(own.attribute).parameters
    }
    for name in options.keys() & CaptumMethod.setting_choices.keys() - accepted:
        if type(inner).__module__.startswith("captum."):
            raise InputError(
                f"{name} is no option of captum's but a setting of the method:"
                f" give partial(captum_method(...), {name}={options[name]!r})"
            )
    if baseline != "auto" and ("baselines" in options or "baselines" not in accepted):
        raise InputError(f"{type(inner).__name__} would not use the baseline {baseline!r} here")


def _by_token(result: Any, explainer: Any, tokens: int) -> Tensor:
    """Return a sentence's result as (tokens, dimensions), or refuse it."""
    if isinstance(result, tuple | list) and len(result) == 1:
        (result,) = result
    shape = tuple(result.shape) if isinstance(result, Tensor) else None
    # A layer's flat output has a score for each neuron, which may be as many as the tokens.
    axes = (3,) if hasattr(explainer, "layer") else (2, 3)
    if shape is None or len(shape) not in axes or shape[:2] != (1, tokens):
        found = f"shape {shape}" if shape else f"a {type(result).__name__}"
        raise InputError(
            f"{type(explainer).__name__} returned {found}, not a score for each of {tokens} tokens"
        )
    return result[0].reshape(tokens, -1)


def _arguments(inner: Any, model: Classifier, sentence: Batch, inputs: Tensor) -> dict[str, Any]:
    baseline = model.embed(sentence.baseline_ids)
    if type(inner).__name__.endswith("DeepLiftShap"):
        baseline = baseline.repeat(2, 1, 1)  # It refuses a distribution of one.
    at_once = max(1, model.token_budget // inputs.shape[1])
    offered = {
        "target": int(sentence.targets),
        "additional_forward_args": (sentence.attention_mask,),
        "baselines": baseline,
        "feature_mask": sentence.word_ids.unique(return_inverse=True)[1][..., None],
        "sliding_window_shapes": (1, inputs.shape[2]),
        "internal_batch_size": at_once,
        "perturbations_per_eval": at_once,
    }
    accepted = inspect.signature(inner.attribute).parameters
    return {name: value for name, value in offered.items() if name in accepted}
