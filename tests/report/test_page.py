import base64
import csv
import io
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gecobench.audits.folder import write_folder
from gecobench.audits.report import Gate, Section, audit_picture
from gecobench.pages import asset
from gecobench.report.column import Column
from gecobench.report.figures import named_charts, pictures
from gecobench.report.figures.style import Picture
from gecobench.report.page import render_page
from gecobench.report.page.terms import regime_key
from gecobench.report.table import Table
from gecobench.results.record import Run
from tests.audits.test_folder import REPORT
from tests.report.awkward import METHOD, WORD
from tests.report.browser import CHROMIUM, DRIVER, ESCAPE, PAGE_DOWN, RIGHT, TAB, open_browser
from tests.results.synthetic import make_dataset, make_results, select

CHOSEN = "d&<b>|_, BERT-C"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (CHROMIUM and DRIVER):
        pytest.skip("needs chromium and chromedriver")
    with open_browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def page(browser, awkward_run):
    """The report in its first view. Only the fragment changes, so it is not loaded again."""
    browser.call("/url", url=(awkward_run[0] / "report.html").as_uri() + "#top")
    yield browser
    assert browser.call("/se/log", type="browser") == []


@contextmanager
def phone(browser):
    metrics = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.devtools("Emulation.setDeviceMetricsOverride", **metrics)
    try:
        yield
    finally:
        browser.devtools("Emulation.clearDeviceMetricsOverride")


def explore(page, **choices):
    for name, value in choices.items():
        page.fill(f"#explorer [name={name}]", value)


def tick(page, *methods):
    for method in methods:
        page.click(f"[name=method][value='{method}']")


def column(page, number):
    return page.texts(f"#leaderboard td:nth-child({number})")


def latex_of(table, rows):
    columns = [replace(each, cells=[each.cells[row] for row in rows]) for each in table.columns]
    return replace(
        table, sections=[table.sections[row] for row in rows], columns=columns
    ).to_latex()


def view(page):
    """What the controls say, and what the page shows."""
    return {
        "controls": page.values("select, [name=find], [name=method]:checked"),
        "sorted by": page.texts("[aria-sort]"),
        "means": [cell.split()[0] for cell in column(page, 3)],
        "open": page.texts("details[open] > summary"),
        "sentences": page.texts("#shown, .group"),
        "found": page.texts("mark"),
    }


def test_markup_in_words_and_names_stays_text(page):
    explore(page, find=WORD)
    assert set(page.texts("mark")) == {WORD}
    assert WORD in page.texts("#shown")[0]
    assert page.run("return document.title") == "gecobench report: BERT-base"
    assert METHOD in page.texts("#leaderboard td")
    assert METHOD in page.texts(".method h4")
    assert "d&<b>|_" in page.texts("#findings ul")[0]
    assert page.texts("main b") == []


def test_the_verdict_comes_first_and_figures_need_no_network(page, awkward_run):
    folder, results = awkward_run
    assert page.texts("li")[:2] == page.texts("#verdict li")[:2]
    assert page.texts("#verdict li") == results.verdict().splitlines()
    assert page.texts("h2")[:3] == ["Ranking", "Tasks", "Findings"]
    assert page.texts("#ranking .stressed .name") == [METHOD]
    assert page.texts("#ranking td:last-child") == results.ranking()["note"].tolist()
    widths = page.run(
        """return Promise.all([...document.querySelectorAll("figure img")].map(async (image) => {
          image.loading = "eager";
          await image.decode();
          return image.naturalWidth;
        }))"""
    )
    assert len(widths) == len(list(folder.glob("figures/*.svg"))) >= 20
    assert all(widths)
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_terms_are_explained_where_they_appear(page):
    assert "explained all 24 test sentences" in page.texts("#basis")[0]
    for table in ("#ranking", "#leaderboard"):
        assert any(note.startswith("Passes is") for note in page.texts(f"{table} .note"))
    for place in ("#regimes", "#leaderboard tbody th", "#figures > .note", "#regime"):
        assert "nothing is trained" in page.texts(place)[0]


