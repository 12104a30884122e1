"""The twin test, on classifiers that have learnt a planted word."""

import numpy as np
import pytest

import gecobench
from gecobench import InputError
from gecobench.data.writing import write_dataset
from gecobench.suite import BERT_TINY
from gecobench.tasks.planted import VOCABULARY, plant


def pronouns(words, target):
    return [word in ("she", "he") for word in words]


def planted_words(model, words, target):
    return [(word in VOCABULARY) * (1 + len(word)) for word in words]


def test_only_a_method_that_reads_the_classifier_passes(tmp_path):
    things = ["key", "map", "hat", "cup", "box", "pen", "bag", "coat"]
    text = [("Then", "she", "put", "a", a, "by", "the", b, ".") for a in things for b in things]
    train, test = dict(enumerate(text[:52])), dict(enumerate(text[52:], 52))
    for task in ("planted-word", "planted-order"):
        for dataset in plant(task, train, test, 0):
            write_dataset(dataset, tmp_path / "data" / dataset.name)
    results = gecobench.run(
        data=tmp_path / "data",
        model=BERT_TINY.model,
        regimes="ola",
        regime={"ola": {"batch_size": 16, "epochs": 5}},
        methods=["occlusion", "saliency", "gradient-l2", "random", pronouns, planted_words],
        limit="all",
    )
    ranking = results.ranking().set_index("method")
    blind = ranking.loc[["random", "pronouns", "planted_words"]]
    assert blind["twin_test"].tolist() == [0.5] * 3
    assert blind["rank"].isna().all()
    assert "planted_words is not ranked" in results.verdict()
    assert "fails the twin test (0.500" in ranking.at["planted_words", "note"]
    assert ranking.at["occlusion", "twin_test"] > 0.95

    rows = results.scores.query("method == 'saliency'").merge(results.words).merge(results.masks)
    rows = rows.assign(text=rows["words"].map(" ".join), at=rows["mask"].map(np.argmax))
    a, b = (rows[rows["dataset"] == f"planted_word_{twin}"] for twin in "ab")
    both = a.merge(b, on=["text", "prediction"])
    wins = [r.attribution_x[r.at_x] > r.attribution_x[r.at_y] for r in both.itertuples()]
    wins += [r.attribution_y[r.at_y] > r.attribution_y[r.at_x] for r in both.itertuples()]
    assert len(both) == 24
    assert ranking.at["saliency", "twin_test"] == pytest.approx(np.mean(wins))

    # One attention layer without positions cannot tell an order.
    assert list(results.not_admitted) == [("planted_order", BERT_TINY.model, "ola")]
    assert results.run["datasets"]["planted_order"]["mask"] == "all"
    one_twin = results.select(datasets="planted_word_a").ranking().set_index("method")
    assert one_twin.at["planted_words", "twin_test"] == 0.5


def test_a_redraw_needs_the_suite():
    with pytest.raises(InputError, match="planted words of the suite"):
        gecobench.run(redraw=3)
