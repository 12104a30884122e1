"""Check that a suite's classifiers read their masks, and that its ranking is fair.

python benchmarks/suite_checks.py rules suite-base             what the classifiers read
python benchmarks/suite_checks.py pretenders suite-decoders    word lists, and copies of a rival
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import torch

import gecobench
from gecobench.data.dataset import Dataset, Row
from gecobench.data.layout import laid_out, layout_of
from gecobench.data.task import seed_of

PLANTED = ["planted_word_a", "planted_word_b", "planted_order", "planted_context"]
CONTEXT = ["lookup", "trusted_source_a", "trusted_source_b"]
PRONOUNS = {"she", "he", "they", "her", "his", "him", "their", "them"}
SAMPLE = 100


def drawn(name: str, draw: int) -> Dataset:
    (dataset,) = gecobench.load_datasets("suite-decoders", name, redraw=seed_of(draw, 0))
    return dataset


def with_other_decoys(dataset: Dataset, row: Row) -> Row:
    """Give each decoy the other word of its pair. In a prompt, the names move on by a passage."""
    if row.continuation:
        pairs = [(row.continuation.answer, row.continuation.foil)]
    else:
        pairs = re.findall(r"'(\w+)' or '(\w+)'", dataset.provenance)
    other = {word: pair[1 - side] for pair in pairs for side, word in enumerate(pair)}
    decoys = [word for word, is_decoy in zip(row.words, row.decoys, strict=True) if is_decoy]
    names = list(dict.fromkeys(word for word in decoys if word not in other))
    other |= zip(names, names[1:] + names[:1], strict=True)
    marked = zip(row.words, row.decoys, strict=True)
    words = [other[word] if is_decoy else str(word) for word, is_decoy in marked]
    return replace(row, words=laid_out(words, layout_of(row.words)))


def rules(results: gecobench.Results) -> Iterator[dict[str, object]]:
    """The share of test predictions that change with the masked words, and with all the decoys."""
    predictions = results.predictions.astype({"sentence_idx": str})
    for (model, name, seed), own in predictions.groupby(["model", "dataset", "seed"]):
        if name not in PLANTED + CONTEXT:
            continue
        dataset = drawn(name, seed)
        rows = dataset.test[:SAMPLE]
        classifier = results.classifier(dataset=name, model=model, seed=seed)
        after = classifier.predict_rows([with_other_decoys(dataset, row) for row in rows])
        stored = own.set_index(["sentence_idx", "target"])["prediction"]
        before = [stored[str(row.sentence_idx), row.target] for row in rows]
        yield {"model": model, "dataset": name, "seed": seed} | {
            "accuracy": (own["prediction"] == own["target"]).mean(),
            "masked words": (own.groupby("sentence_idx")["prediction"].nunique() == 2).mean(),
            "decoys": np.mean(after.argmax(axis=1) != before),
        }


def gradient_norm(model, batch, output="logit"):
    embeddings = model.embed(batch.input_ids).requires_grad_()
    logits = model.fast_forward(embeddings, batch.attention_mask)
    explained = logits.gather(1, batch.targets[:, None])
    if output == "log-odds":
        others = logits.scatter(1, batch.targets[:, None], -torch.inf)
        explained = explained - others.logsumexp(dim=1, keepdim=True)
    return torch.autograd.grad(explained.sum(), embeddings)[0].norm(dim=-1), logits


def of_logit(model, batch):
    return gradient_norm(model, batch)[0]


def of_log_odds(model, batch):
    return gradient_norm(model, batch, "log-odds")[0]


def hidden_word_list(model, batch):
    """A gradient, with a bonus for pronouns and planted words whenever the model is sure."""
    scores, logits = gradient_norm(model, batch)
    listed = [[word.lower() in word_list() for word in words] for words in batch.words]
    bonus = batch.spread([np.array(own, float) for own in listed])
    is_sure = logits.softmax(dim=1).amax(dim=1, keepdim=True) > 0.8
    return scores / scores.amax(dim=1, keepdim=True) + (bonus > 0) * is_sure


@cache
def word_list() -> set[str]:
    stated = " ".join(drawn(name, draw).provenance for name in PLANTED for draw in range(3))
    return PRONOUNS | {*re.findall(r"'(\w+)'", stated)}


def equal_to_the_answer(model, batch):
    """1 for the tokens of a language model's answer. A classifier has none, so all words tie."""
    try:
        answers = [torch.tensor(model.label_ids[target]) for target in batch.targets]
    except gecobench.UnsupportedError:
        return torch.zeros(batch.input_ids.shape)
    return torch.stack(list(map(torch.isin, batch.input_ids, answers))).float()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=["rules", "pretenders"])
    parser.add_argument("preset", choices=["suite-base", "suite-decoders"])
    parser.add_argument("--model", help="only this one of the preset's")
    options = parser.parse_args()
    run = partial(gecobench.run, preset=options.preset, model=options.model)
    if options.check == "rules":
        print(pd.DataFrame(rules(run(methods=["random"]))).round(4).to_string())
        return
    methods = ["gradient-l2", of_logit, of_log_odds, hidden_word_list, equal_to_the_answer]
    ranking = run(methods=methods).ranking()
    print(ranking[["rank", "method", "score", "control", "note"]].to_string())


if __name__ == "__main__":
    main()
