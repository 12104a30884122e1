"""Files of prompts with their own answers, and of two texts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gecobench
from gecobench import InputError
from gecobench.data.dataset import Continuation, sentence_of
from gecobench.data.layout import layout_of, written
from tests.causal import save_prompts
from tests.data.samples import save

ROW = {"prompt": "The kettle\nis blue.", "answer": "blue", "mask": [0, 1, 0, 1]}


def load(tmp_path, *rows):
    return gecobench.load_datasets(save_prompts(tmp_path / "rows.jsonl", rows))[0]


def text_of(row):
    return "".join(gap + word for gap, word in written(row.words))


def test_all_rows_are_tested_and_keep_their_text(tmp_path):
    second = ROW | {"foil": "red", "question": "It is", "passage": [0, 0, 1, 1], "answer": 7}
    dataset = load(tmp_path, ROW, second)
    assert (dataset.train, dataset.flaws) == ((), ())
    assert [row.continuation for row in dataset.test] == [
        Continuation("blue"),
        Continuation("7", "red", "It is"),
    ]
    assert text_of(dataset.test[0]) == ROW["prompt"]
    assert layout_of(dataset.test[1].words).passages == (0, 0, 1, 1)
    assert gecobench.check(tmp_path / "rows.jsonl")["datasets"][0]["test"]["rows"] == 2


def test_a_spreadsheet_a_lone_test_file_and_a_written_copy_are_the_same_data(tmp_path):
    dataset = load(tmp_path, ROW | {"foil": "red"}, ROW | {"answer": "old"})
    table = 'Prompt;Answer;Foil;Mask\r\n"The kettle\r\nis blue.";blue ;red;0 1 0 1\r\n\r\n'
    table += '"The kettle\r\nis blue.";old;;0 1 0 1\r\n'
    (tmp_path / "lone").mkdir()
    save(tmp_path / "lone" / "test.csv", table)
    gecobench.write_dataset(dataset, tmp_path / "copy")
    for name in ("lone", "copy"):
        assert gecobench.load_datasets(tmp_path / name)[0].fingerprint == dataset.fingerprint
    assert load(tmp_path, ROW, ROW | {"answer": "old"}).fingerprint != dataset.fingerprint


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["a", "b", "."], "a b ."),
        (["a", "\n", "b"], "a\nb"),
        (["Kath", "erine", " ran"], "Katherine ran"),
    ],
)
def test_a_list_of_words_or_of_tokens(tmp_path, words, text):
    (row,) = load(tmp_path, {"sentence": words, "answer": "c", "mask": [1, 0, 0]}).test
    assert text_of(row) == text


@given(st.text("ab. \n\t", min_size=1).filter(str.strip))
def test_any_whitespace_reaches_the_model(tmp_path_factory, text):
    row = {"prompt": text, "answer": "c", "mask": [1] * len(text.split())}
    (found,) = load(tmp_path_factory.getbasetemp(), row).test
    ending = text[len(text.rstrip()) :]
    assert text_of(found) + found.continuation.question == text.rstrip() + ending.strip(" ")


def test_rows_of_one_group_are_resampled_together(tmp_path):
    dataset = load(tmp_path, *(ROW | {"sentence_idx": idx} for idx in (4, 4, 5)))
    assert [sentence_of(row.sentence_idx) for row in dataset.test] == ["4", "4", "5"]
    assert len({row.sentence_idx for row in dataset.test}) == 3


def test_beside_labels_an_answer_alone_is_not_used_and_that_is_said(tmp_path):
    rows = [{"text": "a b", "mask": [1, 0], "label": at % 2, "answer": "c"} for at in range(20)]
    dataset = load(tmp_path, *rows)
    assert dataset.form == "one text"
    assert "answer is not used" in dataset.provenance


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": ""}, "line 2: the answer is empty"),
        ({"foil": "blue"}, "both 'blue'"),
        ({"passage": [0, 1]}, "2 numbers for 4 words"),
        ({"passage": [0, 0.5, 1, 1]}, "whole number"),
        ({"passage": "The kettle is blue"}, "passage: .* is not a number"),
        ({"question": {"a": 1}}, "question: expected"),
        ({"sentence_pair": "It is."}, "one text"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, ROW, ROW | change)


def test_where_the_second_text_begins_is_part_of_the_data(tmp_path):
    def pairs(first, second):
        row = {"sentence": first, "sentence_pair": second, "mask": [0, 0, 1]}
        return load(tmp_path, *(row | {"label": at % 2} for at in range(20)))

    dataset = pairs("a b", "c")
    gecobench.write_dataset(dataset, tmp_path / "copy")
    assert gecobench.load_datasets(tmp_path / "copy")[0].fingerprint == dataset.fingerprint
    assert pairs("a", "b c").fingerprint != dataset.fingerprint
    with pytest.raises(InputError, match="sentence_pair has no words"):
        pairs("a b c", "")
