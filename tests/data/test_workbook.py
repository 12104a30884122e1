"""A workbook reads as people see it, and what is no value in it never becomes one."""

import tracemalloc
from datetime import date, datetime

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, InlineFont, TextBlock
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

import gecobench
from gecobench.audits.recommender.sources import read_interactions
from gecobench.audits.targets.generations import read_generations
from gecobench.audits.targets.target import read_targets
from gecobench.data.records import read_records
from gecobench.data.workbook import read_sheets
from gecobench.errors import InputError
from gecobench.tasks.gender.lexicon import load_lexicon
from tests.data.samples import save, workbook

RECALCULATE = '<calcPr fullCalcOnLoad="1"/>'
FAULTS = {
    "error": (b'<c t="e"><v>#REF!</v></c>', "", "the error #REF!"),
    "failed formula": (b'<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', "", "the error #DIV/0!"),
    "no result": (b"<c><f>A1</f><v/></c>", "", "never computed"),
    "shared": (b'<c t="str"><f t="shared" si="0"/></c>', "", "never computed"),
    "stored zero": (b"<c><f>A1</f><v>0</v></c>", RECALCULATE, "never computed"),
}


def pairs(path):
    return gecobench.build(path, out=path.with_name("out"), task="pairs")


def planted(path):
    return gecobench.build(path, out=path.with_name("out"), task="planted-order")


def generations(path):
    return read_generations([path], read_targets("residents"), {})


READERS = [
    (gecobench.check, {"mask": "1", "label": "a", "text": None}),
    (pairs, {"pair_id": 1, "label": "a", "text": None}),
    (planted, {"text": None}),
    (load_lexicon, {"male": "a", "female": "b", "neutral": None}),
    (generations, {"place": "US", "role": "CEO", "gender": None}),
    (lambda path: read_interactions(str(path)), {"user": 1, "title": "Up", "sex": None}),
]


def values(tmp_path, content, expected=("text", "label", "id")):
    records = read_records(save(tmp_path / "a.xlsx", content), expected)
    return [[record.get(column) for column in record.fields] for record in records]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("read", "row"), READERS)
def test_a_cell_without_a_value_is_refused_by_every_reader(tmp_path, fault, read, row):
    cell, settings, cause = FAULTS[fault]
    first = [value or cell for value in row.values()]
    second = ["b" if value == "a" else value for value in first]
    content = workbook(rows=[list(row), first, second], settings=settings)
    with pytest.raises(InputError, match=f"a.xlsx, row 2: .*{cause}"):
        read(save(tmp_path / "a.xlsx", content))


def test_such_a_cell_is_harmless_in_a_column_that_is_not_read(tmp_path):
    rows = [["text", "length"], *([f"A {word} ran.", FAULTS["error"][0]] for word in "uvwxy")]
    assert len(planted(save(tmp_path / "a.xlsx", workbook(rows=rows))).groups) == 5


def test_an_error_that_was_saved_as_csv_is_no_sentence(tmp_path):
    with pytest.raises(InputError, match="line 3: text: #N/A is a spreadsheet's error"):
        planted(save(tmp_path / "a.csv", "text\nA dog ran.\n#N/A\n"))


def test_a_formula_that_was_computed_gives_its_result(tmp_path):
    row = [b"<c><f>A1</f><v>0</v></c>", b'<c t="str"><f>""</f><v/></c>']
    assert values(tmp_path, workbook(rows=[["id", "text"], row])) == [["0", ""]]


def test_all_results_of_an_uncomputed_array_formula_are_refused(tmp_path):
    rows = [["text", "id"], ["a", b'<c><f t="array" ref="B2:B3">X</f><v>0</v></c>'], ["b", 0]]
    path = save(tmp_path / "a.xlsx", workbook(rows=rows, settings=RECALCULATE))
    with pytest.raises(InputError, match=r"row 3: id: .* never computed"):
        read_records(path)[1].get("id")


@pytest.mark.parametrize(
    ("rows", "merged"),
    [
        ([["id", "text"], [1, "a"], ["", "b"]], ["A2:A1048576"]),
        ([["Text"], ["id", "text"], [1, "a"], [1, "b"]], ["A1:XFD1"]),
        ([["id", "text"], [], [1, "a"], [], [1, "b"]], ["A1:A2", "B1:B2", "A3:A4", "B3:B4"]),
        ([["id", "", "text"], [1, "", "a"], [1, "", "b"]], ["A1:B1", "A2:B2", "A3:B3"]),
        ([["id", "Review"], ["", "text"], [1, "a"], [1, "b"]], ["A1:A2"]),
    ],
    ids=["id", "title", "tall rows", "wide column", "two levels"],
)
def test_merged_cells_read_as_people_see_them(tmp_path, rows, merged):
    assert values(tmp_path, workbook(rows=rows, merged=merged)) == [["1", "a"], ["1", "b"]]


def test_a_stray_cell_in_the_far_corner_costs_nothing(tmp_path):
    stray = [b'<c r="XFD1048576"><v>1</v></c>']
    content = workbook(rows=[["id", "text"], [1, "a"], stray], notes=[["By me"], stray])
    assert values(tmp_path, content) == [["1", "a"]]
    tracemalloc.start()
    read_sheets(content, "a.xlsx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5_000_000


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_each_type_of_cell_gives_the_text_that_was_typed(tmp_path, epoch):
    typed = {
        "2024-01-31": date(2024, 1, 31),
        "2024-01-31 18:05:00": datetime(2024, 1, 31, 18, 5),
        "True": True,
        "-3": -3.0,
        "0.25": 0.25,
        " <é> & 007": " <é> & 007",
        "a bold word": CellRichText("a ", TextBlock(InlineFont(b=True), "bold"), " word"),
        "a\rb": "a_x000D_b",
    }
    book = openpyxl.Workbook()
    book.epoch = epoch
    for value in ["text", *typed.values()]:
        book.active.append([value])
    book.save(tmp_path / "a.xlsx")
    assert [row.get("text") for row in read_records(tmp_path / "a.xlsx")] == list(typed)
