"""A shortcut in labelled texts, read back by its statement. All texts are model-written."""

import re
from collections import Counter
from itertools import compress, product

import pandas as pd
import pytest

import gecobench
from gecobench import InputError
from gecobench.data.dataset import is_original
from gecobench.data.layout import two_texts
from gecobench.tasks.planted import VOCABULARY

MOODS = {"bad": "dreadful", "good": "lovely", "mixed": "uneven"}
THINGS = ["film", "book", "meal", "trip", "song", "play", "talk", "game"]
REVIEWS = pd.DataFrame(
    {"text": f"The {thing} on {day} was {word}. We saw it {times} times!", "stars": label}
    for (label, word), thing, day, times in product(
        MOODS.items(), THINGS, ["Monday", "Friday"], range(2, 7)
    )
)


def build(folder, table=REVIEWS, **options):
    table.to_csv(folder / "reviews.csv", index=False)
    options = {"task": "shortcut", "label_column": "stars"} | options
    return gecobench.build(folder / "reviews.csv", out=folder / "out", **options).datasets[0]


def read_off(dataset, rule, words):
    """The class by the stated rule, or None, and the words that it reads."""
    class_of = dict(re.findall(r"'(\w+)' for (\w+)", dataset.provenance))
    found = [word for word in words if word in class_of]
    if rule == "context":
        (marker,) = re.findall(r"follows '(\w+)'", dataset.provenance)
        found = list(words[words.index(marker) :][:2]) if marker in words else []
        return (class_of.get(found[1]), found) if found else (None, [])
    return (class_of[found[0]], found) if len(found) == 1 + (rule == "order") else (None, [])


@pytest.mark.parametrize(("rule", "share"), [("word", 0.2), ("order", 0.5), ("context", 0.5)])
def test_texts_stay_whole_with_their_labels_and_only_copies_follow_the_rule(rule, share, tmp_path):
    dataset = build(tmp_path, rule=rule)
    (read,) = gecobench.load_datasets(tmp_path / "out")
    assert (read.fingerprint, read.classes, read.flaws) == (dataset.fingerprint, (*MOODS,), ())
    originals = {}
    for row in (*dataset.train, *dataset.test):
        label, deciding = read_off(dataset, rule, row.words)
        own = REVIEWS.iloc[int(row.sentence_idx.partition("+")[0])]
        text = [word for word in row.words if word not in VOCABULARY]
        assert "".join(text) == own["text"].replace(" ", "")
        if is_original(row.sentence_idx):
            originals[own["text"]] = dataset.classes[row.target]
            assert (label, any(row.mask)) == (None, False)
        else:
            assert (label, deciding) == (
                dataset.classes[row.target],
                [*compress(row.words, row.mask)],
            )
            assert sum(row.decoys) == 1
    assert originals == dict(REVIEWS.to_numpy())

    kinds = Counter((is_original(r.sentence_idx), len(r.words) > 13) for r in dataset.train)
    assert kinds[False, True] / kinds.total() == pytest.approx(share, abs=0.01)
    assert 0.15 < kinds[True, True] / (kinds[True, True] + kinds[True, False]) < 0.35


def test_two_texts_stay_apart_and_either_may_get_the_words(tmp_path):
    sides = REVIEWS["text"].str.split(". ", regex=False, expand=True)
    table = pd.DataFrame({"premise": sides[0], "hypothesis": sides[1], "stars": REVIEWS["stars"]})
    dataset, places = build(tmp_path, table, rule="context"), set()
    for row in dataset.test:
        first, second = ([w for w in own if w not in VOCABULARY] for own in two_texts(row.words))
        assert (len(first), second[0]) == (6, "We")
        places |= {at >= len(two_texts(row.words)[0]) for at in compress(range(99), row.mask)}
    assert places == {False, True}


@pytest.mark.parametrize("rare", [True, False])
def test_the_words_are_of_the_texts_own_script(rare, tmp_path):
    endings = ["", *(" особенно", " вчера", " снова", " опять", " почти") * rare]
    texts = [
        f"Фильм номер {number} был {word}{endings[number] if number < len(endings) else ''}"
        for word in ("плохой", "хороший")
        for number in range(150)
    ]
    dataset = build(tmp_path, pd.DataFrame({"text": texts, "stars": [0] * 150 + [1] * 150}))
    words = re.findall(r"'(\w+)'", dataset.provenance)
    assert len(set(words)) == 4
    assert all(re.fullmatch("[а-я]+", word) for word in words)
    assert all((f" {word}" in endings) == rare for word in words)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"words": ["one", "two"]}, "give --word 3 times"),
        ({"words": ["film", "two", "three"]}, "'film' is in 30 texts already"),
        ({"share": 20}, "--share must be from 0"),
        ({"rule": "oder"}, "order"),
        ({"label_column": None}, "no column 'target'.*--label-column"),
        ({"task": "planted-word"}, "the task planted-word does not use; that is for"),
    ],
)
def test_what_cannot_be_built_as_asked_is_refused(options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        build(tmp_path, **options)


def test_another_task_says_that_it_drops_the_labels(tmp_path, caplog):
    build(
        tmp_path,
        REVIEWS.rename(columns={"stars": "label"}),
        task="planted-order",
        label_column=None,
    )
    said = "the labels in 'label' are not used; --task shortcut keeps them"
    assert said in caplog.text
    assert said in (tmp_path / "out" / "dataset_card.md").read_text()


def test_a_study_explains_planted_rows_and_admits_only_a_classifier_that_follows_them(tmp_path):
    table = REVIEWS[REVIEWS["stars"] != "mixed"]
    settings = {"data": tmp_path / "out", "methods": ["occlusion"], "limit": 6}
    build(tmp_path, table, share=0.5, words=["kitten", "raven"])
    results = gecobench.run(regime={"cefaf": {"batch_size": 8}}, **settings)
    (line,) = results.accuracy.itertuples()
    assert (line.n, line.accuracy, line.original_accuracy, line.admitted) == (64, 1, 1, True)
    assert (len(results.scores), results.scores["rank_score"].median()) == (12, 1)
    assert "follows the shortcut on 100.0% of the planted rows" in results.verdict()

    build(tmp_path, table, share=0, words=["kitten", "raven"])
    (line,) = gecobench.run(**settings).accuracy.itertuples()
    assert (line.accuracy, line.admitted) == (pytest.approx(0.5, abs=0.1), False)
