import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from gecobench.errors import InputError
from gecobench.results.external import find_placement, keep
from gecobench.results.folder import check_writable, load_results, write_run
from gecobench.results.texts import with_text
from tests.results.synthetic import contents, make_dataset, make_results, with_snapshots

OLD = make_results(regimes=["c"], methods=["lime"])
NEW = make_results(regimes=["c"], methods=["lime", "random"])


@pytest.fixture
def run(tmp_path):
    write_run(OLD, tmp_path / "run")
    return tmp_path / "run"


def test_a_run_reads_back_and_its_summary_has_the_promised_columns(run):
    pd.testing.assert_frame_equal(load_results(run).scores, OLD.scores)
    pd.testing.assert_frame_equal(load_results(run).summary, OLD.summary)
    assert (
        (run / "summary.csv")
        .read_text()
        .startswith(
            "dataset,model,regime,method,n,accuracy,ma_mean,ma_median,ma_low,ma_high,rma,rma_pattern,"
        )
    )


def test_saving_the_same_results_again_changes_no_byte(run):
    before = contents(run)
    write_run(OLD, run)
    assert contents(run) == before


def test_datasets_may_differ_in_the_type_of_their_ids(tmp_path):
    datasets = [make_dataset("numbers"), make_dataset("names", ids="s{}".format)]
    results = make_results(datasets, ["c"], ["lime"])
    write_run(results, tmp_path)
    pd.testing.assert_frame_equal(load_results(tmp_path).summary, results.summary)


@pytest.mark.parametrize("table", ["scores", "words", "masks", "predictions", "training"])
def test_a_damaged_table_is_named(run, table):
    path = run / f"{table}.parquet"
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(InputError, match=f"{table}.parquet: damaged"):
        load_results(run)


def test_a_table_from_another_run_or_a_missing_one_is_refused(run, tmp_path):
    write_run(NEW, tmp_path / "other")
    shutil.copy(tmp_path / "other" / "scores.parquet", run)
    with pytest.raises(InputError, match="not from this run"):
        load_results(run)
    (run / "scores.parquet").unlink()
    with pytest.raises(InputError, match=r"scores\.parquet: missing"):
        load_results(run)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"format_version": 3}), "needs a newer gecobench"),
        ('{"format_version": 1, "sett', "cannot be read"),
        ('{"format_version": 1, "tables": {}, "methods": []}', "not the description"),
        ("[1]", "not the description of a gecobench run"),
    ],
)
@pytest.mark.parametrize("action", [load_results, check_writable])
def test_an_unknown_description_is_neither_read_nor_overwritten(tmp_path, text, cause, action):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        action(tmp_path)


def test_a_newer_run_is_not_overwritten(run):
    (run / "run.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="needs a newer gecobench"):
        check_writable(run)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda _: "",
        lambda _: "[" * 100_000,
        lambda _: "null",
        lambda text: text.replace('"made-up"', "[" * 300 + "]" * 300),
        lambda text: text.replace('"lime": {', '"lemon": {'),
        lambda text: text.replace('"against": null', '"against": []'),
    ],
    ids=["cut", "empty", "deep", "null", "a deep setting", "another name", "a wrong type"],
)
def test_a_broken_description_is_mended_as_its_message_says(run, damage):
    origin = find_placement(OLD.description, "mine", make_dataset().fingerprint)
    keep(run, origin, OLD.scores[["sentence_idx", "target", "attribution"]])
    before = write_run(OLD, run)
    (run / "run.json").write_text(damage((run / "run.json").read_text()))
    with pytest.raises(InputError, match=r"^.*run\.json: .*; run the study into this folder again"):
        load_results(run)
    check_writable(run)
    write_run(OLD, run)
    assert load_results(run).summary["method"].tolist() == ["lime", "mine"]
    pd.testing.assert_frame_equal(load_results(run).summary, before.summary)


@pytest.mark.parametrize("files_that_fit", [0, 1])
def test_a_full_disk_leaves_the_old_run_whole(run, monkeypatch, files_that_fit):
    before, room, write = contents(run), iter(range(files_that_fit)), Path.write_text

    def write_until_full(path, text, **options):
        if next(room, None) is None:
            write(path, text[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, text, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", write_until_full)
        with pytest.raises(OSError, match="No space"):
            write_run(NEW, run)
    assert contents(run) == before
    assert not list(run.glob(".*.partial"))
    write_run(NEW, run)
    assert len(load_results(run).summary) == 2


def test_an_interrupted_save_says_so_and_can_be_repeated(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_run(NEW, run)
    with pytest.raises(InputError, match="interrupted"):
        load_results(run)
    check_writable(run)
    assert len(write_run(NEW, run).summary) == 2


def test_a_users_file_under_the_name_of_a_table_that_the_run_lacks_stays(run):
    (run / "trajectory.csv").write_text("mine")
    write_run(NEW, run)
    assert (run / "trajectory.csv").read_text() == "mine"


def test_other_files_are_never_overwritten(tmp_path):
    check_writable(tmp_path / "new" / "folder")
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        check_writable(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        check_writable(tmp_path / "summary.csv" / "run")


def test_a_users_file_with_the_name_of_an_optional_one_stays(run):
    (run / "trajectory.csv").write_text("mine")
    write_run(NEW, run)
    with pytest.raises(InputError, match=r"trajectory\.csv: is in the way"):
        write_run(with_snapshots(NEW), run)
    assert (run / "trajectory.csv").read_text() == "mine"


def test_text_is_joined_again_only_from_the_same_data(run):
    (run / "words.parquet").unlink()
    published = load_results(run)
    assert published.words is None
    joined = with_text(published, replace(make_dataset(), name="renamed"))
    pd.testing.assert_frame_equal(joined.words, OLD.words)
    with pytest.raises(InputError, match="toy differs from the one that the run used"):
        with_text(published, make_dataset(word="tomorrow"))
