import gzip
import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gecobench import InputError
from gecobench.tasks.english import sentence_spans
from gecobench.tasks.texts import read_sentences

SENTENCES = [
    "Mr. J. Smith paid 3.50 for it, e.g. in coins, and he left for St. Ives at once.",
    "Did she mind?",
    "Her sister’s friends, the girls' tutors among them, certainly did not mind at all.",
] * 3


def read(tmp_path, content, name="text.txt", column=None):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_sentences(tmp_path / name, column)[1])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "\n".join(SENTENCES)),
        ("paragraph.md", " ".join(SENTENCES)),
        ("wrapped.txt", textwrap.fill(" ".join(SENTENCES), 40)),
        (
            "windows.txt",
            textwrap.fill(" ".join(SENTENCES), 70).replace("\n", "\r\n").encode("utf-16"),
        ),
        ("utf16.txt", "\n".join(SENTENCES).encode("utf-16")),
        ("lines.txt.gz", gzip.compress("\n".join(SENTENCES).encode())),
        ("rows.csv", "id;Text\n" + "".join(f'1;"{one}"\n' for one in SENTENCES)),
        ("rows.jsonl", "".join(json.dumps({"body": one}) + "\n" for one in SENTENCES)),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_every_layout_gives_the_same_sentences(tmp_path, name, content):
    found = read(tmp_path, content, name)
    assert [(one.text, one.is_quoted) for one in found] == [(one, False) for one in SENTENCES]


def test_lines_without_a_full_stop_are_not_joined(tmp_path):
    lines = ["A Heading", "He left early.", "she said so", "He came back the next day by train."]
    assert [one.text for one in read(tmp_path, "\n".join(lines))] == lines


def test_gutenberg_licence_goes_and_line_numbers_hold(tmp_path):
    mark = "*** {} OF THE PROJECT GUTENBERG EBOOK X ***"
    text = f"He may copy it.\n{mark.format('START')}\n\nShe left.\n\n{mark.format('END')}\nHe may."
    assert [(one.text, one.place) for one in read(tmp_path, f"{text}\n{text}")] == [
        ("She left.", "text.txt, line 4"),
        ("She left.", "text.txt, line 11"),
    ]


@pytest.mark.parametrize("marks", ["“”", '""', "‘’", "''"])
def test_speech_is_quoted_to_its_last_sentence(tmp_path, marks):
    text = "He rose. {}She is late. She's ill. She sleeps.{} He sat.".format(*marks)
    assert [one.is_quoted for one in read(tmp_path, text)] == [False, True, True, True, False]


def test_a_column_is_chosen_by_name(tmp_path):
    table = "id,Plot Summary\n1,She left. He stayed.\n2,\n"
    found = read(tmp_path, table, "t.csv", "plot summary")
    assert [(one.text, one.place) for one in found] == [
        ("She left.", "t.csv, line 2"),
        ("He stayed.", "t.csv, line 2"),
        ("", "t.csv, line 3"),
    ]
    with pytest.raises(InputError, match=r"found 'id', 'plot_summary'.*--column"):
        read(tmp_path, table, "t.csv")


def test_a_dataset_file_is_not_taken_for_text(tmp_path):
    with pytest.raises(InputError, match=r"line 1: sentence: expected text.*name its folder"):
        read(tmp_path, '{"sentence": ["She", "left"], "target": 0}', "train.jsonl")


@given(st.text(" .!?\"'aAhe\n"))
def test_sentences_cover_the_text(text):
    assert "".join(text[start:end] for start, end in sentence_spans(text)) == text
