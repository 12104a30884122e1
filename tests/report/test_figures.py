import re
from dataclasses import replace
from io import BytesIO
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from gecobench.data.dataset import Dataset, Row
from gecobench.errors import InputError
from gecobench.methods.registry import BUILT_IN
from gecobench.report import figures
from gecobench.report.figures import bias, charts, figure
from gecobench.report.figures.style import WIDTHS, house_style, method_looks, told_apart
from tests.report.awkward import METHOD, WORD
from tests.results.synthetic import (
    METHODS,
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
SMALL = make_results(regimes=["c"], methods=["saliency", METHOD, "pattern"])
STUDIES = {
    "2 methods": lambda: make_results(regimes=["c"], methods=["lime", METHOD]),
    "20 methods": lambda: make_results(
        [replace(make_dataset(LONG * 3, classes=3, word=WORD), classes=("a", LONG, "$c$"))],
        ["zs", "cefaf", "as-is"],
        [*MANY, "lime@25"],
        faithfulness=True,
    ),
}


def texts(drawn):
    """What a figure says outside its panels, with each note on one line."""
    legend = [text.get_text() for each in drawn.legends for text in each.texts]
    return [text.get_text().replace("\n", " ") for text in drawn.texts] + legend


def row_labels(drawn):
    return [label.get_text() for label in drawn.axes[0].get_yticklabels()]


def drawn_text(drawn, monkeypatch):
    """Each text that is really drawn, and its box in pixels."""
    found = []

    def note(text, renderer):
        if text.get_visible() and text.get_text().strip():
            assert text.get_fontsize() >= 7
            found.append((text.get_text(), text.get_window_extent(renderer)))

    monkeypatch.setattr(Text, "draw", note)
    drawn.set_dpi(200)
    drawn.draw(RendererAgg(1, 1, drawn.dpi))
    return found


@pytest.mark.parametrize(("study", "width"), [("2 methods", "page"), ("20 methods", "column")])
def test_no_text_overlaps_or_is_cut_off(study, width, monkeypatch):
    assert METHOD in legible_text(STUDIES[study](), monkeypatch, complete=True, width=width)


def test_the_papers_six_regimes_stand_side_by_side_on_a_page(monkeypatch):
    regimes = ["zs", "c", "ce", "cef", "cefaf", "ola"]
    drawn = figure(make_results(None, regimes, ["integrated-gradients"]), "mass-accuracy", "page")
    assert "BERT-CEfAf" in legible(drawn, monkeypatch, "page")
    assert len({axes.bbox.y0 for axes in drawn.axes}) == 1


def test_a_run_draws_its_models_snapshots_and_sweeps(tmp_path, monkeypatch):
    points = {"c": {"train": ["head"]}, "ce": {"train": ["head", LONG]}}
    swept = as_sweep(make_results(regimes=points, methods=["lime"], seeds=2), points)
    first = as_model(with_snapshots(swept, (0, 10, 20_000), stopped=[1]), "org/all-MiniLM-L6-v2")
    results = combined(tmp_path, first, as_model(make_results(None, ["c"], ["lime"], 2), LONG))
    seen = legible_text(results, monkeypatch, complete=False)
    assert {"toy, all-MiniLM-L6-v2", "Training step (log scale)", "cef by train"} <= seen
    title = r"C, minus all-MiniLM-L6-v2\s\([\d.]+%\s/\s[\d.]+%"
    assert any(re.match(title, text) for text in seen)
    assert not [text for text in seen if "BERT" in text]


def legible_text(results, monkeypatch, **options):
    """All the figures' text, none of which may overlap or be cut off."""
    seen = set()
    with house_style():
        for chart in charts(results, **options):
            assert chart.figure.get_figheight() <= 8.5
            assert re.search(r"on .+, \d+ test sentences, \d seed", " ".join(texts(chart.figure)))
            seen |= legible(chart.figure, monkeypatch, options.get("width"))
    return seen


def legible(drawn, monkeypatch, width):
    assert drawn.get_figwidth() in ([WIDTHS[width]] if width else WIDTHS.values())
    names, boxes = zip(*drawn_text(drawn, monkeypatch), strict=True)
    low, high = np.array([box.get_points() for box in boxes]).transpose(1, 0, 2)
    outside = ((low < 0) | (high > drawn.bbox.max)).any(axis=1)
    assert not [names[i] for i in np.flatnonzero(outside)]
    overlap = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low) > 2).all(axis=2)
    assert not [(names[i], names[j]) for i, j in np.argwhere(np.triu(overlap, 1))]
    return set(names)


