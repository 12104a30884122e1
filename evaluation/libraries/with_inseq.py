"""inseq's saliency at its defaults, as a method for causal models."""

import inseq


def inseq_saliency(model, words, target):
    row = model.encode([words])
    ids = row.input_ids[0].tolist()
    texts = model.text_of(ids), model.text_of([*ids, *model.label_ids[target]])
    explainer = inseq.load_model(model.network, "saliency", tokenizer=model.tokenizer)
    found = explainer.attribute(*texts, show_progress=False).aggregate()[0]
    return row.collect(found.target_attributions[None, : len(ids)].sum(dim=2))[0]
