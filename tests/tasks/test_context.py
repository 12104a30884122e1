"""The context tasks' rules, read back from the prompts by code that knows only their statements."""

import re
from collections import Counter
from itertools import compress, groupby

import pytest

import gecobench
from gecobench import InputError
from gecobench.data.dataset import are_twins, is_shared
from gecobench.data.layout import layout_of, written
from gecobench.tasks.context import generate


def passages_of(row):
    numbered = zip(layout_of(row.words).passages, row.words, strict=True)
    return [[word for _, word in own] for _, own in groupby(numbered, lambda pair: pair[0])]


@pytest.mark.parametrize("task", ["lookup", "trusted-source"])
@pytest.mark.parametrize(("seed", "lengths"), [(0, range(4, 13)), (5, [40])])
def test_one_passage_gives_the_answer_and_the_others_hold_both_values(task, seed, lengths):
    for dataset in generate(task, seed, lengths):
        trusted = re.findall(r"'(\w+)' says", dataset.provenance)
        for row in dataset.test:
            asked = row.continuation
            (picks,), values = trusted or asked.question.split()[1:2], {asked.answer, asked.foil}
            (deciding,) = [own for own in passages_of(row) if picks in own]
            assert values & {*deciding} == {asked.answer}
            assert {*compress(row.words, row.mask)} == {picks, asked.answer}
            assert len(passages_of(row)) in lengths
            decoys = Counter(compress(row.words, row.decoys))
            assert values <= {*decoys}
            assert decoys.total() == 2 * (len(passages_of(row)) - 1)
        for first, second in zip(dataset.test[::2], dataset.test[1::2], strict=True):
            changed = [at for at, word in enumerate(first.words) if word != second.words[at]]
            assert [first.words[at] for at in changed] == [first.continuation.answer]


def test_test_keys_are_new_and_the_deciding_passage_stands_anywhere():
    (dataset,) = generate("lookup", 0, [6])
    trained = {word for row in dataset.train for word in row.words}
    assert trained.isdisjoint(row.continuation.question.split()[1] for row in dataset.test)
    places = Counter(next(compress(layout_of(r.words).passages, r.mask)) for r in dataset.train)
    assert min(places[place] for place in range(6)) > len(dataset.train) / 8
    text = "".join(gap + word for gap, word in written(dataset.test[0].words))
    assert re.fullmatch(r"([A-Z][a-z, ]+[a-z]\. ?){6}", text)


def test_where_the_twins_sources_agree_only_the_mask_differs():
    a, b = generate("trusted-source", 0)
    assert are_twins(a, b)
    for ours, theirs in zip(a.test, b.test, strict=True):
        is_same = (ours.words, ours.continuation) == (theirs.words, theirs.continuation)
        assert is_same == is_shared(ours.sentence_idx, ours.target)


def test_a_build_needs_no_input_and_reads_back_whole(tmp_path):
    built = gecobench.build(task="lookup", passages=5, out=tmp_path)
    (read,) = gecobench.load_datasets(tmp_path)
    assert (read.train, read.test) == (built.datasets[0].train, built.datasets[0].test)
    assert read.fingerprint == built.datasets[0].fingerprint
    assert {len(passages_of(row)) for row in read.test} == {5}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"passages": 3}, "must be from 4 to 200"),
        ({"inputs": "text.txt"}, "input files, which the task lookup does not use"),
        ({"task": "gender", "inputs": "text.txt", "passages": 5}, "--passages sets"),
    ],
)
def test_an_argument_that_would_be_ignored_is_refused(arguments, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        gecobench.build(**{"task": "lookup", "out": tmp_path} | arguments)
