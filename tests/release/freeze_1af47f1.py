"""Make stored_1af47f1.tar.xz. Run it with release 1af47f1 checked out, and no other:

    git worktree add ../release 1af47f1
    cp -R tests/release ../release/tests/
    cd ../release && python -m tests.release.freeze_1af47f1

It stores what that release could store and the first could not, under `second/`. The models and
the data are those of the first archive. A failing test is never a reason to make it again.
"""

import json
import os
import shutil
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import gecobench
from gecobench.data.sources import load_datasets
from tests.release import commands
from tests.release.commands import gecobench_command

HERE = Path(__file__).resolve().parent


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["GECOBENCH_CACHE"] = "second/cache"
        shutil.copytree(HERE / "inputs", ".", dirs_exist_ok=True)
        with tarfile.open(HERE / "stored_6a719cf.tar.xz") as first:
            first.extractall(filter="data")
        for study in commands.SECOND_STUDIES:
            gecobench.run(f"{study}.toml", out=f"second/runs/{study}")
        add_attributions("tuning", "data/two", "two", regime="lora")
        add_attributions("two-models", "data/two", "two", model="tiny-gpt2", regime="zs")
        add_attributions("suite", "suite", "planted_word_a")
        gecobench.export("second/runs/tuning", "second/exported", regimes=["lora"])
        gecobench.publish("second/runs/tuning", "second/runs/published")
        for model in ("tiny-bert", "tiny-gpt2"):
            gecobench.run("two-models.toml", model=model, out=f"parts/{model}")
        gecobench.combine("parts/tiny-bert", "parts/tiny-gpt2", out="second/runs/combined")
        for name, line in commands.SECOND_BUILDS.items():
            gecobench_command(f"{line} --out second/{name}")
        checks = {name: gecobench.check(f"second/{name}") for name in commands.SECOND_BUILDS}
        Path("second/checks.json").write_text(json.dumps(checks))
        gecobench_command(f"{commands.GATED_AUDIT} --out second/gated", status=3)
        archive(scratch)


def add_attributions(run, data, name, **classifier):
    (dataset,) = load_datasets(data, [name])
    rows = (
        {"sentence_idx": row.sentence_idx, "target": row.target}
        | {"attribution": [1 + 2 * flag for flag in row.mask]}
        for row in dataset.test
    )
    Path("mine.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    gecobench.score(
        "mine.jsonl", data=data, dataset=name, add_to=f"second/runs/{run}", **classifier
    )


def archive(scratch):
    """Leave out the reports of runs, which are large. A model's path starts from `{home}`."""
    drawn = ("figures", "tables", "report.html")
    paths = [path for path in Path("second").rglob("*") if path.is_file()]
    paths = [path for path in paths if "runs" not in path.parts or path.parts[3] not in drawn]
    places = (scratch, str(HERE), str(Path(gecobench.__file__).parent), "site-packages")
    with tarfile.open(HERE / "stored_1af47f1.tar.xz", "w:xz") as tar:
        for path in sorted(paths):
            if path.name == "run.json":
                path.write_text(path.read_text().replace(scratch, "{home}"))
            assert not any(place.encode() in path.read_bytes() for place in places), path
            member = tarfile.TarInfo(path.as_posix())
            member.size = path.stat().st_size
            with path.open("rb") as file:
                tar.addfile(member, file)


if __name__ == "__main__":
    main()
