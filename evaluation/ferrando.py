"""Ferrando et al.'s comparison of four methods on GPT-2 (arXiv:2305.12535), by their protocol.

    python evaluation/ferrando.py FOLDER... [--workers N]

The folders hold their BLiMP files, from data/blimp_with_targets of mt-upc/logit-explanations. Each
token is scored on its own, and the figure is the mean reciprocal rank of the first evidence token.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import comb
from transformers import AutoTokenizer

import gecobench

MODEL = "openai-community/gpt2"
PUBLISHED = {
    "random": 0.5123,
    "saliency": 0.5464,
    "gradient_x_token": 0.4751,
    "erasure": 0.6252,
    "alti-logit": 0.7391,
}


def gradient_x_token(model, batch):
    """Unlike input-x-gradient, it leaves the positions out of the input."""
    embeddings = model.embed(batch.input_ids).requires_grad_()
    model.fast_forward(embeddings, batch.attention_mask)[:, 0].sum().backward()
    return embeddings.grad * model.network.get_input_embeddings()(batch.input_ids)


@torch.no_grad()
def erasure(model, batch):
    """The fall in p(answer) − p(foil) when no token attends to this one."""
    (answer,), (foil,) = model.label_ids
    scores = torch.zeros(batch.input_ids.shape, dtype=torch.float64)
    lengths = batch.attention_mask.sum(dim=1)
    for length in lengths.unique().tolist():
        ids = batch.input_ids[lengths == length, :length]
        masks = 1 - torch.eye(length + 1, length, dtype=torch.long)
        inputs = ids.repeat_interleave(length + 1, dim=0)
        output = model.network(inputs, attention_mask=masks.repeat(len(ids), 1), logits_to_keep=1)
        probabilities = output.logits[:, -1].double().softmax(dim=1)
        lead = (probabilities[:, answer] - probabilities[:, foil]).view(len(ids), -1)
        scores[lengths == length, :length] = lead[:, -1:] - lead[:, :-1]
    return scores


def prompts(file: Path, tokenizer) -> Iterator[dict]:
    """Yield the rows that they keep, with a word for each token."""
    table = pd.read_csv(file)
    has_phrase = "target_phrase" in table and "distractor" not in file.name
    evidence = table["target_phrase" if has_phrase else "target"]
    for row, marked in zip(table.itertuples(), evidence, strict=True):
        ids = tokenizer(row.one_prefix_prefix).input_ids
        words = row.one_prefix_word_good, row.one_prefix_word_bad
        answer, foil = (tokenizer(f" {word}").input_ids[0] for word in words)
        if answer == foil or pd.isna(marked) or marked == row.one_prefix_prefix:
            continue
        opens = row.one_prefix_prefix.startswith(marked)
        wanted = tokenizer(marked if opens else f" {marked}").input_ids
        if set(wanted) <= set(ids):
            places = {ids.index(token) for token in wanted}
            yield {
                "sentence": tokenizer.batch_decode([[token] for token in ids]),
                "answer": tokenizer.decode([answer]),
                "foil": tokenizer.decode([foil]),
                "mask": [int(place in places) for place in range(len(ids))],
            }


def reciprocal_rank(scores: np.ndarray, mask: np.ndarray) -> float:
    """By signed score. A tie counts against the method."""
    return 1 / (1 + (scores[~mask] >= scores[mask].max()).sum())


def chance(mask: np.ndarray) -> float:
    """The exact mean over all orders."""
    n, k, ranks = len(mask), mask.sum(), np.arange(1, len(mask) + 1)
    return (comb(n - ranks, k - 1) / comb(n, k) / ranks).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--cache")
    options, tokenizer = parser.parse_args(), AutoTokenizer.from_pretrained(MODEL)
    with tempfile.TemporaryDirectory() as data:
        for file in (file for folder in options.folders for file in sorted(folder.glob("*.csv"))):
            lines = (json.dumps(row) + "\n" for row in prompts(file, tokenizer))
            Path(data, file.stem).mkdir()
            Path(data, file.stem, "test.jsonl").write_text("".join(lines))
        results = gecobench.run(
            model=MODEL,
            data=data,
            methods=["saliency", "alti-logit", gradient_x_token, erasure],
            limit="all",
            workers=options.workers,
            cache=options.cache,
            reuse=True,
        )
    rows = results.scores.merge(results.masks)
    rows["rank"] = list(
        map(reciprocal_rank, rows["signed_attribution"], rows["mask"].map(np.array))
    )
    table = rows.pivot_table("rank", "dataset", "method")
    table["random"] = (
        results.masks["mask"].map(np.array).map(chance).groupby(results.masks["dataset"]).mean()
    )
    table.loc["mean"], table.loc["published"] = table.mean(), PUBLISHED
    print(f"{len(results.masks):,} rows\n{table[list(PUBLISHED)].round(4).to_string()}")


if __name__ == "__main__":
    main()