def test_the_boxes_show_the_counted_rows_and_the_floor():
    results = make_results(regimes=["c"], methods=["saliency", "pattern"])
    rows = select(results.scores, method="saliency").query("prediction == target").dropna()
    drawn = figure(results, "mass-accuracy")
    (axes,) = drawn.axes
    box = axes.collections[1].get_paths()[0].get_extents()
    means, floor, ceiling = (line.get_xdata()[0] for line in axes.lines)
    assert box.intervalx == pytest.approx(np.quantile(rows["ma"], [0.25, 0.75]))
    assert means == pytest.approx(rows["ma"].mean())
    assert floor == pytest.approx(np.median([1 / len(scores) for scores in rows["attribution"]]))
    assert ceiling == pytest.approx(select(results.summary, method="pattern")["ma_median"].item())
    assert "* Saliency: Takes the gradient's size." in drawn.texts[-1].get_text().splitlines()


@pytest.mark.parametrize(("groups", "points"), [(2, 0), (3, 1)])
def test_a_gap_between_variants_needs_two_scored_groups(groups, points):
    results = make_results([make_dataset(groups=groups)], ["c"], ["lime"])
    results = replace(results, scores=results.scores.assign(prediction=results.scores["target"]))
    grid = bias.attributions(results)
    axes = Figure().subplots()
    grid.paint(axes, grid.panels[0].data)
    assert sum(line.get_marker() != "None" for line in axes.lines) == points
    assert (
        "A difference that rests on one group is not drawn." in list(grid.footer(grid.panels))
    ) == (not points)


def looks_of(*methods):
    run = SMALL.description
    records = {name: run.methods[METHOD].changed(built_in=name in BUILT_IN) for name in methods}
    return method_looks(run.changed(methods=records))


def test_a_method_keeps_its_look_and_no_two_share_one():
    looks = looks_of(*BUILT_IN, *MANY)
    assert len({(look.colour, look.marker) for look in looks.values()}) == len(looks)
    assert looks_of("lime")["lime"] == looks["lime"]
    assert looks_of(METHOD)[METHOD] == looks_of("lime", METHOD)[METHOD]


def test_all_built_in_methods_and_seven_more_differ_in_both_colour_and_marker():
    looks = looks_of(*BUILT_IN, *"abcdefg")
    assert {name for name, look in looks.items() if look.bold} == set("abcdefg")
    for one, other in combinations(looks.values(), 2):
        assert one.marker != other.marker
        assert np.linalg.norm(np.subtract(to_rgb(one.colour), to_rgb(other.colour))) > 0.15


def test_long_names_that_differ_only_in_the_middle_are_told_apart():
    with house_style():
        assert len(set(told_apart([f"{LONG}_{i}_{LONG}" for i in range(12)], 1))) == 12


def test_the_ranking_has_the_tables_numbers_and_the_unranked_apart():
    table, drawn = SMALL.ranking(), figure(SMALL, "ranking", "page")
    first, second = (name.replace("saliency", "Saliency*") for name in table["method"][:2])
    assert row_labels(drawn) == [f"1. {first}", f"2. {second}", "", "Pattern Variant"]
    bold = [t.get_text() for t in drawn.axes[0].get_yticklabels() if t.get_weight() == "bold"]
    assert [label[3:] for label in bold] == [METHOD]
    columns = ["score", "score_low", "score_high"], ["ma_mean", "ma_low", "ma_high"]
    for axes, (mean, *ends) in zip(drawn.axes, columns, strict=True):
        points = axes.lines[:3]
        assert [point.get_xydata().tolist() for point in points] == [
            [[x, y]] for x, y in zip(table[mean], (0, 1, 3), strict=True)
        ]
        assert [point.get_mfc() == "white" for point in points] == [False, False, True]
        intervals = np.array(axes.collections[0].get_segments())[..., 0]
        assert intervals == pytest.approx(table[ends].to_numpy())
    assert "Not ranked, as it takes no model: Pattern Variant." in texts(drawn)[-1]


def test_a_ranking_without_an_admitted_classifier_has_no_points():
    drawn = figure(replace(SMALL, predictions=SMALL.predictions.assign(prediction=0)), "ranking")
    assert [text.get_text() for text in drawn.axes[0].texts][:3] == ["no score"] * 3
    assert "Left out: 1 classifier not admitted." in texts(drawn)[-1]


def test_a_selection_gives_the_order_and_the_labels():
    labels = {"saliency": "Grad", "toy": "Mine", "c": "Head"}
    view = SMALL.select(methods=["pattern", "saliency"], labels=labels)
    drawn = figure(view, "mass-accuracy", "column")
    assert row_labels(drawn) == ["Pattern Variant", "Grad*"]
    assert {"Mine", "Head"} <= set(texts(drawn))
    ranking = figure(view, "ranking", "column")
    assert len(ranking.axes) == 1
    assert "Ranks are among 2 methods, not all of them shown." in texts(ranking)[-1]


