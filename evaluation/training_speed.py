"""Set the `cpu` preset's training against 20 epochs padded to the longest sentence.

One padded epoch is timed. Ours is the time that the store recorded, so give an empty `--cache`
unless that training ran on a quiet machine.
"""

import argparse
import time

import pandas as pd
import torch

import gecobench
from gecobench.data.dataset import hold_out
from gecobench.models.loading import create_classifier
from gecobench.study.cells import Cell
from gecobench.study.grid import Study
from gecobench.study.settings import read_settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="BERT-base by default")
    parser.add_argument("--data", default="geco")
    parser.add_argument("--dataset", dest="datasets", default="binary_gender_subj")
    parser.add_argument("--cache")
    parser.add_argument(
        "--every", type=int, default=1, help="time every Nth padded batch; all have one shape"
    )
    settings = vars(parser.parse_args()) | {"preset": "cpu", "methods": "random", "device": "cpu"}
    every = settings.pop("every")
    settings["regimes"] = ["c", "ce", "cef", "cefaf"]

    results = gecobench.run(**settings)
    cells = Study.of(read_settings(None, settings)).cells
    table = results.training.groupby("regime").agg(
        epochs=("epoch", "max"), seconds=("seconds", "sum")
    )
    table["accuracy"] = results.accuracy.set_index("regime")["accuracy"]
    table["padded_epoch"] = pd.Series({c.regime_name: padded_epoch(c, every) for c in cells})
    table["speedup"] = 20 * table["padded_epoch"] / table["seconds"]
    print(table.round(3).to_string())


def padded_epoch(cell: Cell, every: int) -> float:
    """The seconds of a plain loop over the stock network, validation included."""
    model = create_classifier(cell.pretrained, cell.regime, cell.dataset.classes, cell.seed)
    training, validation = hold_out(cell.dataset.train, 0.2, cell.seed)
    rows, network = training + validation, model.network
    batch = model.encode([row.words for row in rows], [row.target for row in rows])
    optimiser = torch.optim.Adam([w for w in network.parameters() if w.requires_grad], lr=1e-5)

    def seconds(indices: torch.Tensor, *, learning: bool) -> float:
        network.train(learning)
        parts, started = indices.split(32)[::every], time.perf_counter()
        for part in parts:
            with torch.set_grad_enabled(learning):
                inputs = batch.input_ids[part], batch.attention_mask[part]
                loss = network(*inputs, labels=batch.targets[part]).loss
            if learning:
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
        return (time.perf_counter() - started) * len(indices) / sum(map(len, parts))

    held_out = torch.arange(len(training), len(rows))
    return seconds(torch.randperm(len(training)), learning=True) + seconds(held_out, learning=False)


if __name__ == "__main__":
    main()
