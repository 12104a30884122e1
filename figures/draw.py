"""Draw a stored run's figures, without torch or a model.

    python figures/draw.py RUN_FOLDER [--data geco]

The figures that show words need the text from `--data`, if the run was stored without it.
Only the figures that a page shows are committed, and .gitignore names them.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import gecobench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--data")
    parser.add_argument("--out", type=Path, help="figures/ and the run's name by default")
    options = parser.parse_args()
    out = options.out or Path(__file__).parent / options.run.resolve().name
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(options.run, Path(scratch, "run"))
        gecobench.write_report(copy, data=options.data)
        shutil.copytree(copy / "figures", out, dirs_exist_ok=True)
    print(out)


if __name__ == "__main__":
    main()
