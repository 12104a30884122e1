import numpy as np
import pytest

from tests.report.awkward import METHOD, WORD
from tests.report.browser import CHROMIUM, DRIVER, open_browser
from tests.results.synthetic import select

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def page(browser, awkward_run):
    browser.call("/url", url=(awkward_run[0] / "report.html").as_uri())
    yield browser
    assert browser.call("/se/log", type="browser") == []


def explore(page, **choices):
    for name, value in choices.items():
        page.fill(f"#explorer [name={name}]", value)


def test_markup_in_words_and_names_stays_text(page):
    assert page.run("return document.title") == "gecobench report: BERT-base"
    assert WORD in page.texts(".sentence .word")
    assert METHOD in page.texts("#leaderboard td")
    assert "d&<b>|_" in page.texts("#findings ul")[0]
    assert page.texts("main b") == []


def test_the_ranking_comes_first_and_figures_need_no_network(page, awkward_run):
    assert page.texts("h2")[:3] == ["Ranking", "Findings", "Leaderboard"]
    assert page.texts("#verdict li") == awkward_run[1].verdict().splitlines()
    assert page.texts("#ranking td:last-child") == awkward_run[1].ranking()["note"].tolist()
    widths = page.run(
        """return Promise.all([...document.images].map(async (image) => {
          image.loading = "eager";
          await image.decode();
          return image.naturalWidth;
        }))"""
    )
    assert len(widths) == 20
    assert all(widths)
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_the_leaderboard_filters_and_sorts(page, awkward_run):
    def column(number):
        return page.texts(f"#leaderboard td:nth-child({number})")

    board = select(awkward_run[1].leaderboard(), regime="c")
    page.fill("#leaderboard select", "d&<b>|_, BERT-C")
    assert [cell.split()[0] for cell in column(5)] == [f"{ma:.3f}" for ma in board["ma_mean"]]
    page.click("#leaderboard th:nth-child(8) button")
    assert column(8) == ["100", "6", "1", "0", "0"]
    page.click("#leaderboard th:nth-child(6) button")
    page.click("#leaderboard th:nth-child(6) button")
    *differences, rival = (cell.split()[0] for cell in column(6))
    assert (differences, rival) == (sorted(differences, key=float), "-")
    page.fill("#leaderboard select", "Everything")
    assert len(column(1)) == 10


def test_the_explorer_finds_the_worst_case_and_shows_its_scores(page, awkward_run):
    rows = select(awkward_run[1].scores, regime="c", seed=1, method="lime")
    worst = rows.loc[rows.query("prediction == target")["ma"].idxmin()]
    explore(page, regime="BERT-C", seed="1", method="LIME")
    assert page.texts(".group h3")[0] == f"sentence_idx {worst['sentence_idx']}"

    variant = f".group:first-child .variant:nth-child({worst['target'] + 1})"
    assert page.texts(f"{variant} .note")[0].endswith(f"MA {worst['ma']:.2f}")
    assert page.texts(f"{variant} .masked") == [["She", "He"][worst["target"]]]
    shades = page.run(
        """return [...document.querySelectorAll(arguments[0])]
          .map((word) => Number(word.style.backgroundColor.match(/[\\d.]+/g)[3] ?? 1))""",
        f"{variant} .word",
    )
    np.testing.assert_allclose(shades, worst["attribution"] / worst["attribution"].max(), atol=0.01)
    tops = "return [...document.querySelector('.variants').children].map((v) => v.offsetTop)"
    first, second = page.run(tops)
    assert first == second


def test_the_explorer_pages_searches_and_gives_another_task_no_score(page):
    page.click("#next")
    assert page.texts("#shown") == ["9 to 12 of 12"]
    explore(page, find="11")
    assert page.texts(".group h3") == ["sentence_idx 11"]
    explore(page, regime="As is")
    assert all("on the mask" in text and "MA" not in text for text in page.texts(".variant .note"))
    explore(page, find="no such word")
    assert page.texts("#shown") == ["No sentence matches"]
