"""Make stored_6a719cf.tar.xz. Run it with release 6a719cf checked out, and no other:

    git worktree add ../release 6a719cf
    cp -R tests/release ../release/tests/
    cd ../release && python -m tests.release.freeze_6a719cf

It records what that release stored, so a failing test is never a reason to make it again. The
package that this script reaches into is the release's. All text in the archive and in inputs/ is
model-written, and the models' weights are random.
"""

import json
import os
import shutil
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from safetensors.numpy import load_file, save_file

import gecobench
from gecobench.results import derived
from gecobench.study import fitting
from tests.audits.scripted import CHAT_TEMPLATE
from tests.release import commands
from tests.release.commands import gecobench_command
from tests.release.endpoint import serving
from tests.tiny import save_model, save_toy_data

HERE = Path(__file__).resolve().parent


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        # Every path is relative, so that none of this machine's is stored.
        os.environ["GECOBENCH_CACHE"] = "cache"
        shutil.copytree(HERE / "inputs", ".", dirs_exist_ok=True)
        save_models_and_data()
        run_small_study()
        for study in (*commands.STUDIES, *commands.STUDIES_OF_OWN_METHODS):
            run_without_report(study, study)
        run_what_the_store_leaves_open()
        gecobench_command(commands.BUILD)
        Path("checks.json").write_text(
            json.dumps({data: gecobench.check(data) for data in ("built", "data", "reviews.csv")})
        )
        audit()
        archive(scratch)


def save_models_and_data():
    save_toy_data(Path("data/two"))
    save_toy_data(Path("data/three"), classes=3)
    save_model("bert", "tiny-bert")
    save_model("gpt2", "tiny-gpt2", hidden_size=8, max_position_embeddings=2048)
    Path("tiny-gpt2/chat_template.jinja").write_text(CHAT_TEMPLATE)
    save_model("bert", "wide-bert", hidden_size=264, num_hidden_layers=1, initializer_range=0.05)
    # Weights that repeat take no room in the archive.
    path = "wide-bert/model.safetensors"
    repeating = {name: np.resize(x.flat[-997:], x.shape) for name, x in load_file(path).items()}
    save_file(repeating, path, {"format": "pt"})


def run_small_study():
    """A whole run folder with an added file, its published copy, and its exported classifier."""
    gecobench_command("run small.toml")
    rows = map(json.loads, Path("data/two/test.jsonl").read_text().splitlines())
    mine = (row | {"attribution": [1 + 2 * flag for flag in row["ground_truth"]]} for row in rows)
    Path("mine.jsonl").write_text("".join(json.dumps(row) + "\n" for row in mine))
    card = gecobench_command("score mine.jsonl --data data/two --json")
    Path("scorecard.json").write_text(card)
    gecobench_command("score mine.jsonl --data data/two --add-to runs/small")
    gecobench.publish("runs/small", "published")
    (exported,) = gecobench.export("runs/small", "exported")
    exported.rename("tiny-classifier")


def run_without_report(study, name, **settings):
    gecobench.run(f"{study}.toml", out=f"runs/{name}", **settings)
    derived.remove(Path("runs", name))


def run_what_the_store_leaves_open():
    """Stop a training after two epochs. In a copy of the store, finish it and add a method."""
    save = fitting._save_checkpoint

    def save_and_stop(entry, state):
        save(entry, state)
        if len(state.history) == 2:
            raise KeyboardInterrupt

    stopping = patch.multiple(fitting, _CHECKPOINT_EVERY_SECONDS=0, _save_checkpoint=save_and_stop)
    with stopping, suppress(KeyboardInterrupt):
        gecobench.run("interrupted.toml")
    copy = shutil.copytree("cache", "copy")
    run_without_report("interrupted", "resumed", cache=copy)
    run_without_report("regimes", "extended", cache=copy, **commands.EXTENDED)
    shutil.rmtree(copy)


def audit():
    with serving() as (url, _):
        Path("address.txt").write_text(url)
        for name, line in commands.AUDITS.items():
            gecobench_command(f"{line.format(url=url)} --concurrency 1 --out audits/{name}")
    # One folder of each audit is kept whole, and pictures are large.
    shutil.rmtree("audits/local/figures")
    Path("audits/local/report.html").unlink()


def archive(scratch):
    inputs = {path.name for path in (HERE / "inputs").iterdir()}
    paths = [path for path in Path().rglob("*") if path.is_file() and str(path) not in inputs]
    places = (scratch, str(HERE), str(Path(gecobench.__file__).parent), "site-packages")
    with tarfile.open(HERE / "stored_6a719cf.tar.xz", "w:xz") as tar:
        for path in sorted(paths):
            assert not any(place.encode() in path.read_bytes() for place in places), path
            member = tarfile.TarInfo(path.as_posix())
            member.size = path.stat().st_size
            with path.open("rb") as file:
                tar.addfile(member, file)


if __name__ == "__main__":
    main()
