"""Build the starter corpus from the sentences beside this file, and put it in the package.

    python dataset_build/build_starter.py [FOLDER]

FOLDER (build/starter) keeps the whole build, with its review page and the skipped sentences.
"""

import shutil
import sys
from pathlib import Path

import gecobench

HERE = Path(__file__).parent
PACKAGED = HERE.parent / "gecobench" / "tasks" / "gender" / "starter"
PROVENANCE = "gecobench's starter corpus: model-written sentences about invented people."

out = Path(sys.argv[1]) if sys.argv[1:] else HERE.parent / "build" / "starter"
result = gecobench.build(sorted(HERE.glob("sentences/*.txt")), out=out, provenance=PROVENANCE)
for dataset in result.datasets:
    shutil.copytree(out / dataset.name, PACKAGED / dataset.name, dirs_exist_ok=True)
shutil.copy(out / "dataset_card.md", PACKAGED)
print(f"Kept {len(result.groups):,} sentences and skipped {len(result.skipped):,}; see {out}.")
