"""The examples in the README and the docs run as they are written, on real models.

They train on fewer rows.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import gecobench
from gecobench.study import control, grid

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def execute(page):
    names = {"__name__": "__main__"}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    return names


def test_the_readmes_method_is_a_copy_of_a_frozen_rival_and_scores_the_same(monkeypatch, capsys):
    """On the real BERT-base, with a few rows of one task."""
    monkeypatch.setattr(gecobench, "run", partial(gecobench.run, datasets="planted_order", limit=8))
    monkeypatch.setattr(control, "_DRAWS", 1)
    monkeypatch.setattr(control, "_GROUPS", 4)
    results = execute(PAGES[0])["results"]
    printed = capsys.readouterr()
    assert "0 classifiers to fit, 24 attributions to compute" in printed.err
    assert re.search(r"gradient_norm ranks \d+ of 15 and .* its best rival", printed.out)
    scores = results.ranking().set_index("method")[["score", "ma_mean"]].T
    assert scores["gradient_norm"].tolist() == pytest.approx(
        scores["gradient-l2"].tolist(), abs=5e-3
    )


def scores_of(names, method):
    return names["results"].scores.query("method == @method")["ma"].tolist()


def read(name):
    return Path(name).read_text()


OUTCOMES = {
    "tutorial.md": lambda names, out: "leave_one_out ranks" in out and Path("ranking.pdf").exists(),
    "how-to/audit.md": lambda names, out: out == "failed\n",
    "how-to/fine-tuning.md": lambda names, out: (
        {*names["results"].contrasts("lora")["regime"]} == {"c@epochs=1", "c@epochs=4"}
        and names["results"].trajectory["step"].nunique() == 3
    ),
    "how-to/labelled-csv.md": lambda names, out: (
        "ranks first of 2 methods" in out and "follows the shortcut on" in out
    ),
    "how-to/paper-figure.md": lambda names, out: (
        " & IG & " in read("ranking.tex")
        and r"GECO (binary\_gender\_all)" in read("caption.tex")
        and Path("runs/geco/figures/rma-by-regime.svg").stat().st_size
        and "Kernel SHAP" in (figure := read("runs/geco/figures/mass-accuracy.svg"))
        and "Occlusion" not in figure
    ),
    "how-to/prompts.md": lambda names, out: (
        names["explanation"].scores["alti-logit"].idxmax() == "keys"
    ),
    "reference/building.md": lambda names, out: (
        out == "They thank their sibling and leave.\n" and len(names["result"].groups) == 2
    ),
    "reference/data.md": lambda names, out: (
        out == "()\n" and len(read("reviews/train.jsonl").splitlines()) == 8
    ),
    "reference/models.md": lambda names, out: len(scores_of(names, "saliency")) == 4,
    "reference/your-method.md": lambda names, out: (
        scores_of(names, "chefer") == pytest.approx(scores_of(names, "generic-attention"), abs=1e-4)
        and names["explanation"].scores["occlusion"].idxmax() == "She"
    ),
}


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


@pytest.mark.parametrize("page", [p for p in PAGES[1:] if blocks(p, "python")], ids=name_of)
def test_a_pages_examples_do_what_it_says(page, tmp_path, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GECOBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "docs"))
    load = grid.load_datasets

    def briefly(*args, **kwargs):
        return [replace(own, train=own.train[:160]) for own in load(*args, **kwargs)]

    # One loads the same data again, and the other needs all its rows to learn the shortcut.
    if page.name not in ("your-method.md", "labelled-csv.md"):
        monkeypatch.setattr(grid, "load_datasets", briefly)
    for block in blocks(page, "toml"):
        if named := re.match(r"# (\S+\.toml)\n", block):
            Path(named[1]).write_text(block)
    names = execute(page)
    assert OUTCOMES[name_of(page)](names, capsys.readouterr().out)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