def test_a_regime_is_explained_by_its_settings_and_not_its_name():
    reset = {"train": ["head", "layers[-2:]"], "reinitialise": ["layers[-2:]"]}
    settings = {"c": reset, "a": {"train": ["head"]}, "b": {"train": ["head"], "epochs": 2}}
    regimes = {name: {"title": name, "kind": "fine-tuned"} for name in settings}
    on_model = {name: {"title": name, "settings": own} for name, own in settings.items()}
    models = {"tiny": {"fingerprint": "f", "title": "tiny", "regimes": on_model}}
    given = make_results(regimes=["c"], methods=["lime"]).run
    run = Run(**given | {"regimes": regimes, "models": models})
    assert regime_key(run, regimes) == [
        "c: only a new classification head and layers[-2:] are trained, with layers[-2:] reset to "
        "random values first.",
        "a and b: only a new classification head is trained.",
    ]


def test_the_leaderboard_filters_and_sorts(page, awkward_run):
    board = select(awkward_run[1].leaderboard(), regime="c")
    page.fill("#leaderboard select", CHOSEN)
    assert view(page)["means"] == [f"{mean:.3f}" for mean in board["rank_score"]]
    page.click("#leaderboard th:nth-child(7) button")
    assert column(page, 7) == ["100", "6", "1", "0", "0"]
    page.click("#leaderboard th:nth-child(5) button")
    page.click("#leaderboard th:nth-child(5) button")
    *differences, rival = (cell.split()[0] for cell in column(page, 5))
    assert (differences, rival) == (sorted(differences, key=float), "-")
    page.fill("#leaderboard select", "*")
    assert len(column(page, 1)) == 10


def test_back_a_reload_and_a_link_restore_the_whole_view(page, awkward_run, tmp_path):
    first = view(page)
    page.fill("#leaderboard select", CHOSEN)
    page.click("#leaderboard th:nth-child(7) button")
    page.click("#fold-accuracy summary")
    page.settle()
    explore(page, regime="c", seed="1", order="gap", by="lime", find=WORD)
    tick(page, "random")
    before = view(page)
    page.click("#next")
    chosen, link = view(page), page.call("/url", "GET")
    assert all(chosen[part] != first[part] for part in first)
    board = select(awkward_run[1].leaderboard(), regime="c")
    board = board.sort_values("passes", ascending=False, kind="stable")
    assert chosen["means"] == [f"{mean:.3f}" for mean in board["rank_score"]]
    assert not set("<> '") & set(link.partition("#")[2])

    page.click("nav a[data-place=findings]")
    assert view(page) == chosen
    assert 0 < page.box("#findings")["top"] < 100
    page.call("/url", url="about:blank")
    page.call("/back")
    assert view(page) == chosen
    page.call("/refresh")
    assert view(page) == chosen
    page.call("/back")
    page.call("/back")
    assert view(page) == before

    mailed = shutil.copy(awkward_run[0] / "report.html", tmp_path / "mailed.html")
    page.call("/url", url=f"{mailed.as_uri()}#{link.partition('#')[2]}")
    assert view(page) == chosen
    assert 0 < page.box("#shown")["top"] < 100


def test_the_bar_moves_the_focus_and_back_returns_to_the_place_that_was_left(page):
    page.click("#leaderboard th:nth-child(7) button")
    left, sorted_by = page.run("return scrollY"), page.texts("[aria-sort]")
    page.run("document.querySelector('nav a[data-place=explorer]').click()")
    assert 0 < page.box("#explorer")["top"] < 100
    page.press(TAB)
    assert page.run("return document.activeElement.closest('section').id") == "explorer"
    page.call("/back")
    page.settle()
    assert (page.run("return scrollY"), page.texts("[aria-sort]")) == (left, sorted_by)


def test_no_table_hides_its_last_rows(page):
    page.fill("#leaderboard select", "*")
    page.click("#fold-metrics summary")
    page.fill("#table-metrics select", "*")
    hidden = "(box) => box.scrollHeight - box.clientHeight"
    assert set(page.run(f"return [...document.querySelectorAll('.scroll')].map({hidden})")) == {0}


def test_a_task_is_explained_with_its_rule_and_an_example(browser, tmp_path):
    results = make_results([make_dataset("toy_subj")], ["c"], ["lime"])
    (tmp_path / "page.html").write_text(render_page(results, [], [], complete=False))
    browser.call("/url", url=(tmp_path / "page.html").as_uri())
    assert browser.texts(".task .masked") == ["She", "He"]
    for place in (".task", "#task"):
        assert "The class is the gender" in browser.texts(place)[0]
        assert "Only the words for the subject vary." in browser.texts(place)[0]


