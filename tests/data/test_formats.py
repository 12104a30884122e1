"""However the sample is saved, it loads to the same rows or is refused with the place and cause."""

import csv
import gzip
import json

import numpy as np
import pandas as pd
import pytest

from gecobench.data.records import read_records
from gecobench.data.sources import read_dataset
from gecobench.errors import InputError
from tests.data.samples import SAMPLE, content, jsonl, records, save, without, workbook

FRAME = pd.DataFrame(records())
CSV, JSONL = FRAME.to_csv(index=False, lineterminator="\n"), jsonl(records())
SHEET = [list(FRAME), *(list(row.values()) for row in records())]
HEADER, *LINES = CSV.splitlines(keepends=True)


def cells_as(write):
    return FRAME.assign(
        sentence=FRAME.sentence.map(write), ground_truth=FRAME.ground_truth.map(write)
    )


def by_id(rows):
    return {f"post{number}": row for number, row in enumerate(rows)}


def with_mask_cell(xml):
    return workbook(rows=[SHEET[0], [SHEET[1][0], xml, *SHEET[1][2:]], *SHEET[2:]])


RUNNING_TEXT = cells_as(lambda items: " ".join(map(str, items)))
FILES = {
    "plain.jsonl": JSONL,
    "blank_lines.jsonl": "\n" + JSONL.replace("\n", "\n \n"),
    "no_last_newline.JSONL": JSONL.rstrip(),
    "joined_boms.jsonl": "".join("\ufeff" + line for line in JSONL.splitlines(keepends=True)),
    "lines.json": JSONL,
    "lines.txt": JSONL,
    "array.json": json.dumps(records(), indent=2),
    "wrapped.json": json.dumps({"version": 2, "data": records()}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "by_split.json": json.dumps(
        {"train": without(records()[:8], "split"), "test": without(records()[8:], "split")}
    ),
    "by_id.json": json.dumps(by_id(records())),
    "by_id_wrapped.json": json.dumps({"version": 2, "data": by_id(records())}),
    "by_split_and_id.json": json.dumps(
        {
            "train": by_id(without(records()[:8], "split")),
            "test": by_id(without(records()[8:], "split")),
        }
    ),
    "columns_by_id.json": json.dumps(FRAME.rename(index="post{}".format).to_dict()),
    **{f"{how}.json": FRAME.to_json(orient=how) for how in ("columns", "index", "split", "table")},
    "plain.csv": CSV,
    "index.csv": FRAME.to_csv(),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "all_quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "title.csv": "sep=,\nMy sentences,,,\n\n" + CSV,
    "blank_rows.csv": HEADER + ",,,,,\n" + "\n".join(LINES) + ",,,,,\n",
    "header_again.csv": HEADER + "".join(LINES[:5]) + HEADER + "".join(LINES[5:]),
    "header_case.csv": "Sentence,Ground Truth, GENDER ,Target,sentenceIdx,Split\n" + "".join(LINES),
    "header_zero_width.csv": HEADER.replace("split", "split\u200b") + "".join(LINES),
    "other_names.csv": "tokens,mask,label_text,label,pair_id,partition\n" + "".join(LINES),
    "floats.csv": FRAME.astype({"target": float, "sentence_idx": float}).to_csv(),
    "exponents.csv": FRAME.astype({"target": float}).to_csv(float_format="%.2E"),
    "json_cells.csv": cells_as(json.dumps).to_csv(),
    "numpy_cells.csv": cells_as(np.array).to_csv(),
    "numpy_repr_cells.csv": cells_as(lambda items: repr(np.array(items))).to_csv(),
    "numpy_scalar_cells.csv": cells_as(lambda items: list(np.array(items))).to_csv(),
    "running_text.csv": RUNNING_TEXT.to_csv(sep=";"),
    "unquoted.tsv": RUNNING_TEXT.to_csv(sep="\t", quoting=csv.QUOTE_NONE, quotechar="\a"),
    "text_beside_tokens.jsonl": [
        {**row, "sentence": "Not these words.", "tokens": row["sentence"]} for row in records()
    ],
    "boolean_masks.csv": FRAME.assign(
        ground_truth=FRAME.ground_truth.map(lambda mask: list(map(bool, mask)))
    ).to_csv(),
    "table.parquet": FRAME.to_parquet(),
    "plain.xlsx": workbook(rows=SHEET),
    "notes_and_title.XLSX": workbook(notes=[["By me"]], empty=[], rows=[["Mine"], [], *SHEET]),
    "packed.csv.gz": gzip.compress(CSV.encode("utf-16")),
    "packed.xlsx.gz": gzip.compress(workbook(rows=SHEET)),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "unpacked_by_a_browser.jsonl.gz": JSONL,
}


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_dataset(tmp_path, name):
    dataset = read_dataset(save(tmp_path / name, FILES[name]))
    assert content(dataset) == content(SAMPLE)
    assert dataset.fingerprint == SAMPLE.fingerprint


@pytest.mark.parametrize("name", ["plain.jsonl", "array.json", "plain.csv"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_endings(tmp_path, caplog, name, newline, encoding):
    path = save(tmp_path / name, FILES[name].replace("\n", newline).encode(encoding))
    assert content(read_dataset(path)) == content(SAMPLE)
    assert not caplog.records


def test_quotes_in_an_unquoted_tsv_do_not_swallow_rows(tmp_path):
    path = save(tmp_path / "a.tsv", 'text\tlabel\n" Go\ta\nnow\tb\nhe said "\tc\n')
    assert [row.fields["text"] for row in read_records(path)] == ['" Go', "now", 'he said "']


def test_records_know_their_line(tmp_path):
    path = save(tmp_path / "a.csv", 'text,label\n\n"two\nlines",a\nnext,b\n')
    assert [record.number for record in read_records(path)] == [3, 5]


def test_the_cells_of_a_workbook_stay_as_typed(tmp_path):
    path = save(tmp_path / "a.xlsx", workbook(rows=[[], ["id", "text"], ["007", "NA"], [7]]))
    assert [(record.number, record.fields) for record in read_records(path)] == [
        (3, {"id": "007", "text": "NA"}),
        (4, {"id": "7", "text": ""}),
    ]


def with_line(text, number, line):
    lines = text.splitlines()
    lines[number - 1] = line
    return "\n".join(lines) + "\n"


DAMAGED = {
    "cut.jsonl": (with_line(JSONL, 3, '{"sentence": ["a",'), "line 3: the JSON object is cut"),
    "cut_first.jsonl": (with_line(JSONL, 1, '{"target": 1'), "line 1: the JSON object is cut"),
    "cut_end.jsonl": (JSONL[:-9], "line 12: not valid JSON"),
    "python.jsonl": (with_line(JSONL, 2, "{'a': 1}"), "line 2: not valid JSON .* at \"'a'"),
    "comma.json": ('[\n{"a": 1},\n{"a": 2,}\n]', "line 3: not valid JSON"),
    "key_twice.jsonl": (with_line(JSONL, 4, '{"y": 0, "y": 1}'), "line 4: .* key 'y' twice"),
    "no_object.jsonl": (with_line(JSONL, 2, "7"), "line 2: expected an object"),
    "deep.json": ("[" * 100_000, "too deep"),
    "deep_cell.csv": (with_line(CSV, 2, "[" * 9999 + ",1,male,1,9,train"), "line 2: .*too deep"),
    "id_without_row.json": (json.dumps(by_id([*records(), None])), "row 13: expected an object"),
    "by_id_other_columns.json": (json.dumps(by_id([{"a": 1}] * 3)), "no column .* found 'a'$"),
    "error.xlsx": (with_mask_cell(b'<c r="B2" t="e"><v>#REF!</v></c>'), "row 2: .*#REF!"),
    "formula.xlsx": (with_mask_cell(b'<c r="B2"><f>B3</f><v/></c>'), "row 2: .*never computed"),
    "empty.jsonl": ("", "no rows"),
    "header_only.csv": (HEADER, "no rows"),
    "extra_cell.csv": (with_line(CSV, 4, "a,b,0,male,1,9,train"), "line 4: 7 cells under 6"),
    "open_quote.csv": (CSV + '"He ran,1 0,male,1,9,train\n', "line 14: a quote"),
    "open_quote.tsv": (FILES["tabs.tsv"] + '"He ran\t1 0\n', "line 14: a quote"),
    "column_twice.csv": ("text,label,label\na,b,c\n", "two columns are named 'label'"),
    "column_case.csv": ("text,label,Label\na,b,c\n", "line 2: two columns have the same name"),
    "half_utf8.csv": (CSV.encode() + b"caf\xe9\n", "line 14: not UTF-8"),
    "nul.csv": (CSV + "\0", "line 14: .*binary"),
    "workbook.csv": (b"PK\x03\x04...", "workbook"),
    "packed.jsonl": (gzip.compress(JSONL.encode()), "unpack"),
    "cut.jsonl.gz": (FILES["packed.jsonl.gz"][:-20], "cannot unpack"),
    "two.xlsx": (workbook(train=SHEET[:9], test=[row[:4] for row in SHEET]), "'train' and 'test'"),
    "empty.xlsx": (workbook(rows=[]), "no rows"),
    "broken.xlsx": (FILES["plain.xlsx"].replace(b"workbook", b"document"), "not a readable work"),
    "pointer.parquet": ("version https://git-lfs.github.com/spec/v1\n", "not a readable Parquet"),
    "cut.parquet": (FILES["table.parquet"][:-20], "not a readable Parquet file"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused_in_one_line(tmp_path, name):
    text, cause = DAMAGED[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}") as caught:
        read_dataset(save(tmp_path / name, text))
    assert "\n" not in str(caught.value)
