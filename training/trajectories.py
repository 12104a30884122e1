"""When does correctness arrive, relative to accuracy, and is LoRA like C or like CEf?

python training/trajectories.py [DATA]
"""

import sys
from pathlib import Path

import pandas as pd

import gecobench

HERE = Path(__file__).parent
STORED = HERE.parent / "evaluation" / "results"
PAIRED = ["method", "seed", "sentence_idx", "target"]
MEANS = ["accuracy", "ma_mean", "rank_score"]
INTERVALS = ["ma_low", "ma_high", "rank_score_low", "rank_score_high"]


def main(data: str = "geco") -> None:
    tiny = gecobench.run(HERE / "trajectories.toml", data=data, out="runs/trajectories")
    print(tiny.trajectory[["regime", "method", "step", *MEANS]].round(3).to_string(index=False))
    for against in ("c", "cef"):
        lora = tiny.contrasts(against).query("regime == 'lora' and metric in ['ma', 'rank_score']")
        print(lora.round(3).to_string(index=False))

    print_lora_on_base()


def print_lora_on_base() -> None:
    """Set the stored run of lora_base.toml beside the paper's study, which has the same rows."""
    lora = gecobench.load_results(STORED / "lora_base")
    others = gecobench.load_results(STORED / "cpu").select(
        datasets=list(lora.run["datasets"]),
        regimes=["c", "cef", "cefaf"],
        methods=list(lora.run["methods"]),
    )
    summary = pd.concat([others.summary, lora.summary])
    print(summary[["regime", "method", *MEANS, *INTERVALS]].round(3).to_string(index=False))
    ours, theirs = (own.scores.query("prediction == target") for own in (lora, others))
    pairs = theirs.merge(ours, on=PAIRED, suffixes=("", "_lora"))
    for metric in ("ma", "rank_score"):
        pairs["lead"] = pairs[f"{metric}_lora"] - pairs[metric]
        print(f"LoRA's lead in {metric}")
        print(gecobench.estimate(pairs, "lead", by=["regime", "method"]).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
