"""From records to a dataset: labels, groups, splits, flaws and refusals."""

import pytest

from gecobench.data.sources import read_dataset
from gecobench.errors import InputError
from tests.data.samples import ROWS, SAMPLE, content, records, save, without


@pytest.fixture
def read(tmp_path):
    return lambda rows: read_dataset(save(tmp_path / "rows.jsonl", rows))


def labelled(*labels):
    rows = without(records(), "gender", "target")
    return [{**row, "label": labels[index % len(labels)]} for index, row in enumerate(rows)]


def flaws(dataset):
    return {flaw.kind: flaw.rows for flaw in dataset.flaws}


@pytest.mark.parametrize(
    ("labels", "classes", "targets"),
    [
        (("spam", "Ham"), ("Ham", "spam"), [1, 0]),
        (("MALE", " Female"), ("female", "male"), [1, 0]),
        (("否", "none"), ("none", "否"), [1, 0]),
        ((True, False), ("False", "True"), [1, 0]),
        (("2", "3+"), ("2", "3+"), [0, 1]),
        ((10, 9), ("9", "10"), [1, 0]),
    ],
)
def test_any_class_names(read, labels, classes, targets):
    dataset = read(labelled(*labels))
    assert dataset.classes == classes
    assert [row.target for row in dataset.train[:2]] == targets


def test_renumbered_labels_are_reported(read):
    dataset = read(labelled(-1, 1))
    assert dataset.label_numbers == (-1, 1)
    assert [flaw.treatment for flaw in dataset.flaws] == ["-1 is target 0, 1 is target 1"]


def test_numbers_keep_their_meaning_when_names_are_in_another_order(read):
    rows = [{**row, "target": 1 - row["target"]} for row in records()]
    dataset = read(rows)
    assert dataset.classes == ("male", "female")
    assert dataset.classes[dataset.train[0].target] == "female"


def test_a_gender_column_does_not_name_unrelated_labels(read):
    rows = [{**row, "gender": "female"} for row in labelled(0, 1)]
    assert read(rows).classes == ("0", "1")


def test_the_group_id_wins_over_a_row_id(read):
    rows = [
        {**row, "sentence_id": index, "pair_id": index // 2}
        for index, row in enumerate(without(records(), "sentence_idx"))
    ]
    assert content(read(rows)) == content(SAMPLE)


def test_ids_that_differ_as_text_stay_different(read):
    ids = ["7", "07", "a", "b", "c", "d"]
    dataset = read([{**row, "sentence_idx": ids[row["sentence_idx"]]} for row in records()])
    assert [row.sentence_idx for row in dataset.train[::2]] == ids[:4]


def test_a_file_without_splits_is_split_by_group_whatever_its_order(read):
    rows = without(records(), "split")
    dataset = read(rows)
    assert {*dataset.train, *dataset.test} == set(ROWS)
    assert len(dataset.test) == 2
    assert dataset.test[0].sentence_idx == dataset.test[1].sentence_idx
    assert "20% of its groups" in dataset.provenance
    assert read(rows[::-1]).fingerprint == dataset.fingerprint


def test_what_happens_to_a_validation_split_is_stated(read):
    rows = records()
    rows[0]["split"] = rows[1]["split"] = "dev"
    assert read(rows).train == SAMPLE.train[2:]
    assert "validation split (2 rows) is not used" in read(rows).provenance
    assert read(rows[:8]).test == SAMPLE.train[:2]
    assert "serves as the test split" in read(rows[:8]).provenance


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"ground_truth": [0] * 7}, "empty mask"),
        ({"ground_truth": None}, "empty mask"),
        ({"sentence": ["She", " ", *"abcde"]}, "whitespace-only word"),
    ],
)
def test_a_flawed_row_is_kept_and_reported(read, change, kind):
    dataset = read(records(**change))
    assert flaws(dataset) == {kind: (("train", 0, 0),)}
    assert len(dataset.train[0].words) == len(dataset.train[0].mask) == 7


@pytest.mark.parametrize(("length", "kind"), [(8, "longer"), (6, "shorter")])
def test_a_mask_of_the_wrong_length_takes_its_group_out(read, length, kind):
    dataset = read(records(ground_truth=[1] * length))
    assert flaws(dataset) == {f"mask {kind} than the sentence": (("train", 0, 0),)}
    assert dataset.train == SAMPLE.train[2:]


def test_one_text_with_two_labels(read):
    dataset = read(records(sentence=ROWS[1].words))
    assert flaws(dataset) == {"text also has another label": (("train", 0, 0), ("train", 0, 1))}


def test_a_mistyped_id_shows_as_broken_groups(read):
    dataset = read(records(sentence_idx=99))
    assert flaws(dataset) == {"group lacks a class": (("train", 99, 0), ("train", 0, 1))}


def test_rows_without_groups_have_that_one_flaw(read):
    dataset = read(without(records(), "sentence_idx"))
    assert list(flaws(dataset)) == ["no sentence_idx"]
    assert [row.sentence_idx for row in (*dataset.train, *dataset.test)] == list(range(12))


def test_a_class_that_is_never_tested(read):
    dataset = read([row for row in records() if (row["split"], row["target"]) != ("test", 1)])
    assert len(flaws(dataset)["class missing from the test split"]) == 4


def every(**columns):
    return [{**row, **columns} for row in records()]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (records(ground_truth=[0.5] * 7), "line 1: ground_truth: expected 0 or 1.*0.5"),
        (records(ground_truth="1,0 0,0"), "line 1: ground_truth: '0 0' is not a number"),
        (records(sentence=["She", 7]), "line 1: sentence: every word must be text"),
        (records(sentence=[" "]), "line 1: the sentence has no words"),
        (records(sentence="['She' 'opened' ... 'left']"), "line 1: .*cut short"),
        (records(sentence="*" + str(list(ROWS[0].words))), "line 1: sentence: not a list"),
        (records(target=None), "line 1: target: no value"),
        (records(target="n/a"), "line 1: the label 'n/a' looks like a missing value"),
        (records(target="O"), "line 1: the label 'O' stands among whole numbers"),
        (records(gender="male"), "line 2: target 1 has gender 'male', but target 0"),
        (records(sentence_idx="#REF!"), "line 1: sentence_idx: '#REF!' looks like a missing"),
        (records(sentence_idx=1), "line 3: sentence_idx 1 already has a row .*line 1"),
        (records(split="holdout"), "line 1: the split 'holdout'"),
        (without(records(), "ground_truth"), "no column 'ground_truth'.*found 'sentence'"),
        (labelled("yes", "no", "Yes"), "line 3: .* differ only in letter case"),
        (without(labelled("yes"), "sentence_idx"), "every row has the class 'yes'"),
        (every(label="spam"), "'target' and 'label' give different classes"),
        (without(every(category="news"), "target"), "'gender' and 'category' give different"),
        (every(ground_truth=[1, 0, 0]), "line 1: 7 words but 3 mask values, and 10 of 12"),
        (every(ground_truth=[]), "no test row can be scored"),
        (records()[:8], "the test split has no rows"),
        (records()[:8:2] + records()[8:], "the train split has no row of class 'male'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_place_and_the_cause(read, rows, cause):
    with pytest.raises(InputError, match=f"rows.jsonl.*{cause}"):
        read(rows)
