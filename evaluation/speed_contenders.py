"""Two other ways to compute the paper's attributions for one BERT classifier.

A contender maps each method that it has to a function from rows to word scores.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from captum import attr
from lime.lime_text import LimeTextExplainer
from torch import Tensor, nn

Row = dict[str, Any]
Contender = dict[str, Callable[[Sequence[Row]], Any]]

IG, IG_200 = "integrated-gradients", "integrated-gradients@200"
ONE_PASS = ["saliency", "input-x-gradient", "guided-backprop"]
METHODS = [*ONE_PASS, "deeplift", "gradient-shap", IG, "lime", "kernel-shap"]
BATCH = 50


def baseline(network: Any, tokenizer: Any) -> Contender:
    """One sentence at a time, straight through captum and lime, on the stock network."""
    logits = _AboveEmbeddings(network)

    def probability(embeddings: Tensor) -> Tensor:
        return logits(embeddings).double().softmax(-1)

    @torch.no_grad()
    def predict(texts: list[str]) -> np.ndarray:
        batches = (texts[start : start + BATCH] for start in range(0, len(texts), BATCH))
        encoded = (tokenizer(batch, padding=True, return_tensors="pt") for batch in batches)
        return torch.cat([network(**inputs).logits.softmax(-1) for inputs in encoded]).numpy()

    def lime(row: Row) -> Any:
        explainer = LimeTextExplainer(
            bow=False, mask_string="", split_expression=str.split, feature_selection="none"
        )
        text = " ".join(row["sentence"])
        return explainer.explain_instance(text, predict, [row["target"]], num_samples=100)

    def through_captum(name: str, row: Row) -> np.ndarray:
        ids, words = torch.tensor([row["input_ids"]]), torch.tensor(row["word_ids"])
        x = network.bert.embeddings(ids).requires_grad_()
        base = network.bert.embeddings(ids.masked_fill(words >= 0, tokenizer.pad_token_id))
        features = words.clamp(min=0)[None, :, None]
        explainer, options = {
            "saliency": (attr.Saliency(logits), {}),
            "input-x-gradient": (attr.InputXGradient(logits), {}),
            "guided-backprop": (attr.GuidedBackprop(logits), {}),
            "deeplift": (attr.DeepLift(logits), {"baselines": base}),
            "gradient-shap": (attr.GradientShap(logits), {"baselines": base, "n_samples": 5}),
            IG: (
                attr.IntegratedGradients(probability),
                {"baselines": base, "n_steps": 200, "internal_batch_size": BATCH},
            ),
            "kernel-shap": (
                attr.KernelShap(lambda embeddings: probability(embeddings).float()),
                {"baselines": base, "feature_mask": features, "perturbations_per_eval": BATCH},
            ),
        }[name]
        with warnings.catch_warnings(action="ignore"):
            tokens = explainer.attribute(x, target=row["target"], **options)[0].sum(-1).abs()
        own = words >= 0
        return np.bincount(words[own], tokens.detach()[own], len(row["sentence"]))

    each = {name: lime if name == "lime" else partial(through_captum, name) for name in METHODS}
    return {name: lambda rows, one=one: list(map(one, rows)) for name, one in each.items()}


def interpreto(network: Any, tokenizer: Any) -> Contender:
    """The methods that it has, at the paper's budgets. None if it is not installed."""
    try:
        import interpreto as library
    except ImportError:
        return {}
    shared = {"model": network, "tokenizer": tokenizer, "batch_size": BATCH}
    explainers = {
        "saliency": library.Saliency(**shared, input_x_gradient=False),
        "input-x-gradient": library.Saliency(**shared, input_x_gradient=True),
        "gradient-shap": library.GradientShap(**shared, n_perturbations=5),
        IG: library.IntegratedGradients(**shared, n_perturbations=200),
        "lime": library.Lime(**shared, n_perturbations=100),
        "kernel-shap": library.KernelShap(**shared, n_perturbations=25),
    }

    def run(explainer: Any, rows: Sequence[Row]) -> Any:
        targets = torch.tensor([row["target"] for row in rows])
        return explainer.explain([" ".join(row["sentence"]) for row in rows], targets)

    return {name: partial(run, explainer) for name, explainer in explainers.items()}


class _AboveEmbeddings(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, embeddings: Tensor) -> Tensor:
        bert = self.network.bert
        return self.network.classifier(bert.pooler(bert.encoder(embeddings).last_hidden_state))
