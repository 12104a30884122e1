from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from gecobench.report.figures import bias, charts
from gecobench.report.figures.style import house_style, method_looks
from tests.report.awkward import METHOD, WORD
from tests.results.synthetic import (
    METHODS,
    REGIMES,
    as_model,
    as_sweep,
    combined,
    make_dataset,
    make_results,
    select,
    with_snapshots,
)

LONG = "an_unusually_long_name_for_one_of_my_own_attribution_methods"
MANY = [*METHODS, METHOD, "_private", "$x^$", *(f"{LONG}_{i}" for i in range(12))]
STUDIES = {
    "2 methods": lambda: make_results(regimes=["c"], methods=["lime", METHOD]),
    "20 methods": lambda: make_results(
        [replace(make_dataset(LONG * 3, classes=3, word=WORD), classes=("a", LONG, "$c$"))],
        list(REGIMES),
        [*MANY, "lime@25"],
        faithfulness=True,
    ),
}


def drawn_text(figure, monkeypatch):
    """Each text that is really drawn, and its box in pixels."""
    found = []

    def note(text, renderer):
        if text.get_visible() and text.get_text().strip():
            found.append((text.get_text(), text.get_window_extent(renderer)))

    monkeypatch.setattr(Text, "draw", note)
    figure.set_dpi(200)
    figure.draw(RendererAgg(1, 1, figure.dpi))
    return found


@pytest.mark.parametrize("study", STUDIES)
def test_no_text_overlaps_or_is_cut_off(study, monkeypatch):
    assert METHOD in legible_text(STUDIES[study](), monkeypatch, complete=True)


def test_a_run_draws_its_models_snapshots_and_sweeps(tmp_path, monkeypatch):
    points = {"c": {"train": ["head"]}, "ce": {"train": ["head", LONG]}}
    swept = as_sweep(make_results(regimes=points, methods=["lime"], seeds=2), points)
    first = as_model(with_snapshots(swept, (0, 10, 20_000), stopped=[1]), "org/all-MiniLM-L6-v2")
    results = combined(tmp_path, first, as_model(make_results(None, ["c"], ["lime"], 2), LONG))
    seen = legible_text(results, monkeypatch, complete=False)
    labels = {"C, minus all-MiniLM-L6-v2", "Training step (log scale)", "cef by train"}
    assert {"toy, all-MiniLM-L6-v2", *labels} <= seen
    assert not [text for text in seen if "BERT" in text]


def legible_text(results, monkeypatch, *, complete):
    """All the figures' text, none of which may overlap or be cut off."""
    faults, seen = [], set()
    with house_style():
        for chart in charts(results, complete=complete):
            texts, page = drawn_text(chart.figure, monkeypatch), chart.figure.bbox
            seen |= {text for text, _ in texts}
            width, height = chart.figure.get_size_inches() * 25.4
            assert round(width) in (85, 180)
            assert height < 240
            faults += [
                (chart.name, text)
                for text, box in texts
                if not (page.contains(*box.min) and page.contains(*box.max))
            ]
            pairs = combinations([(text, box.padded(-1)) for text, box in texts], 2)
            faults += [(chart.name, a, b) for (a, one), (b, other) in pairs if one.overlaps(other)]
    assert not faults
    return seen


def test_the_boxes_show_the_counted_rows_and_the_floor():
    results = make_results(regimes=["c"], methods=["saliency", "pattern"])
    rows = select(results.scores, method="saliency").query("prediction == target").dropna()
    with house_style():
        (chart,) = charts(results, complete=False)
    (axes,) = chart.figure.axes
    box = axes.collections[1].get_paths()[0].get_extents()
    means, floor, ceiling = (line.get_xdata()[0] for line in axes.lines)
    assert box.intervalx == pytest.approx(np.quantile(rows["ma"], [0.25, 0.75]))
    assert means == pytest.approx(rows["ma"].mean())
    assert floor == pytest.approx(np.median([1 / len(scores) for scores in rows["attribution"]]))
    assert ceiling == pytest.approx(select(results.summary, method="pattern")["ma_median"].item())
    assert "* Saliency: Takes the gradient's size." in [t.get_text() for t in chart.figure.texts]


@pytest.mark.parametrize(("groups", "points"), [(2, 0), (3, 1)])
def test_a_gap_between_variants_needs_two_scored_groups(groups, points):
    results = make_results([make_dataset(groups=groups)], ["c"], ["lime"])
    results = replace(results, scores=results.scores.assign(prediction=results.scores["target"]))
    (grid,) = bias.attributions(results)
    axes = Figure().subplots()
    grid.paint(axes, grid.panels[0].data)
    assert sum(line.get_marker() != "None" for line in axes.lines) == points
    assert ("A difference that rests on one group is not drawn." in grid.notes) == (not points)


def test_a_method_keeps_its_look_and_no_two_share_one():
    looks = method_looks(MANY)
    assert len(set(looks.values())) == len(looks)
    assert method_looks(["lime"])["lime"] == looks["lime"]
    assert method_looks([METHOD])[METHOD] == method_looks(["lime", METHOD])[METHOD]


def test_every_figure_comes_in_three_formats(awkward_run):
    figures = awkward_run[0] / "figures"
    names = """mass-accuracy contrasts rma-by-regime rma-by-method sentence cost-passes
    cost-seconds budget comprehensiveness sufficiency accuracy training confusion
    variants-prediction variants-attribution sensitivity outside-words association"""
    expected = {f"{name}.{suffix}" for name in names.split() for suffix in ("pdf", "svg", "png")}
    assert {path.name for path in figures.iterdir()} == expected
    with Image.open(figures / "mass-accuracy.png") as image:
        assert image.width / image.info["dpi"][0] * 25.4 == pytest.approx(180, abs=0.2)
    assert b"/Type3" not in (figures / "mass-accuracy.pdf").read_bytes()
