"""Any captum attribution class as a method."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gecobench.models.batch import Batch
from gecobench.models.classifier import Classifier

VERSION = 1
"""Raise it with any change to the scores that the adapter gives."""


def captum_method(
    attribution: Callable[..., Any], /, *, name: str | None = None, **options: Any
) -> Callable[[Classifier, Batch], Tensor]:
    """A method that explains the target's logit with a captum class, one sentence at a time.

    `attribution` is the class, or a function from a torch module to an instance. `options` go to
    its `attribute`. Where the class takes them, it also gets the benchmark's baseline, a feature
    for each word, and the embedding block as its layer.
    """

    own_name = name or f"captum-{getattr(attribution, '__name__', 'method').strip('<>')}"
    return CaptumMethod(own_name, attribution, options)


class CaptumMethod:
    def __init__(self, name: str, attribution: Callable[..., Any], options: dict[str, Any]) -> None:
        self.__name__, self.attribution, self.options = name, attribution, options
        self.keyed_by = ("captum", VERSION, attribution, options)

    def __call__(self, model: Classifier, batch: Batch) -> Tensor:
        scores = torch.zeros(batch.input_ids.shape, dtype=torch.float64)
        for row in range(len(batch)):
            own = _explain(self.attribution, self.options, model, batch[row])
            scores[row, : len(own)] = own.detach().cpu()
        return scores


class _WithLayer(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.layer, self.model = nn.Identity(), model

    def forward(self, embeddings: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(self.layer(embeddings), attention_mask)


def _explain(
    attribution: Callable[..., Any], options: dict[str, Any], model: Classifier, sentence: Batch
) -> Tensor:
    module = _WithLayer(model)
    wants_layer = "layer" in inspect.signature(attribution).parameters
    explainer = attribution(module, layer=module.layer) if wants_layer else attribution(module)
    inputs = model.embed(sentence.input_ids).requires_grad_()
    arguments = _arguments(explainer, model, sentence, inputs) | options
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        scores = explainer.attribute(inputs, **arguments)[0]
    if "feature_mask" not in arguments:
        return scores.sum(dim=-1) if scores.ndim == 2 else scores
    # Captum gives a word's score to each of its tokens, which would count a long word many times.
    word_ids = sentence.word_ids[0]
    return scores.mean(dim=-1) / (word_ids[:, None] == word_ids).sum(dim=1)


def _arguments(
    explainer: Any, model: Classifier, sentence: Batch, inputs: Tensor
) -> dict[str, Any]:
    inner = getattr(explainer, "attribution_method", explainer)  # NoiseTunnel wraps another.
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
