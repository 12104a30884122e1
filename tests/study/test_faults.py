import errno
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import pytest

from gecobench import InputError
from gecobench.store import Entry, Store
from gecobench.study import fitting, worker
from tests.study.comparing import assert_same_scores
from tests.tiny import save_toy_data

KILLED_RUN = """
import os, signal, sys
from gecobench.cli import main
from gecobench.store import Entry
from gecobench.study import fitting, processes, worker

processes.clean_host = lambda threads: processes.Here()
fitting._CHECKPOINT_EVERY_SECONDS = worker._STORE_EVERY_SECONDS = 0
add, fatal = Entry.add, sys.argv.pop(1)

def add_or_die(self, name, write):
    def write_and_die(path):
        write(path)
        os.kill(os.getpid(), signal.SIGKILL)

    return add(self, name, write_and_die if name == fatal and self.all(name) else write)

Entry.add = add_or_die
main()
"""


def test_a_run_killed_while_writing_resumes_to_the_same_scores(
    run, toy, tiny_model, tmp_path, monkeypatch
):
    arguments = [
        "--data",
        toy,
        "--model",
        tiny_model(),
        "--regime",
        "cef",
        "--out",
        tmp_path / "out",
    ]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_RUN, fitting.CHECKPOINT, "run", *arguments]
    )
    assert killed.returncode == -signal.SIGKILL

    epochs, train = [], fitting.train

    def spy(*args, resume, **kwargs):
        epochs.append(len(resume.history) if resume else 0)
        return train(*args, resume=resume, **kwargs)

    monkeypatch.setattr(fitting, "train", spy)
    assert_same_scores(run().scores, run(cache=tmp_path / "left alone").scores)
    assert epochs == [1, 0]


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), MemoryError()])
def test_an_interrupted_method_keeps_its_finished_rows(run, work, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(worker, "_NOMINAL_SECONDS_A_CALL", 0.01)
    explain = worker.explain

    def interrupted(method, *args):
        if work.count("lime") >= 4:
            raise fault
        return explain(method, *args)

    monkeypatch.setattr(worker, "explain", interrupted)
    with pytest.raises(type(fault)):
        run()
    monkeypatch.setattr(worker, "explain", explain)
    resumed = run().scores
    assert (work.count("fit"), work.count("saliency"), work.count("lime")) == (1, 8, 8)
    assert_same_scores(resumed, run(cache=tmp_path / "left alone").scores)


@pytest.mark.parametrize("writes_that_fit", range(5))
def test_a_full_disk_leaves_nothing_half_written(run, tmp_path, monkeypatch, writes_that_fit):
    add, room = Entry.add, iter(range(writes_that_fit))

    def write_half(path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    def add_while_there_is_room(self, name, write):
        return add(self, name, write_half if next(room, None) is None else write)

    monkeypatch.setattr(Entry, "add", add_while_there_is_room)
    with pytest.raises(OSError, match="No space"):
        run()
    monkeypatch.setattr(Entry, "add", add)
    assert not list(Store.open().folder.rglob("*.partial"))
    assert_same_scores(run().scores, run(cache=tmp_path / "left alone").scores)


@pytest.mark.parametrize(
    "files",
    ["*/*.fit.json", "*/*.safetensors", "predictions/*/*.parquet", "attributions/*/*.parquet"],
)
def test_a_damaged_file_is_computed_again(run, tmp_path, files):
    run(limit=2)
    damaged = list(Store.open().folder.rglob(files))
    assert damaged
    for path in damaged:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    assert_same_scores(run().scores, run(cache=tmp_path / "left alone").scores, atol=1e-5)


def test_other_weights_do_not_inherit_attributions(run, work, monkeypatch):
    run()
    next(Store.open().folder.rglob("*.weights.safetensors")).unlink()
    train = fitting.train
    monkeypatch.setattr(fitting, "train", lambda m, r, rows, seed, **k: train(m, r, rows, 7, **k))
    work.clear()
    run(methods=["saliency", "occlusion"])
    assert (work.count("fit"), work.count("saliency"), work.count("occlusion")) == (1, 8, 8)


def test_two_runs_share_a_store(run, work, tmp_path):
    """The first is kept waiting in its training until the second waits for it."""
    fitting_began, second_began = threading.Event(), threading.Event()
    fit, locked = worker.fit_and_store, Entry.locked

    def slow_fit(*args):
        fitting_began.set()
        assert second_began.wait(120)
        return fit(*args)

    def announced(entry):
        if fitting_began.is_set():
            second_began.set()
        return locked(entry)

    with (
        patch.object(worker, "fit_and_store", slow_fit),
        patch.object(Entry, "locked", announced),
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(run, methods="random")
        assert fitting_began.wait(120)
        second = run(methods="random")
        assert_same_scores(first.result().scores, second.scores)
    assert work.count("fit") == 1


def test_a_finished_study_is_read_without_torch(run, toy, tiny_model):
    run()
    study = {"data": str(toy), "model": str(tiny_model()), "regimes": "cef", "methods": "lime"}
    code = f"import gecobench, sys; gecobench.run(**{study}); sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr[-18:]) == (0, "all in the store.\n")


def test_a_faulty_method_is_reported_before_any_training(run, work):
    def broken(model, batch):
        return batch.input_ids[:, 1:]

    with pytest.raises(InputError, match=r"method broken failed on toy, cef, sentence_idx \d, '"):
        run(methods=broken)
    assert work == []


def test_a_method_that_edits_weights_unseen_is_refused(run):
    def sneaky(model, batch):
        model.network.classifier.weight.data[0] += 1
        return batch.input_ids

    with pytest.raises(InputError, match="sneaky changed the model"):
        run(methods=sneaky)


def test_a_sentence_beyond_the_models_length_is_named_before_any_training(run, work, tmp_path):
    def lengthen(rows):
        longer = [
            replace(r, words=r.words + ("rain",) * 130, mask=r.mask + (False,) * 130) for r in rows
        ]
        return [
            new if old.sentence_idx == 103 else old for old, new in zip(rows, longer, strict=True)
        ]

    with pytest.raises(
        InputError, match=r"takes 128 tokens.*train sentence_idx 103, target 0 has 1\d\d"
    ):
        run(data=save_toy_data(tmp_path / "long", change=lengthen))
    assert work == []
