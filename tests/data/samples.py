"""A small model-written dataset, as the rows it must load to and as records to save."""

import io
import json
import zipfile
from xml.sax.saxutils import escape

from gecobench.data.dataset import Dataset, Row

_SENTENCES = [
    ["opened", "the", "café", ",", "then", "left"],
    ["said", '"', "no", '"', ";", "twice"],
    ["paid", "1,200", "euros", "in", "1999"],
    ["can't", "find", "[", "the", "]", "map"],
    ["wrote", "NA", "and", "null", "\\", "|"],
    ["sang", "."],
]
ROWS = tuple(
    Row((pronoun, *words), (True, *[False] * len(words)), target, group)
    for group, words in enumerate(_SENTENCES)
    for target, pronoun in enumerate(["She", "He"])
)
SAMPLE = Dataset("sample", ("female", "male"), train=ROWS[:8], test=ROWS[8:])


def records(**first_row):
    """The sample in GECO's format with a `split` column, and the given changes to its first row."""
    rows = [
        {
            "sentence": list(row.words),
            "ground_truth": [int(masked) for masked in row.mask],
            "gender": SAMPLE.classes[row.target],
            "target": row.target,
            "sentence_idx": row.sentence_idx,
            "split": "train" if row in SAMPLE.train else "test",
        }
        for row in ROWS
    ]
    rows[0].update(first_row)
    return rows


def without(rows, *columns):
    return [{name: row[name] for name in row if name not in columns} for row in rows]


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def workbook(*, settings="", merged=(), **sheets):
    """The smallest .xlsx file with these sheets, each a list of rows. Bytes are a cell's XML.

    `settings` is XML of the workbook, and `merged` has ranges of each sheet.
    """

    def cell(value):
        if isinstance(value, bytes):
            return value.decode()
        if isinstance(value, int):
            return f"<c><v>{value}</v></c>"
        return f'<c t="inlineStr"><is><t>{escape(str(value))}</t></is></c>'

    names = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="{{}}" Type="{kind}/{{}}" Target="{{}}"/>'.format
    links = "".join(link(name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
    root = link("book", "officeDocument", "xl/workbook.xml")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        add = archive.writestr
        add("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book = f'<workbook xmlns:r="{kind}"><sheets>{names}</sheets>{settings}</workbook>'
        add("xl/workbook.xml", book)
        add("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            merges = "".join(f'<mergeCell ref="{span}"/>' for span in merged)
            sheet = f"<worksheet><sheetData>{data}</sheetData>{merges}</worksheet>"
            add(f"xl/worksheets/{name}.xml", sheet)
    return buffer.getvalue()


def save(path, content):
    """Write bytes or text as they are, and records as JSON Lines."""
    content = jsonl(content) if isinstance(content, list) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def content(dataset):
    return dataset.classes, dataset.train, dataset.test, dataset.flaws
