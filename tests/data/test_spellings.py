"""A label, id or split that looks like another is that one, or is refused."""

import re

import pytest

from gecobench.data.sources import read_dataset
from gecobench.errors import InputError
from gecobench.results.external import read_attributions, read_file
from tests.data.samples import SAMPLE, content, records, save, without


@pytest.fixture
def read(tmp_path):
    return lambda rows: read_dataset(save(tmp_path / "rows.jsonl", rows))


def labelled(labels, *, paired=False):
    """Training rows with these labels, and a test row."""
    row = {"text": "a b", "mask": "1 0"}
    rows = [{**row, "label": label, "split": "train"} for label in labels]
    rows.append({**rows[-1], "split": "test"})
    return [{**row, "pair_id": i // 2} for i, row in enumerate(rows)] if paired else rows


@pytest.mark.parametrize(
    "change",
    [
        {"gender": "fe\u200bmale"},
        {"gender": "f\u0435m\u0430le"},
        {"gender": "\uff46emale\xa0\u2060"},
        {"gender": "\x1b[32mfemale\x1b[0m"},
        {"target": "0\u200b"},
        {"sentence_idx": "\ufeff0"},
        {"sentence_idx": "\uff10"},
        {"split": "tr\u0430in\u200e"},
    ],
    ids=ascii,
)
def test_the_same_text_to_a_reader_gives_the_clean_result(read, change):
    assert content(read(records(**change))) == content(SAMPLE)
    if "target" not in change:
        assert content(read(without(records(**change), "target"))) == content(SAMPLE)


def test_the_plainest_spelling_is_kept_however_rare(read):
    labels = ["cafe\u0301", "cafe\u0301", "café", "p\u043e\u0441\u0442", "рост", "a\xa0b", "a b"]
    assert read(labelled(labels)).classes == ("a b", "café", "рост")


def test_a_spelling_without_a_rival_stays(read):
    labels = ("cafe\u0301", "می\u200cروم", "❤\ufe0f")
    assert read(labelled(labels)).classes == labels


@pytest.mark.parametrize(
    "slip",
    [
        "femal",
        "femmale",
        "femlae",
        "femail",
        "fema1e",
        "Femal",
        "female.",
        '"female"',
        "fe male",
        "**female**",
        "<b>female</b>",
        "female?!",
    ],
)
@pytest.mark.parametrize("target", ["target", "label", None])
def test_a_slip_is_refused_with_its_row(read, slip, target):
    rows = [{**row, target or "number": row.pop("target")} for row in records(gender=slip)]
    with pytest.raises(
        InputError, match=re.escape(f"line 1: the label {slip!r} looks like a slip")
    ):
        read(without(rows, "target") if target != "target" else rows)


@pytest.mark.parametrize(
    ("labels", "paired", "slip"),
    [
        (["yes", "no"] * 5 + ["ys", "no"], False, "ys"),
        (["<=50K", "<=50K.", ">50K"] * 5, False, "<=50K."),
        (["non-binary", "nonbinary", "male"] * 5, False, "non-binary"),
        (["positive", "negative"] * 5 + ["postive", "negative"] * 4, True, "postive"),
        ([0, 1] * 5 + [11, 0], False, "11"),
    ],
)
def test_slips_in_short_words_in_numbers_and_in_many_rows(read, labels, paired, slip):
    with pytest.raises(InputError, match=f"the label {slip!r} looks like a slip"):
        read(labelled(labels, paired=paired))


@pytest.mark.parametrize(
    "counts",
    [
        {"male": 30, "female": 1},
        {"true": 30, "untrue": 1},
        {"typical": 30, "atypical": 1},
        {"class1": 30, "class2": 1, "class12": 1},
        {"type_a": 30, "type_b": 1},
        {"stage II": 30, "stage III": 1},
        {"grade A": 30, "grade A+": 1, "grade A-": 1},
        {"C": 30, "C++": 1, "C#": 1},
        {"1.5": 30, "15": 30, "x": 30},
        {"sad": 30, "mad": 4, "bad": 4},
        {"Iceland": 8, "Ireland": 12},
        {"正面": 30, "负面": 1},
        {f"{verb}_{thing}": 1 + len(verb) for verb in ("get", "set") for thing in ("car", "card")},
    ],
    ids=lambda counts: next(iter(counts)),
)
def test_real_classes_may_look_alike(read, counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    assert set(read(labelled(labels)).classes) == set(counts)


def test_a_slip_in_a_gender_column_that_is_not_the_label_does_no_harm(read):
    rows = [{**row, "gender": "female"} for row in labelled([0, 1] * 5)]
    rows[0]["gender"] = "femal"
    assert read(rows).classes == ("0", "1")


@pytest.mark.parametrize("slip", ["Pair0", "pair0.", "'pair0'", "piar0", "pair 0"])
def test_a_slip_in_an_id_is_refused(read, slip):
    rows = [{**row, "sentence_idx": f"pair{row['sentence_idx']}"} for row in records()]
    rows[0]["sentence_idx"] = slip
    with pytest.raises(InputError, match=f"line 2: the ids 'pair0' and {slip!r} .*line 1"):
        read(rows)


def test_attributions_may_spell_ids_and_classes_otherwise(tmp_path):
    row = SAMPLE.test[0]
    given = {"sentence_idx": "4\u200b", "target": "f\u0435male", "attribution": row.mask}
    path = save(tmp_path / "a.jsonl", [given])
    table = read_attributions(path, read_file(path), SAMPLE).table
    assert (table.sentence_idx[0], table.target[0]) == (row.sentence_idx, row.target)