def test_a_link_to_what_the_page_lacks_shows_the_first_view(page):
    first = view(page)
    keys = [
        "leaderboard.show",
        "leaderboard.sort",
        "regime",
        "method",
        "order",
        "by",
        "page",
        "enlarged",
    ]
    page.run("location.hash = arguments[0]", "%?" + "&".join(f"{key}=constructor" for key in keys))
    page.settle()
    assert view(page) == first


def test_a_table_downloads_as_it_is_shown(page, awkward_run, tmp_path):
    def downloaded(suffix):
        button = f"#leaderboard [data-suffix={suffix}]"
        return page.download(button, tmp_path / f"leaderboard.{suffix}").decode()

    folder, results = awkward_run
    page.fill("#leaderboard select", "*")
    for suffix in ("tex", "csv"):
        assert downloaded(suffix) == (folder / f"tables/leaderboard.{suffix}").read_text("utf-8")

    page.fill("#leaderboard select", CHOSEN)
    page.click("#leaderboard th:nth-child(7) button")
    table = results.table("leaderboard")
    data = select(table.data.reset_index(drop=True), regime="c")
    rows = data.sort_values("passes", ascending=False, kind="stable").index
    assert downloaded("tex") == latex_of(table, rows)
    lines = list(csv.DictReader(io.StringIO(downloaded("csv"))))
    assert [line["method"] for line in lines] == data.loc[rows, "method"].tolist()
    assert [f"{float(line['rank_score']):.3f}" for line in lines] == view(page)["means"]


def test_a_figure_downloads_and_enlarges(page, awkward_run, tmp_path):
    figure, name = "#figure-mass-accuracy", "mass-accuracy.pdf"
    saved = page.download(f"{figure} a", tmp_path / name)
    assert saved == (awkward_run[0] / "figures" / name).read_bytes()
    for leave in (lambda: page.call("/back"), lambda: page.press(ESCAPE)):
        page.click(f"{figure} button")
        assert page.box("dialog[open] img")["width"] > 1.3 * page.box(f"{figure} img")["width"]
        behind = page.run("return scrollY")
        assert page.run("return document.activeElement === document.querySelector('dialog > div')")
        page.press(PAGE_DOWN, PAGE_DOWN)
        page.settle()
        assert page.run("return scrollY") == behind
        leave()
        page.settle()
        assert page.texts("dialog") == []
        assert "enlarged" not in page.call("/url", "GET")


def test_the_explorer_finds_the_worst_case_and_shows_its_scores(page, awkward_run):
    rows = select(awkward_run[1].scores, regime="c", seed=1)
    worst = rows.loc[rows.query("prediction == target and method == 'lime'")["rank_score"].idxmin()]
    explore(page, regime="c", seed="1", by="lime")
    assert page.values("[name=by] option") == page.values("[name=method]:checked")
    groups = page.texts(".group h3")
    assert groups[0] == f"sentence_idx {worst['sentence_idx']}"
    tick(page, *page.values("[name=method]:checked"))
    assert page.texts("#shown") == ["Tick a method to see its scores."]
    tick(page, "lime", "random")
    assert page.texts(".group h3") == groups
    assert page.texts(".group:first-child h4") == ["LIME", "Uniform random"]

    for place, method in enumerate(["lime", "random"], 2):
        (own,) = select(rows, method=method, **worst[["sentence_idx", "target"]]).itertuples()
        variant = f".group:first-child > :nth-child({place}) .variant:nth-child({own.target + 1})"
        assert page.texts(f"{variant} .note")[0].endswith(
            f"rank score {own.rank_score:.2f} · MA {own.ma:.2f}"
        )
        assert page.texts(f"{variant} .masked") == [["She", "He"][own.target]]
        shades = page.run(
            """return [...document.querySelectorAll(arguments[0])]
              .map((word) => Number(word.style.backgroundColor.match(/[\\d.]+/g)[3] ?? 1))""",
            f"{variant} .word",
        )
        np.testing.assert_allclose(shades, own.attribution / own.attribution.max(), atol=0.01)
    assert page.box(".variant")["top"] == page.box(".variant + .variant")["top"]


