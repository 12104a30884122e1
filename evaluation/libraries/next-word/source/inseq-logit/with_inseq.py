"""inseq's Integrated Gradients, of the answer's probability or of its logit."""

import inseq


def of_next_word(model, words, target, output="probability"):
    row = model.encode([words])
    ids = row.input_ids[0].tolist()
    texts = model.text_of(ids), model.text_of([*ids, *model.label_ids[target]])
    explainer = inseq.load_model(model.network, "integrated_gradients", tokenizer=model.tokenizer)
    found = explainer.attribute(*texts, attributed_fn=output, show_progress=False).aggregate()[0]
    return row.collect(found.target_attributions[None, : len(ids)].sum(dim=2))[0]
