import pytest

from gecobench.data.records import read_records
from tests.data.samples import save, workbook

EXPECTED = ["text", "body", "content", "label", "gender", "class"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("title", "table"),
    [
        ("", "one,other,topic|He left.,She left.,gender|A cat.,A dog.,looks"),
        ("", "review,kind|fine,audio|dull,text|long,video"),
        ("", "review,kind|fine,text|dull,text"),
        ("", ",review,kind|0,fine,text|1,dull,audio"),
        ("", "text,part,kind|fine,body,content|dull,head,style"),
        ("", "text,topic,kind|She left.,gender,class|A cat.,looks,style"),
        ("", "word|head|body|foot"),
        ("Reviews|", "review,kind|fine,text|dull,audio"),
        ("Reviews|", "text|fine|dull"),
        ("Reviews|By me||", "text|fine|dull"),
        ("# Reviews|# By me|", "text|fine|dull"),
        ("Content|", "id,text,source|1,fine,web|2,dull,web"),
        ("Reviews,2024,cleaned|", "id,text,source|1,fine,web|2,dull,web"),
        ("Author,me|Year,2024|", "text,label|fine,good|dull,bad"),
        ("Reviews|By me|", "text,label,Did you like it?|fine,good,yes|dull,bad,no"),
    ],
)
def test_the_header_is_under_the_title_and_above_all_data(tmp_path, suffix, title, table):
    lines = (title + table).split("|")
    rows = [line.split(",") for line in lines]
    content = "\n".join(lines) if suffix == "csv" else workbook(rows=rows)
    header, *data = (line.split(",") for line in table.split("|"))
    found = read_records(save(tmp_path / f"a.{suffix}", content), EXPECTED)
    assert [list(record.fields.values()) for record in found] == [
        [cell for name, cell in zip(header, row, strict=True) if name] for row in data
    ]
