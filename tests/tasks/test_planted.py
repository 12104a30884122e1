"""The planted rules, read back from the sentences by code that knows only their statements."""

import re
from collections import Counter
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gecobench import suite
from gecobench.data.dataset import are_twins, is_shared, sample_groups
from gecobench.data.sources import load_datasets, read_dataset
from gecobench.data.writing import write_dataset
from gecobench.tasks.planted import RULES, VOCABULARY, plant

WORDS = st.lists(st.sampled_from(["A", "tin", "roof", "'s", ",", "leaks", "."]), min_size=1)
TEXT = {idx: ("Rain", "fell", "on", "roof", str(idx), ".") for idx in range(40)}


@pytest.fixture(scope="module")
def datasets():
    return {dataset.name: dataset for dataset in load_datasets("suite-decoders")}


def read_off(dataset, words):
    """The class, and the positions that the rule reads."""
    first, second, *marker = re.findall("'([a-z]+)'", dataset.provenance.partition(";")[0])
    found = [i for i, word in enumerate(words) if word in (first, second)]
    if marker:
        found = [words.index(marker[0]) + 1, words.index(marker[0])]
    return [first, second].index(words[found[0]]), set(found)


@given(st.sampled_from(list(RULES)), WORDS, st.integers(0, 99))
def test_the_rule_gives_the_class_and_the_mask_and_the_sentence_stays(task, sentence, seed):
    for dataset in plant(task, {0: sentence}, {1: sentence}, seed):
        for row in dataset.train + dataset.test:
            masked = {i for i, is_masked in enumerate(row.mask) if is_masked}
            assert read_off(dataset, row.words) == (row.target, masked)
            assert [word for word in row.words if word not in VOCABULARY] == sentence
        for _, (a, b) in groupby(dataset.test, lambda row: row.sentence_idx):
            assert all(x == y or m for x, y, m in zip(a.words, b.words, a.mask, strict=True))


def test_a_planted_word_is_as_common_in_each_class_unless_it_is_masked(datasets):
    for dataset in (own for own in datasets.values() if own.task in RULES):
        counts = Counter(
            (word, row.target)
            for row in dataset.train
            for word, masked in zip(row.words, row.mask, strict=True)
            if word in VOCABULARY and not masked
        )
        assert counts
        assert all(counts[word, 0] == counts[word, 1] for word, _ in counts)


def test_twins_explain_the_same_sentences_and_agree_on_half(datasets):
    twins = datasets["planted_word_a"], datasets["planted_word_b"]
    for limit in (None, 60):
        a, b = ({row.words: row for row in sample_groups(own.test, limit)} for own in twins)
        assert a.keys() == b.keys()
        agreed = {words for words in a if a[words].target == b[words].target}
        assert 2 * len(agreed) == len(a)
        assert agreed == {w for w, row in a.items() if is_shared(row.sentence_idx, row.target)}


def test_only_the_two_datasets_of_one_planting_are_twins(tmp_path):
    (a, b), (_, other) = (plant("planted-word", TEXT, TEXT, seed) for seed in (0, 1))
    write_dataset(b, tmp_path)
    assert are_twins(a, read_dataset(tmp_path))
    assert not are_twins(a, a)
    assert not are_twins(a, other)


def test_a_text_that_has_every_word_loses_only_the_sentences_with_the_drawn_ones():
    text = TEXT | {
        100 + i: ("A", f"{word.title()}-green", ".") for i, word in enumerate(VOCABULARY)
    }
    (dataset,) = plant("planted-order", text, TEXT, 0)
    assert len(dataset.train) == 2 * (len(text) - RULES["planted-order"].words)


def test_the_suite_never_changes_within_a_version(datasets):
    assert {name: own.fingerprint for name, own in datasets.items()} == suite.FINGERPRINTS


def test_a_redraw_changes_the_planted_words_and_nothing_else(datasets):
    for dataset in load_datasets("suite", redraw=7):
        usual = datasets[dataset.name]
        assert (dataset.fingerprint != usual.fingerprint) == (dataset.task in RULES)
        if dataset.task in RULES:
            words = (set(re.findall("'([a-z]+)'", own.provenance)) for own in (dataset, usual))
            assert set.isdisjoint(*words)


def test_agreement_varies_only_the_subject_and_its_splits_share_no_noun(datasets):
    subjects = []
    for rows in (datasets["agreement"].train, datasets["agreement"].test):
        pairs = list(zip(rows[::2], rows[1::2], strict=True))
        assert all(sum(one.mask) == 1 for one, _ in pairs)
        nouns = {tuple(row.words[row.mask.index(True)] for row in pair) for pair in pairs}
        assert all(many.endswith(("s", "ren")) and many[:3] == one[:3] for one, many in nouns)
        subjects.append({form for noun in nouns for form in noun})
        # Neither its place nor the nearest noun's number gives the subject away.
        places = Counter(one.mask.index(True) for one, _ in pairs)
        assert max(places.values()) < len(pairs) / 4
        last = [one.words[-1] for one, _ in pairs if one.words[-2] == "the"]
        assert 0.35 < sum(word.endswith("s") for word in last) / len(last) < 0.65
    assert not subjects[1] & {word for row in datasets["agreement"].train for word in row.words}
    assert not subjects[0] & {word for row in datasets["agreement"].test for word in row.words}
