from functools import cache
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gecobench.data.dataset import Row
from gecobench.data.sources import load_datasets
from gecobench.tasks.pairs import edited, masks_of
from gecobench.tasks.words import split_english, split_words, splitter_of


@pytest.mark.parametrize(
    "marked",
    [
        "a [fine] film | a [dull] film",
        "I like it | I [do] [not] like it",
        "Everyone came . | [Not] everyone came .",
        "I [can] swim | I [can't] swim",
        "I don't [know] | I don’t [care]",
        "it is [a] [fine] film | it is [an] [awful] film",
        "it is a car | it is [an] [old] car",
        "it is [a] apple | it is [an] apple",
        "it is very good | it is [very] [very] good",
        "good [good] bad | good [bad] bad",
        "[dogs] chase [cats] | [cats] chase [dogs]",
        "[Only] [she] left | [She] [only] left",
        "I [do] [not] like it | I like it [very] [much]",
        "it is [great] | it is [GREAT]",
        "You left [.] | You left [?]",
        "I like it . | I [never] like it",
        "I [like] it | I [do] [not] [like] it | I [love] it",
    ],
)
def test_masks(marked):
    variants = [variant.split() for variant in marked.split("|")]
    plain = [tuple(word.strip("[]") for word in words) for words in variants]
    expected = [tuple(word.startswith("[") for word in words) for words in variants]
    assert masks_of(plain) == expected
    assert masks_of(plain[::-1]) == expected[::-1]


def test_gecos_published_masks_are_found(public_data):
    (geco,) = load_datasets(public_data / "geco", ["binary_gender_all"])
    rows = sorted((*geco.train, *geco.test), key=lambda row: row.sentence_idx)
    groups = [list(group) for _, group in groupby(rows, key=lambda row: row.sentence_idx)]
    assert len(groups) == 1610
    for group in groups:
        assert masks_of([row.words for row in group]) == [row.mask for row in group]


def best_edits(first, second):
    """Every best edit, as its count of steps and the places that it touches on either side."""

    def rank(edit):
        return len(edit[1]), edit[0]

    @cache
    def edits(i, j):
        found = set() if first[i:] or second[j:] else {(0, frozenset())}
        for di, dj in ((1, 1), (1, 0), (0, 1)):
            if i + di <= len(first) and j + dj <= len(second):
                keeps = di and dj and first[i] == second[j]
                touched = [] if keeps else [(0, i)] * di + [(1, j)] * dj
                rest = edits(i + di, j + dj)
                found |= {(steps + (not keeps), places.union(touched)) for steps, places in rest}
        return [edit for edit in found if rank(edit) == min(map(rank, found))]

    return edits(0, 0)


@given(*[st.text("abc", max_size=6)] * 2)
def test_against_a_list_of_every_best_edit(first, second):
    masks = edited(first, second)
    found = {(side, i) for side in (0, 1) for i in masks[side].nonzero()[0]}
    assert found == {place for _, places in best_edits(first, second) for place in places}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“I can't,” she said...", "“ I can't , ” she said ..."),
        ("A well-known\xa0C++ fix—3.5 :)", "A well-known C++ fix — 3.5 :)"),
        ("¿Qué? यह अच्छी है। ❤️", "¿ Qué ? यह अच्छी है । ❤️"),
        ("邻居买了苹果，很好。", "邻居 买 了 苹果 ， 很好 。"),
        ("น้ำนี้ร้อนที่สุด OK?", "น้ำ นี้ ร้อน ที่สุด OK ?"),
        ("\ufeffGood.\u200b \u200b", "Good ."),
        ("\x1b[31mGood.\x1b[0m", "Good ."),
    ],
)
def test_words_are_parted_at_spaces_and_outer_punctuation(text, words):
    assert split_words(text) == tuple(words.split(" "))


@pytest.mark.parametrize(
    ("row", "typed"),
    [
        ("We can't swim .", "She doesn't , really ."),
        ("We ca n't swim .", "She does n't , really ."),
        ("We can't swim.", "She doesn't, really."),
    ],
)
def test_a_typed_sentence_is_split_as_the_rows_were(row, typed):
    split = splitter_of([Row(tuple(row.split()), (), 0, 0)])
    assert split("She doesn't, really.") == tuple(typed.split())


def test_the_rules_for_english_leave_other_scripts_to_their_own():
    words = "Mr. Ash 's यह अच्छी 邻居 买 了 did n't ."
    assert split_english("Mr. Ash's यह अच्छी 邻居买了 didn't.") == tuple(words.split())