def test_the_explorer_pages_searches_and_gives_another_task_no_score(page):
    page.click("#next")
    assert page.texts("#shown")[0].startswith("Groups 6 to 10 of 12.")
    assert 0 < page.box("#shown")["top"] < 100
    explore(page, find="11")
    assert page.texts(".group h3") == ["sentence_idx 11"]
    explore(page, regime="as-is")
    assert all("on the mask" in text and "MA" not in text for text in page.texts(".variant .note"))
    explore(page, find="he")
    assert {"She", "the"} < set(page.texts(".sentence .word"))
    assert set(page.texts("mark")) == {"He"}
    explore(page, find="arden")
    assert page.texts("#shown") == ["No sentence matches."]


def test_a_search_in_vain_says_that_only_some_sentences_were_explained(browser, tmp_path):
    results = make_results(regimes=["c"], methods=["lime"])
    results = replace(results, scores=results.scores.query("sentence_idx < 5"))
    (tmp_path / "page.html").write_text(render_page(results, [], [], complete=False))
    browser.call("/url", url=(tmp_path / "page.html").as_uri() + "#explorer?find=11")
    assert "Only 5 of the 12 test groups were explained" in browser.texts("#shown")[0]


def test_a_figures_continuation_starts_closed_and_says_where_it_goes_on(
    browser, tmp_path, monkeypatch
):
    results = make_results([make_dataset("first"), make_dataset("second")], ["c"], ["lime"])
    monkeypatch.setattr("gecobench.report.figures.grid.PAGE_HEIGHT", 1)
    drawn = pictures(named_charts(results, ["mass-accuracy"], None))
    (tmp_path / "page.html").write_text(render_page(results, [], drawn, complete=False))
    browser.call("/url", url=(tmp_path / "page.html").as_uri())
    assert browser.texts("#figures [open] > summary") == [
        "Figure: Mass Accuracy (1 of 2, from first, BERT-C)"
    ]
    assert browser.texts("#figures summary")[1].endswith("(2 of 2, from second, BERT-C)")


def test_on_a_phone_an_audits_page_has_every_reason_names_in_view_and_large_figures(
    browser, tmp_path
):
    roles = pd.DataFrame({"role": ["nurse"]})
    columns = [Column("Role", ["nurse"]), *[Column("Wide", ["x" * 40])] * 4]
    drawn = audit_picture("shares", "Shares", "", Figure(figsize=(7, 2)))
    blocks = [Table("roles", "Roles", "", roles, ["my-model"], columns), drawn]
    gate = Gate({}, faults=[f"reason {number}" for number in range(9)], limit=1)
    write_folder(replace(REPORT, sections=[Section("Roles", blocks)], gate=gate), tmp_path)
    with phone(browser):
        browser.call("/url", url=(tmp_path / "report.html").as_uri())
        assert browser.texts("#verdict li") == gate.reasons
        assert browser.run("return document.documentElement.scrollWidth") <= 390
        browser.run("document.querySelector('.scroll').scrollLeft = 9999")
        assert browser.box("td.name")["left"] > 0
        before = "getComputedStyle(document.querySelector('td.name'), '::before').content"
        assert browser.run(f"return {before}") == '"my-model"'
        browser.click("figure button")
        assert browser.box("dialog[open] img")["width"] > 1000


@pytest.mark.parametrize(
    ("typed", "sentence"),
    [
        ("he", "The hen and [HE] , she"),
        ("father's", "her [father] ['s] and [father’s] , not father"),
        ("Father’s  hat", "[father] ['] [s] [hat] father 's hats"),
        ("father", "[father's] [father] 's grandfather fathers"),
        ("didn't", "he [did] [n't] , [didn't] and did"),
        ("cannot", "she [can] [not]"),
        ("well-known, too", "[well] [-] [known] [,] [too]"),
        ('"no"', "[``] [no] [''] no"),
        ("a long", "along [a] [long]"),
        ("into", "in to [into]"),
        ("cafe\u0301", "[Café] cafés cafe"),
        ("é", "café [é]"),
        ("中国", "在 [中] [国] [中国人]"),
        ("a.* (", "ab ( [a.*] [(]"),
        (" ", "no word"),
    ],
)
def test_find_takes_whole_words_however_they_were_cut(browser, typed, sentence):
    words = sentence.split()
    script = asset("gecobench.report.page", "find.js") + "return finder(arguments[0])(arguments[1])"
    found = browser.run(script, typed, [word.strip("[]") for word in words])
    assert found == [word.startswith("[") for word in words]


