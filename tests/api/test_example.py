"""The example notebook runs in a real kernel, on the real BERT-tiny."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

EXAMPLE = Path(__file__).parents[2] / "examples" / "notebook.ipynb"
IN_THE_KERNEL = """from gecobench.study import processes
processes.clean_host = lambda threads: processes.Here()"""


def test_the_example_runs_as_a_notebook(tmp_path, tmp_path_factory, monkeypatch):
    # The docs' examples train the same classifier.
    monkeypatch.setenv("GECOBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "docs"))
    for folder in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(folder, str(tmp_path))
    notebook = nbformat.read(EXAMPLE, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(IN_THE_KERNEL))

    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {c.id: c.outputs[-1].data["text/html"] for c in notebook.cells if c.get("outputs")}
    assert re.search(r"gradient_norm ranks \d of 3.*<table", shown["run"], re.DOTALL)
    assert "predicts female" in shown["explain"]
    assert re.findall("<bdi>(.*?)<", shown["explain"]) == ["She", "oils", "a", "hinge", "."] * 3
    for row in ("worst-row", "train-row"):
        assert shown[row].count("Mass Accuracy") == 3
