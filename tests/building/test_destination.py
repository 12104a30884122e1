"""A build replaces an earlier build of the same datasets, and nothing else."""

import shutil

import pytest

import gecobench
from gecobench.errors import InputError
from tests.data.samples import save


@pytest.fixture
def build(tmp_path):
    def build(*names, verb="liked", pairs=5):
        rows = [f"I {verb} {n}.,x,{n}\nI never {verb} {n}.,y,{n}\n" for n in range(pairs)]
        paths = [save(tmp_path / f"{n}.csv", "text,label,pair_id\n" + "".join(rows)) for n in names]
        return gecobench.build(paths, out=tmp_path / "out", task="pairs")

    return build


def test_an_earlier_build_is_replaced_and_may_grow(build, tmp_path):
    build("a é")
    save(tmp_path / "out/a é/notes.txt", "mine")
    build("a é", "b", verb="hated")
    assert "hated" in (tmp_path / "out/a é/train.jsonl").read_text()
    assert (tmp_path / "out/a é/notes.txt").read_text() == "mine"


def test_no_dataset_is_left_without_its_card(build, tmp_path):
    build("a", "b")
    with pytest.raises(InputError, match="a: is from an earlier build"):
        build("b")
    shutil.rmtree(tmp_path / "out/a")
    assert build("b").datasets[0].name == "b"


@pytest.mark.parametrize("name", ["b/train.jsonl", "b/train.csv"])
def test_a_users_dataset_beside_a_build_is_left_alone(build, tmp_path, name):
    build("a")
    mine = save(tmp_path / "out" / name, "mine")
    with pytest.raises(InputError, match=f"{name}: "):
        build("a", "b")
    assert [path.read_text() for path in mine.parent.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["dataset_card.md", "review.html", "skipped.jsonl"])
@pytest.mark.parametrize("pairs", [1, 5])
def test_a_users_file_is_not_taken_for_a_builds(build, tmp_path, name, pairs):
    mine = save(tmp_path / "out" / name, "mine")
    with pytest.raises(InputError, match=f"{name}: is in the way"):
        build("a", pairs=pairs)
    assert mine.read_text() == "mine"


def test_a_build_does_not_replace_its_own_input(tmp_path):
    text = save(tmp_path / "a.txt", "".join(f"Dog {n} ran far away.\n" for n in range(5)))
    options = {"out": tmp_path / "out", "task": "planted-order"}
    with pytest.raises(InputError, match="too few"):
        gecobench.build(text, max_tokens=2, **options)
    with pytest.raises(InputError, match="is an input"):
        gecobench.build(tmp_path / "out/skipped.jsonl", **options)
    assert len(gecobench.build(text, **options).groups) == 5
