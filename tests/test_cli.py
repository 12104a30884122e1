import subprocess
import sys

import pytest

import gecobench
from gecobench.cli import main
from tests.tiny import save_toy_data


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gecobench", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_run_prints_results_and_writes_the_folder(command, tiny_model, tmp_path):
    study = ["--data", save_toy_data(tmp_path / "toy"), "--model", tiny_model(), "--limit", 2]
    study += ["--regime", "BERT-CEf", "--method", "Saliency", "--method", "random"]
    status, out, _ = command("run", *study, "--dry-run")
    assert status == 0
    assert "1 classifier to fit, 8 attributions to compute" in out
    assert not (tmp_path / "runs").exists()

    status, out, err = command("run", *study, "--rows", "all")
    summary = gecobench.load_results(tmp_path / "runs" / "quick").summary
    assert (status, summary["n"].tolist()) == (0, [4, 4])
    assert f"{summary['ma_mean'][0]:.3f}" in out
    assert "to compute" in err
    assert command("export", "runs/quick", "--out", "m")[:2] == (0, "m/toy/cef/seed-0\n")


def test_bad_input_is_one_line_and_status_2(command):
    status, out, err = command("run", "--method", "lim")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "Did you mean 'lime'?" in err


def test_list_names_what_can_run(command):
    status, out, _ = command("list")
    assert status == 0
    assert all(name in out for name in ("cefaf", "attnlrp", "paper", "binary_gender_subj"))


def test_the_version_is_printed(command):
    assert command("--version") == (0, f"gecobench {gecobench.__version__}\n", "")


def test_light_commands_do_not_load_torch():
    code = """
import sys
from gecobench.cli import app
for arguments in (["--version"], ["--help"], ["run", "--help"], ["audit", "targets", "--help"]):
    app(arguments, standalone_mode=False)
assert "gecobench.audits.api" not in sys.modules and "gecobench.study.run" not in sys.modules
app(["list"], standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_every_public_name_resolves():
    names = {}
    exec("from gecobench import *", names)
    assert all(callable(names[name]) for name in dir(gecobench))
