"""Planted tasks, built from a user's text. The rules themselves are tested with the tasks."""

import re

import pytest

import gecobench
from gecobench import InputError
from gecobench.data.check import Leakage, check_dataset
from gecobench.data.dataset import sentence_of
from gecobench.data.sources import load_datasets
from gecobench.tasks.planted import RULES, VOCABULARY

KEPT = [f"Der Zug Nummer {number} hält <hier> nicht." for number in range(20)]
SKIPPED = {"* * *": "no text", "Und" + " weiter" * 30: "too long", KEPT[0].upper(): "duplicate"}


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("\n\n".join([*KEPT, *SKIPPED]), encoding="utf-8")
    return path


@pytest.mark.parametrize("task", RULES)
def test_a_build_is_sound_and_its_page_shows_each_rows_own_mask(text, tmp_path, task):
    result = gecobench.build(text, out=tmp_path / "out", task=task, provenance="Mine.")
    datasets = load_datasets(tmp_path / "out")
    assert datasets == list(result.datasets)
    assert len(datasets) == (2 if task == "planted-word" else 1)
    assert {one.source.text: one.reason for one in result.skipped} == SKIPPED

    page = (tmp_path / "out" / "review.html").read_text("utf-8")
    lines = re.findall(r"<th>(first|second)</th><td>(.*) </td>", page)
    expected = []
    for dataset in datasets:
        check = check_dataset(dataset)
        assert (check.task, check.flaws, check.associated_words) == (task, (), ())
        assert check.leakage == Leakage((), (), ())
        assert re.match("Mine. Words were planted", dataset.provenance)
        assert dataset.provenance.replace("'", "&#39;") in page
        for row in (*dataset.train, *dataset.test):
            own = " ".join(word for word in row.words if word not in VOCABULARY)
            assert own == KEPT[int(sentence_of(row.sentence_idx))].replace(".", " .")
            pairs = zip(row.words, row.mask, strict=True)
            line = " ".join(f'<mark class="masked">{w}</mark>' if m else w for w, m in pairs)
            expected.append((dataset.classes[row.target], line.replace("<hier>", "&lt;hier&gt;")))
    assert sorted(lines) == sorted(expected)


def test_the_seed_decides_the_words_and_the_split(text, tmp_path):
    first, again, other = (
        gecobench.build(text, out=tmp_path / "out", task="planted-order", seed=seed).datasets[0]
        for seed in (3, 3, 4)
    )
    assert first == again
    assert first.provenance.partition(":")[2] != other.provenance.partition(":")[2]
    assert {row.sentence_idx for row in first.test} != {row.sentence_idx for row in other.test}


def test_a_sentence_with_a_planted_word_is_listed(text, tmp_path):
    text.write_text("\n\n".join(f"One {word} fell." for word in VOCABULARY))
    result = gecobench.build(text, out=tmp_path / "out", task="planted-context")
    assert result.reasons == [("has one of the planted words", 3)]
    assert all(
        one.source.text.split()[1] in result.datasets[0].provenance for one in result.skipped
    )


def test_what_is_refused(text, tmp_path):
    out = tmp_path / "out"
    gecobench.build(text, out=out, task="planted-word")
    for inputs, task, cause in [
        (text, "planted-order", "planted_word_a: is from an earlier build"),
        (text, "gender", "planted_word_a: is from an earlier build"),
        (text, "planted-wort", "Did you mean 'planted-word'"),
        (tmp_path, "planted-word", "is a folder"),
        ([], "planted-word", "no input"),
    ]:
        with pytest.raises(InputError, match=cause):
            gecobench.build(inputs, out=out, task=task)
    with pytest.raises(InputError, match=r"0 of 23 sentences are usable.*too long"):
        gecobench.build(text, out=out, task="planted-word", max_tokens=2)
