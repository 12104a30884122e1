"""Time gecobench against plain captum and lime, and against interpreto if it is installed.

    python evaluation/speed.py --data geco

All take turns on the same trained weights and sentences.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from speed_contenders import IG, IG_200, METHODS, ONE_PASS, Row, baseline, interpreto
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import gecobench

REGIMES = ["c", "ce", "cef", "cefaf"]


def main() -> None:
    options = read_options()
    timings = []
    for folder, rows in trained(options):
        timings += [*of_gecobench(folder, rows), *of_others(folder, rows)]
    figures = summarise(pd.DataFrame(timings))
    print(json.dumps(figures, indent=2) if options.json else as_text(figures))


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a BERT model; BERT-base by default")
    parser.add_argument("--data", default="starter")
    parser.add_argument("--dataset", default="binary_gender_subj")
    parser.add_argument("--sentences", type=int, default=6, help="for each regime")
    parser.add_argument("--cache")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def trained(options: argparse.Namespace) -> Iterator[tuple[Path, list[Row]]]:
    """Yield each regime's classifier as a Hugging Face folder, with the rows to explain.

    The folder "rows" beside it is a dataset with those as its test split.
    """
    with tempfile.TemporaryDirectory() as scratch:
        results = gecobench.run(
            preset="cpu",
            model=options.model,
            data=options.data,
            datasets=options.dataset,
            regimes=REGIMES,
            methods="random",
            limit=options.sentences,
            cache=options.cache,
            out=Path(scratch, "run"),
        )
        train = results.classifier(regime="c", data=options.data, cache=options.cache).rows("train")
        for folder in gecobench.export(Path(scratch, "run"), scratch, cache=options.cache):
            lines = (folder / "rows.jsonl").read_text(encoding="utf-8").splitlines()
            table = pd.DataFrame(map(json.loads, lines)).merge(results.masks)
            # Variants of one sentence would share perturbations, which only gecobench exploits.
            groups = enumerate(table.groupby("sentence_idx"))
            test = pd.DataFrame(own.iloc[number % len(own)] for number, (_, own) in groups)
            (data := folder.parent / "rows").mkdir()
            for split, rows in (("train", train), ("test", test)):
                rows.to_json(data / f"{split}.jsonl", orient="records", lines=True)
            yield folder, sorted(test.to_dict("records"), key=lambda row: len(row["sentence"]))


def of_gecobench(folder: Path, rows: list[Row]) -> Iterator[dict[str, Any]]:
    """Run a study of these rows in an empty store, and yield the time that each method took."""
    print(f"{folder.parent.name}: gecobench", file=sys.stderr)
    study = partial(
        gecobench.run,
        preset="cpu",
        model=folder,
        data=folder.parent / "rows",
        methods=[*METHODS, IG_200],
        regime={"as-is": {"task": "same"}},
        rows="all",
        device="cpu",
        workers=1,
    )
    if folder.parent.name == REGIMES[0]:
        study(limit=2, cache=folder.parent / "warm-up")  # A first call imports and allocates.
    results = study(limit="all", cache=folder.parent / "store")
    scores = results.scores.astype({"sentence_idx": str}).set_index(["method", "sentence_idx"])
    for method in [*METHODS, IG_200]:
        own = scores.loc[method].loc[[str(row["sentence_idx"]) for row in rows]]
        # These share one pass, for which the results charge each of them.
        seconds = 0.0 if method in ONE_PASS[1:] else own["seconds"].mean()
        yield {"contender": "gecobench", "method": method, "seconds": seconds, "ma": [*own["ma"]]}


def of_others(folder: Path, rows: list[Row]) -> Iterator[dict[str, Any]]:
    network = AutoModelForSequenceClassification.from_pretrained(folder).requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for contender in (baseline, interpreto):
        for method, explain in contender(network, tokenizer).items():
            print(f"{folder.parent.name}: {contender.__name__}: {method}", file=sys.stderr)
            if folder.parent.name == REGIMES[0]:
                explain(rows[:1])  # A first call imports and allocates.
            started = time.perf_counter()
            scores = explain(rows)
            seconds = (time.perf_counter() - started) / len(rows)
            timing = {"contender": contender.__name__, "method": method, "seconds": seconds}
            if contender is baseline and method == IG:
                found = zip(scores, rows, strict=True)
                timing["ma"] = [own @ row["mask"] / own.sum() for own, row in found]
            yield timing


def summarise(table: pd.DataFrame) -> dict[str, Any]:
    seconds = table.groupby(["contender", "method"], sort=False)["seconds"].mean()
    plain, ours = seconds["baseline"].sum(), seconds["gecobench"]
    ma = table[table["method"] == IG].groupby("contender")["ma"].sum()
    return {
        "default_speedup": plain / ours.drop(IG_200).sum(),
        "same_budget_speedup": plain / ours.drop(IG).sum(),
        "ma_difference": np.abs(np.subtract(ma["gecobench"], ma["baseline"])).mean(),
        "seconds_a_sentence": {name: seconds[name].to_dict() for name in ma.index},
    }


def as_text(figures: dict[str, Any]) -> str:
    rest = dict(figures)
    table = pd.DataFrame(rest.pop("seconds_a_sentence"))
    lines = "\n".join(f"{name}: {value:.4g}" for name, value in rest.items())
    return f"Seconds a sentence\n{table.round(4).to_string(na_rep='')}\n\n{lines}"


if __name__ == "__main__":
    main()
