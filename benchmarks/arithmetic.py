"""How near each contender of evaluation/speed.py comes to the rate of a bare matrix product.

    PYTHONPATH=evaluation python benchmarks/arithmetic.py --data geco

It takes that script's options. All contenders run in this process, where their operations can be
counted and oneDNN can be switched off.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd
import torch
from speed import read_options, trained
from speed_contenders import IG, IG_200, METHODS, Contender, Row, baseline, interpreto

from gecobench.methods.builtin.gradient import shared_gradients
from gecobench.methods.registry import BUILT_IN, Method
from gecobench.methods.runner import Question, explain
from gecobench.models import shortcuts
from gecobench.models.classifier import Classifier
from gecobench.models.devices import place
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import AsIs


def main() -> None:
    options = read_options()
    table = pd.DataFrame(timing for found in trained(options) for timing in race(*found))
    totals = table.groupby("contender", sort=False)
    figures = totals.agg(seconds=("seconds", "sum"), peak_memory_gb=("memory", "max"))
    figures["share_of_matrix_product_rate"] = totals["ideal_seconds"].sum() / figures["seconds"]
    figures["matrix_product_gflops"] = table["rate"].mean() / 1e9
    print(figures.T.to_json(indent=2) if options.json else figures.T.round(3).to_string())


def race(folder: Path, rows: list[Row]) -> Iterator[dict[str, Any]]:
    pretrained = find_pretrained(str(folder))
    model = create_classifier(pretrained, AsIs(), pretrained.labels, seed=0)
    place(model, torch.device("cpu"))
    entrants = {
        "gecobench": ours(model, shortcuts.onednn_is_faster()),
        "baseline": baseline(model.network, model.encoding.tokenizer),
        "interpreto": interpreto(model.network, model.encoding.tokenizer),
    }
    if shortcuts.onednn_is_faster():
        entrants["gecobench on MKL"] = ours(model, onednn=False)
    operations, rate = count_operations(model), matrix_product_rate()
    for name, functions in entrants.items():
        with shared_gradients():
            for function in functions.values():
                reset_peak_memory()
                operations[0], started = 0, time.perf_counter()
                function(rows)
                yield {
                    "contender": name,
                    "seconds": time.perf_counter() - started,
                    "ideal_seconds": operations[0] / rate,
                    "rate": rate,
                    "memory": peak_memory(),
                }


def ours(model: Classifier, onednn: bool) -> Contender:
    def run(method: Method, rows: Sequence[Row]) -> Any:
        questions = [Question(tuple(row["sentence"]), row["target"]) for row in rows]
        with mock.patch.object(shortcuts, "onednn_is_faster", return_value=onednn):
            return explain(method, model, questions, seed=0)

    methods = {name: BUILT_IN[name] for name in METHODS} | {IG_200: BUILT_IN[IG].at_budget(200)}
    for method in methods.values():
        run(method, [{"sentence": ["she", "left"], "target": 0}])  # A first call imports.
    return {name: partial(run, method) for name, method in methods.items()}


def count_operations(model: torch.nn.Module) -> list[int]:
    """Return a running total over the linear layers. An input with a gradient counts twice."""
    total = [0]

    def count(layer: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        total[0] += 2 * output.numel() * layer.in_features * (1 + inputs[0].requires_grad)

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(count)
    return total


def matrix_product_rate() -> float:
    """Return the operations a second in the best of 20 products like BERT-base's largest."""
    left, right, times = torch.rand(1024, 768), torch.rand(3072, 768), []
    for _ in range(20):
        started = time.perf_counter()
        with shortcuts.fast_linear_layers(left.device):
            torch.nn.functional.linear(left, right, None)
        times.append(time.perf_counter() - started)
    return 2 * 1024 * 768 * 3072 / min(times)


def reset_peak_memory() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory() -> float:
    """Return the whole process's, in GB, on Linux."""
    with suppress(OSError):
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6
    return float("nan")


if __name__ == "__main__":
    main()
