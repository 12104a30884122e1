"""shap's default explainer of a pipeline. `log_odds` explains those, and not the probability."""

import shap
import torch
from transformers import pipeline


def of_class(model, words, target, log_odds=False):
    row, options = model.encode([words]), {"top_k": None, "batch_size": 50, "device": model.device}
    classify = pipeline("text-classification", model.network, tokenizer=model.tokenizer, **options)
    explainer = shap.Explainer(shap.models.TransformersPipeline(classify, log_odds))
    found = explainer([model.text_of(row.input_ids)], batch_size=50, silent=True)
    return row.collect(torch.tensor(found.values[..., target]))[0]
