"""When does correctness arrive, relative to accuracy, and is LoRA like C or like CEf?

python training/trajectories.py [DATA]
"""

import sys
from pathlib import Path

import gecobench

HERE = Path(__file__).parent
MEANS = ["accuracy", "ma_mean", "rank_score"]


def main(data: str = "geco") -> None:
    tiny = gecobench.run(HERE / "trajectories.toml", data=data, out="runs/trajectories")
    print(tiny.trajectory[["regime", "method", "step", *MEANS]].round(3).to_string(index=False))
    for against in ("c", "cef"):
        lora = tiny.contrasts(against).query("regime == 'lora' and metric in ['ma', 'rank_score']")
        print(lora.round(3).to_string(index=False))

    base = gecobench.run(HERE / "lora_base.toml", data=data, out="runs/lora-base")
    print(base.summary[["regime", "method", *MEANS]].round(3).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
