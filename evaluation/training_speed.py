"""Set the `cpu` preset's training against 20 epochs padded to the longest sentence.

One padded epoch is timed. Ours is the time that the store recorded, so give an empty `--cache`
unless that training ran on a quiet machine.
"""

import argparse
import re
import time

import torch

import gecobench

TRAINED = {
    "c": r"classifier\.",
    "ce": r"classifier\.|_embeddings\.",
    "cef": r"classifier\.|embeddings\.",
    "cefaf": r".",
}
"""The names of the weights of BERT that each regime trains."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a BERT model; BERT-base by default")
    parser.add_argument("--data", default="geco")
    parser.add_argument("--dataset", dest="datasets", default="binary_gender_subj")
    parser.add_argument("--cache")
    parser.add_argument(
        "--every", type=int, default=1, help="time every Nth padded batch; all have one shape"
    )
    settings = vars(parser.parse_args()) | {"preset": "cpu", "methods": "random", "device": "cpu"}
    every = settings.pop("every")

    results = gecobench.run(regimes=list(TRAINED), **settings)
    table = results.training.groupby("regime").agg(
        epochs=("epoch", "max"), seconds=("seconds", "sum")
    )
    table["accuracy"] = results.accuracy.set_index("regime")["accuracy"]
    for regime, trained in TRAINED.items():
        model = results.classifier(regime=regime, data=settings["data"], cache=settings["cache"])
        table.loc[regime, "padded_epoch"] = padded_epoch(model, trained, every)
    table["speedup"] = 20 * table["padded_epoch"] / table["seconds"]
    print(table.round(3).to_string())


def padded_epoch(model: gecobench.Classifier, trained: str, every: int) -> float:
    """Return the seconds of a plain loop over the stock network, validation included."""
    rows, network = model.rows("train"), model.network
    batch = model.encode(rows["words"].tolist(), rows["target"].tolist())
    weights = [weight for name, weight in network.named_parameters() if re.search(trained, name)]
    optimiser = torch.optim.Adam([weight.requires_grad_() for weight in weights], lr=1e-5)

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

    training, held_out = torch.randperm(len(rows)).tensor_split([round(0.8 * len(rows))])
    return seconds(training, learning=True) + seconds(held_out, learning=False)


if __name__ == "__main__":
    main()
