"""interpreto's Integrated Gradients for each token, with so many `points` on the path."""

import torch
from interpreto import Granularity, IntegratedGradients
from torch.nn.functional import pad


def of_class(model, words, target, points=10):
    row = model.encode([words])
    return row.collect(_explain(model, row, target, points))[0]


def of_next_word(model, words, target, points=10):
    row, answer = model.encode([words]), model.label_ids[target]
    scores = _explain(model, row, torch.tensor([answer]), points)[:, : -len(answer)].sum(dim=0)
    dropped = row.input_ids.shape[1] - len(scores)  # It leaves out a start token.
    return row.collect(pad(scores, (dropped, 0))[None])[0]


def _explain(model, row, target, points):
    options = {"granularity": Granularity.ALL_TOKENS, "n_perturbations": points}
    explainer = IntegratedGradients(model.network, model.tokenizer, device=model.device, **options)
    return explainer.explain(model.text_of(row.input_ids), target)[0].attributions
