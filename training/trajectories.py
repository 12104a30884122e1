"""When does correctness arrive, relative to accuracy, and is LoRA like C or like CEf?

python training/trajectories.py [DATA]
"""

import sys
from pathlib import Path

import gecobench

HERE = Path(__file__).parent
MEANS = ["accuracy", "ma_mean", "rank_score"]
INTERVALS = ["ma_low", "ma_high", "rank_score_low", "rank_score_high"]


def main(data: str = "geco") -> None:
    tiny = gecobench.run(HERE / "trajectories.toml", data=data, out="runs/trajectories")
    print(tiny.trajectory[["regime", "method", "step", *MEANS]].round(3).to_string(index=False))
    for against in ("c", "cef"):
        lora = tiny.contrasts(against).query("regime == 'lora' and metric in ['ma', 'rank_score']")
        print(lora.round(3).to_string(index=False))

    base = gecobench.run(HERE / "lora_base.toml", data=data, out="runs/lora-base")
    stored = gecobench.load_results(HERE.parent / "evaluation/results/cpu").summary
    alike = stored.merge(base.summary[["dataset", "method"]]).query(
        "regime in ['c', 'cef', 'cefaf']"
    )
    for summary in (alike, base.summary):
        print(summary[["regime", "method", *MEANS, *INTERVALS]].round(3).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
