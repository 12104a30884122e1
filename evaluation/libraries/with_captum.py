"""captum's LLMAttribution, with FeatureAblation at its defaults, as a method for causal models."""

import torch
from captum.attr import FeatureAblation, LLMAttribution, TextTokenInput


def captum_ablation(model, words, target):
    row = model.encode([words])
    prompt = TextTokenInput(model.text_of(row.input_ids), model.tokenizer)
    explainer = LLMAttribution(FeatureAblation(model.network), model.tokenizer)
    found = explainer.attribute(prompt, torch.tensor(model.label_ids[target]))
    return row.collect(found.seq_attr[None])[0]
