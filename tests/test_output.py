import errno
from pathlib import Path

import pytest

from gecobench.errors import InputError
from gecobench.output import Output, report_files

TRIAL = Output("a trial", "mark.json", ".unfinished-trial")


def write(folder, text, stale=(), ours=("mark.json", "tables/one.csv", "stale")):
    with TRIAL.writing(folder, ours) as files:
        files.add("mark.json", text)
        files.add("tables/one.csv", text.encode())
        files.remove(stale)


def visible(folder):
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_only_our_files_are_replaced_or_removed(tmp_path):
    write(tmp_path, "old")
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "stale").touch()
    write(tmp_path, "new", stale=["stale", "mine", "tables/one.csv"])
    assert visible(tmp_path) == {"mark.json": "new", "tables/one.csv": "new", "mine": "mine"}
    assert TRIAL.check(tmp_path)
    assert not TRIAL.was_interrupted(tmp_path)


def test_a_full_disk_leaves_the_old_output_whole(tmp_path, monkeypatch):
    def fill(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    write(tmp_path, "old")
    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(OSError, match="No space"):
        write(tmp_path, "new", stale=["tables/one.csv"])
    assert visible(tmp_path) == {"mark.json": "old", "tables/one.csv": "old"}
    assert not list(tmp_path.rglob("*.partial"))


def test_a_killed_write_has_no_mark_and_is_ours_alone(tmp_path, monkeypatch):
    def kill_at_the_mark(path, target, replace=Path.replace):
        if target.name == "mark.json":
            raise KeyboardInterrupt
        replace(path, target)

    write(tmp_path, "old")
    monkeypatch.setattr(Path, "replace", kill_at_the_mark)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new")
    assert visible(tmp_path) == {"tables/one.csv": "new"}
    assert not TRIAL.check(tmp_path)
    with pytest.raises(InputError, match="holds other files"):
        Output("a run", "run.json").check(tmp_path)
    monkeypatch.undo()
    write(tmp_path, "again", ours=())
    assert visible(tmp_path) == {"mark.json": "again", "tables/one.csv": "again"}


def test_a_write_that_meets_someone_elses_file_changes_nothing(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/one.csv").write_text("mine")
    for _ in range(2):
        with pytest.raises(InputError, match=r"one\.csv: is in the way"):
            write(tmp_path, "new", ours=())
    assert visible(tmp_path) == {"tables/one.csv": "mine"}


def test_someone_elses_files_are_guarded(tmp_path):
    (tmp_path / "mine").touch()
    assert not TRIAL.check(tmp_path / "new" / "folder")
    assert not TRIAL.check(tmp_path, ["other"])
    with pytest.raises(InputError, match="mine: is in the way"):
        TRIAL.check(tmp_path, ["mine"])
    with pytest.raises(InputError, match="mine is not a folder"):
        TRIAL.check(tmp_path / "mine" / "folder")


def test_a_record_cannot_name_files_outside_the_report(tmp_path):
    write(tmp_path / "out", "")
    (tmp_path / "mine").touch()
    recorded = ["../mine", "mark.json", "tables/one.csv", "tables/gone.csv"]
    assert report_files(tmp_path / "out", recorded) == ["tables/one.csv"]
