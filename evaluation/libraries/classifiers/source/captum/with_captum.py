"""captum's Integrated Gradients, from token 0 or from the baseline that gecobench would take."""

import torch
from captum.attr import LayerIntegratedGradients, LLMGradientAttribution, TextTokenInput


def of_class(model, words, target, from_mask=False):
    row, network = model.encode([words]), model.network
    masked = row.input_ids.masked_fill(row.word_ids >= 0, model.tokenizer.mask_token_id)
    method = LayerIntegratedGradients(lambda ids: network(ids).logits, network.bert.embeddings)
    found = method.attribute(row.input_ids, masked if from_mask else None, target=target)
    return row.collect(found.sum(dim=2))[0]


def of_next_word(model, words, target, from_mean=False):
    row, network = model.encode([words]), model.network
    baseline = int(row.baseline_ids[row.word_ids == 0][0]) if from_mean else 0
    prompt = TextTokenInput(model.text_of(row.input_ids), model.tokenizer, baseline)
    method = LayerIntegratedGradients(network, network.get_input_embeddings())
    explainer = LLMGradientAttribution(method, model.tokenizer)
    found = explainer.attribute(prompt, torch.tensor(model.label_ids[target], device=model.device))
    return row.collect(found.seq_attr[None])[0]
