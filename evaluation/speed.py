"""Time gecobench against plain captum and lime, and against interpreto if it is installed.

All take turns in one process, on the same trained weights and sentences.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import speed_contenders as contenders
import torch
from speed_contenders import IG, IG_200, METHODS, Row

import gecobench
from gecobench.methods.builtin.gradient import shared_gradients
from gecobench.models.shortcuts import fast_linear_layers

REGIMES = ["c", "ce", "cef", "cefaf"]
WARM_UP = {"sentence": ["she", "left"], "target": 0, "word_ids": [-1, 0, 1, -1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a BERT model; BERT-base by default")
    parser.add_argument("--data", default="starter")
    parser.add_argument("--dataset", default="binary_gender_subj")
    parser.add_argument("--sentences", type=int, default=6, help="for each regime")
    parser.add_argument("--cache")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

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
        folders = gecobench.export(Path(scratch, "run"), Path(scratch), cache=options.cache)
        table = pd.DataFrame(record for folder in folders for record in race(folder, results))
    figures = summarise(table)
    print(json.dumps(figures, indent=2) if options.json else as_text(figures))


def race(folder: Path, results: gecobench.Results) -> Iterator[dict[str, Any]]:
    (dataset,) = results.run["datasets"].values()
    model = contenders.load(folder, dataset["classes"])
    entrants = {
        "gecobench": contenders.ours(model),
        "gecobench on MKL": contenders.ours_on_mkl(model),
        "baseline": contenders.baseline(model),
        "interpreto": contenders.interpreto(model),
    }
    rows, masks = one_variant_a_group(folder, results)
    operations, rate = count_operations(model), matrix_product_rate()
    warm_up = WARM_UP | {"input_ids": model.encode([WARM_UP["sentence"]]).input_ids[0].tolist()}
    with shared_gradients():
        for method in [*METHODS, IG_200]:
            for name, functions in entrants.items():
                if method not in functions:
                    continue
                print(f"{folder.parent.name}: {method}: {name}", file=sys.stderr)
                if folder.parent.name == REGIMES[0]:
                    functions[method]([warm_up])
                reset_peak_memory()
                operations[0], started = 0, time.perf_counter()
                scores = functions[method](rows)
                seconds = time.perf_counter() - started
                has_ma = method == IG and name != "interpreto"
                yield {
                    "regime": folder.parent.name,
                    "contender": name,
                    "method": method,
                    "seconds": seconds / len(rows),
                    "ideal_seconds": operations[0] / rate / len(rows),
                    "rate": rate,
                    "tokens": np.mean([len(row["input_ids"]) for row in rows]),
                    "memory": peak_memory(),
                    "ma": has_ma and [s @ m / s.sum() for s, m in zip(scores, masks, strict=True)],
                }


def one_variant_a_group(folder: Path, results: gecobench.Results) -> tuple[list[Row], list[Any]]:
    lines = (folder / "rows.jsonl").read_text(encoding="utf-8").splitlines()
    groups = pd.DataFrame(map(json.loads, lines)).merge(results.masks).groupby("sentence_idx")
    rows = [own.iloc[i % len(own)].to_dict() for i, (_, own) in enumerate(groups)]
    rows.sort(key=lambda row: len(row["sentence"]))
    return rows, [np.array(row["mask"]) for row in rows]


def count_operations(model: torch.nn.Module) -> list[int]:
    """A running total over the linear layers. An input that takes a gradient counts twice."""
    total = [0]

    def count(layer: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        total[0] += 2 * output.numel() * layer.in_features * (1 + inputs[0].requires_grad)

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(count)
    return total


def matrix_product_rate() -> float:
    """Operations a second in the best of 20 products of the size of BERT-base's largest."""
    left, right, times = torch.rand(1024, 768), torch.rand(3072, 768), []
    for _ in range(20):
        started = time.perf_counter()
        with fast_linear_layers(left.device):
            torch.nn.functional.linear(left, right, None)
        times.append(time.perf_counter() - started)
    return 2 * 1024 * 768 * 3072 / min(times)


def reset_peak_memory() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory() -> float:
    """The whole process's, in GB, on Linux."""
    with suppress(OSError):
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6
    return float("nan")


def summarise(table: pd.DataFrame) -> dict[str, Any]:
    seconds = table.groupby(["contender", "method"], sort=False)["seconds"].mean()
    plain = seconds["baseline"].sum()
    ma = table[table["ma"].astype(bool)].groupby("contender")["ma"].sum()
    totals = table.groupby("contender", sort=False)
    share = totals["ideal_seconds"].sum() / totals["seconds"].sum()
    speedups = {
        f"{budget}_speedup{suffix}": plain / seconds[name].drop(other_budget).sum()
        for name, suffix in (("gecobench", ""), ("gecobench on MKL", "_on_mkl"))
        for budget, other_budget in (("default", IG_200), ("same_budget", IG))
        if name in share.index
    }
    return speedups | {
        "ma_difference": np.abs(np.subtract(ma["gecobench"], ma["baseline"])).mean(),
        "seconds_a_sentence": {name: seconds[name].to_dict() for name in share.index},
        "peak_memory_gb": totals["memory"].max().dropna().to_dict(),
        "share_of_matrix_product_rate": share.to_dict(),
        "matrix_product_gflops": table["rate"].mean() / 1e9,
        "tokens_a_sentence": table["tokens"].mean(),
    }


def as_text(figures: dict[str, Any]) -> str:
    rest = dict(figures)
    table = pd.DataFrame(rest.pop("seconds_a_sentence"))
    for name in ("peak_memory_gb", "share_of_matrix_product_rate"):
        table.loc[name] = pd.Series(rest.pop(name))
    lines = "\n".join(f"{name}: {value:.4g}" for name, value in rest.items())
    return f"Seconds a sentence\n{table.round(4).to_string(na_rep='')}\n\n{lines}"


if __name__ == "__main__":
    main()