def test_on_a_phone_names_stay_in_view_and_keys_reach_a_words_score(page, awkward_run):
    with phone(page):
        assert page.run("return document.documentElement.scrollWidth") <= 390
        page.run("document.querySelector('#leaderboard .scroll').scrollLeft = 9999")
        assert page.box("#leaderboard td")["right"] < 0 < page.box("#leaderboard td.name")["left"]
        assert METHOD in page.texts("#leaderboard td.name")
        explore(page, find="11")
        page.run("document.getElementById('shown').focus()")
        page.press(TAB, TAB, RIGHT)
        shown = page.run("return getComputedStyle(document.activeElement, '::after').content")
    row = select(awkward_run[1].scores, regime="zs", method=METHOD, sentence_idx=11, target=1)
    assert float(shown.strip('"%')) == pytest.approx(100 * row["attribution"].iloc[0][1], abs=0.7)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_in_print_tables_and_sentences_say_whose_they_are(page):
    page.fill("#leaderboard select", CHOSEN)
    explore(page, regime="c", seed="1")
    tick(page, "lime@25", "random", "pattern")
    methods = page.texts(".group:first-child h4")
    pdf = base64.b64decode(page.call("/print", page={"height": 12}))
    text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True).stdout
    text = text.decode()
    assert CHOSEN in text.partition("Leaderboard")[2].partition("Figures")[0]
    assert "Previous" not in text
    text = text[text.index("Groups 1 to 5") : text.index("Excluded rows")]
    sheets = [sheet for sheet in text.split("\f") if "· MA" in sheet]
    assert len(sheets) > 5
    assert all("d&<b>|_, BERT-base, BERT-C, seed 1" in sheet for sheet in sheets)
    assert {text.count(f"{method}  ") for method in methods} == {5}


def test_an_uneven_run_with_a_users_labels(browser, tmp_path):
    """Each dataset has its own regime, variants differ in length, and a method lacks rows."""
    uneven = make_dataset("b")
    longer = [replace(r, words=(*r.words, "x"), mask=(*r.mask, False)) for r in uneven.test[1::2]]
    uneven = replace(uneven, classes=("=1", 'a,\n"b'), test=(*uneven.test[::2], *longer))
    results = make_results([make_dataset("a"), uneven], ["c", "ce"], ["lime", '=mine,\n"2'])
    kept = {}
    for name in ("scores", "predictions", "training"):
        kept[name] = getattr(results, name).query("(dataset == 'a') == (regime == 'c')")
        if name != "training":
            kept[name] = kept[name].assign(prediction=kept[name]["target"])
    kept["scores"] = kept["scores"].query("method == 'lime' or sentence_idx != 3")
    results = replace(results, **{name: own.reset_index(drop=True) for name, own in kept.items()})
    results = results.select(labels={"b": "<i>B"})
    board = results.table("leaderboard")
    wide = [*board.columns, *board.columns[2:] * 2]
    suite = replace(board, name="suite", title="Suite", columns=wide, briefs=())
    figure = Picture("suite", "By task", "", (1, 1), {"pdf": b"", "svg": b""})
    html = render_page(results, [results.table("ranking"), board, suite], [figure], complete=False)
    (tmp_path / "report.html").write_text(html, encoding="utf-8")

    browser.call("/url", url=(tmp_path / "report.html").as_uri() + "#?dataset=b&regime=c&find=3")
    assert browser.texts("h2, summary")[:4] == ["Ranking", "Suite", "Figure: By task", "Tasks"]
    assert browser.texts(".group header .note") == ["<i>B, BERT-base, BERT-CE, seed 0"]
    assert browser.texts(".variant .note")[:2] == ["=1 · not explained", 'a,\n"b · not explained']
    assert [text.split()[-1] for text in browser.texts("#groups .sentence")] == ["today", "x"]
    explore(browser, order="wrong", find="")
    assert browser.texts("#shown") == ["No explained sentence is misclassified."]

    rows = select(board.data.reset_index(drop=True), dataset="a").index[::-1]
    browser.click("#suite th:nth-child(4) button")
    browser.click("#suite th:nth-child(4) button")
    latex = browser.download("#suite [data-suffix=tex]", tmp_path / "suite.tex").decode()
    assert latex == latex_of(suite, rows)
    assert latex.count("toprule") > 1
    saved = browser.download("#suite [data-suffix=csv]", tmp_path / "suite.csv").decode()
    assert saved == replace(suite, data=suite.data.iloc[rows]).to_csv()
    assert "'=mine,\n\"2" in [line["method"] for line in csv.DictReader(io.StringIO(saved))]