def test_a_skipped_method_is_named_as_such_and_never_drawn():
    results = make_results(regimes=["c", "ce"], methods=["lime", "saliency", "mine"])
    scores = results.scores.query("method != 'mine' and not (method == 'lime' and regime == 'ce')")
    skips = [("ce", "lime"), ("c", "mine"), ("ce", "mine")]
    place = {"dataset": "toy", "model": "tiny", "reason": "It cannot."}
    skipped = [place | {"regime": regime, "method": method} for regime, method in skips]
    results = replace(results, scores=scores, run=results.run | {"skipped": skipped})
    boxes, sentence = figure(results, "mass-accuracy"), figure(results, "sentence")
    for drawn in boxes, sentence:
        written = [[(t.get_position()[1], t.get_text()) for t in a.texts] for a in drawn.axes]
        assert written == [[], [(0, "skipped")]]
    shaded = [p.get_extents().y0 for each in sentence.axes[1].collections for p in each.get_paths()]
    assert set(shaded) == {0.5}
    assert "Skipped, and not shown: mine." in boxes.texts[-1].get_text()


def test_a_figure_that_continues_has_each_pages_own_legend_and_notes(monkeypatch):
    first = replace(make_dataset("first"), classes=("cat", "dog"))
    results = make_results([first, make_dataset("second", groups=14)], ["c"], ["lime"])
    results.predictions.loc[results.predictions["dataset"] == "second", "prediction"] = 0
    monkeypatch.setattr("gecobench.report.figures.grid.PAGE_HEIGHT", 1)
    with house_style():
        drawn = (
            figures._FURTHER["variants-attribution"].grid(results).charts("variants-attribution")
        )
        pages = {chart.name: " ".join(texts(chart.figure)) for chart in drawn}
    assert list(pages) == ["variants-attribution", "variants-attribution-2"]
    own = ["cat - dog", "24 test"], ["female - male", "28 test", "†"]
    for page, words in zip(pages.values(), own, strict=True):
        assert [word for word in own[0] + own[1] if word in page] == words

    monkeypatch.setattr(figures, "PAGE_HEIGHT", 1)
    with pytest.warns(UserWarning, match="more than a page holds"):
        assert len(figure(results, "variants-attribution").axes) == 2


def test_a_confusion_matrix_of_50_classes_names_each_in_a_column(monkeypatch):
    rows = tuple(Row((f"w{t}", "is"), (True, False), t, i) for i in range(2) for t in range(50))
    classes = tuple(f"class {t}" for t in range(50))
    results = make_results([Dataset("many", classes, rows, rows)], ["c"], ["lime"])
    drawn = figure(results, "confusion", "column")
    assert set(classes) <= legible(drawn, monkeypatch, "column")
    cells = {tuple(path.vertices[0] + 0.5) for path in drawn.axes[0].collections[0].get_paths()}
    assert cells == set(results.predictions[["prediction", "target"]].itertuples(index=False))


@pytest.mark.parametrize(
    ("name", "width", "message"),
    [
        ("rankings", None, r"Did you mean 'ranking'\? Choices: ranking, mass-accuracy, roc-auc"),
        ("trajectory", None, "no figure 'trajectory': it needs a regime that was trained with"),
        ("rma-by-method", None, "it needs a zero-shot regime"),
        ("ranking", "wide", "unknown width 'wide'.* column, page"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_the_cause(name, width, message):
    with pytest.raises(InputError, match=message):
        figure(SMALL, name, width)


def test_a_figure_is_saved_and_shown_alike_whatever_the_users_settings(tmp_path):
    theirs = {"font.size": 30, "axes.grid": True, "text.usetex": True, "savefig.bbox": "tight"}
    usual, size = figure(SMALL, "ranking", "column")._repr_png_()
    with matplotlib.rc_context(theirs):
        before = dict(matplotlib.rcParams.copy().find_all("^(?!backend$)"))
        drawn = figure(SMALL, "ranking", "column")
        assert drawn._repr_png_() == (usual, size)
        drawn.savefig(tmp_path / "own.pdf")
        assert dict(matplotlib.rcParams.copy().find_all("^(?!backend$)")) == before
    assert drawn.canvas.manager is None
    assert Image.open(BytesIO(usual)).width == 909
    pdf = (tmp_path / "own.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"/MediaBox [ 0 0 218.16 " in pdf


def test_every_figure_comes_in_three_formats(awkward_run):
    figures = awkward_run[0] / "figures"
    names = """ranking rank-score-by-regime
    mass-accuracy contrasts rma-by-regime rma-by-method sentence cost-passes
    cost-seconds budget comprehensiveness sufficiency accuracy training confusion
    variants-prediction variants-attribution variants-words sensitivity outside-words association"""
    expected = {f"{name}.{suffix}" for name in names.split() for suffix in ("pdf", "svg", "png")}
    assert {path.name for path in figures.iterdir()} == expected
    with Image.open(figures / "mass-accuracy.png") as image:
        assert image.width / image.info["dpi"][0] == pytest.approx(6.3, abs=0.01)
    assert b"/Type3" not in (figures / "mass-accuracy.pdf").read_bytes()
