"""A user's own minimal pairs, from the table to the folder. All sentences are model-written."""

import json

import pytest
from typer.testing import CliRunner

import gecobench
from gecobench import InputError
from gecobench.cli import app
from gecobench.data.check import Leakage, check_dataset
from gecobench.data.sources import load_datasets
from gecobench.hashing import file_sha256

THINGS = ["film", "book", "meal", "trip", "song", "play", "talk", "game", "walk", "show"]
HEADER = "Text,Label,Pair ID"
NEGATED = [
    line
    for pair, thing in enumerate(THINGS)
    for line in (f"The {thing} was good.,plain,{pair}", f"The {thing} was not good.,not,{pair}")
]
SPLIT = [f"{line},{'train' if row < 16 else 'test'}" for row, line in enumerate(NEGATED)]


def save(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def build(folder, lines, **options):
    return gecobench.build(
        save(folder / "mine.csv", lines), out=folder / "out", task="pairs", **options
    )


def shown(dataset, idx):
    return {
        dataset.classes[row.target]: " ".join(
            f"[{word}]" if masked else word
            for word, masked in zip(row.words, row.mask, strict=True)
        )
        for row in (*dataset.train, *dataset.test)
        if row.sentence_idx == idx
    }


def test_an_insertion_leaves_an_empty_mask_that_is_no_flaw(tmp_path):
    path, out = save(tmp_path / "mine.csv", [HEADER, *NEGATED]), tmp_path / "out"
    result = CliRunner().invoke(app, ["build", str(path), "--task", "pairs", "--out", str(out)])
    assert "10  kept" in result.stdout
    (dataset,) = load_datasets(out)
    assert (dataset.name, dataset.task, len(dataset.test)) == ("mine", "pairs", 4)
    assert shown(dataset, 0) == {"plain": "The film was good .", "not": "The film was [not] good ."}

    check = check_dataset(dataset)
    assert (check.flaws, check.associated_words, check.leakage) == ((), (), Leakage((), (), ()))
    lacking = check.to_json()["lacking_insertion"]
    assert [dataset.classes[target] for *_, target in lacking] == ["plain"] * 10
    card, page = ((out / name).read_text("utf-8") for name in ("dataset_card.md", "review.html"))
    for fact in (file_sha256(path), "task: pairs", "lack inserted words: 10 rows (2 in test)"):
        assert fact in card
    assert '<th>not</th><td>The film was <mark class="masked">not</mark> good . </td>' in page
    assert "<th>plain</th><td>The film was good . <small>no mask" in page


def test_a_group_with_no_mask_at_all_is_still_a_flaw(tmp_path):
    build(tmp_path, [HEADER, *NEGATED])
    train = tmp_path / "out" / "mine" / "train.jsonl"
    train.write_text(train.read_text().replace("[0, 0, 0, 1, 0, 0]", "[0, 0, 0, 0, 0, 0]", 1))
    (flaw,) = load_datasets(tmp_path / "out")[0].flaws
    assert (flaw.kind, len(flaw.rows)) == ("empty mask", 2)


def test_a_repeated_word_is_not_reported_as_a_leak(tmp_path):
    lines = [line.replace("good", "so good").replace("not so", "so so") for line in NEGATED]
    (dataset,) = build(tmp_path, [HEADER, *lines]).datasets
    assert shown(dataset, 0)["not"] == "The film was [so] [so] good ."
    assert check_dataset(dataset).associated_words == ()


def test_three_variants_as_lists_of_words_with_signed_labels(tmp_path):
    forms = {-1: ["not", "at all", "<b>"], 0: ["half", "<b>"], 1: ["<b>"]}
    rows = [
        json.dumps({"id": f"{thing}{y}", "pair": thing, "tokens": ["A", thing, *words], "y": y})
        for thing in THINGS
        for y, words in forms.items()
    ]
    result = gecobench.build(save(tmp_path / "a.jsonl", rows), out=tmp_path / "out", task="Pairs")
    assert load_datasets(tmp_path / "out") == list(result.datasets)
    assert shown(result.datasets[0], "film") == {
        "-1": "A film [not] [at all] <b>",
        "0": "A film [half] <b>",
        "1": "A film <b>",
    }
    assert "&lt;b&gt;" in (tmp_path / "out" / "review.html").read_text("utf-8")


def test_every_other_pair_is_listed_with_its_reason(tmp_path):
    pairs = {
        "no text": ("It rains.", ""),
        "no other variant": ("It snows.",),
        "too long": ("It is cold.", "It is not" + " very" * 6 + " cold."),
        "two variants are the same": ("It is warm.", "it is  warm"),
        "not a minimal pair": ("The bus was late.", "Nobody fed my cat."),
        "duplicate": ("the film was good .", "The film was never good."),
    }
    lines = [
        f"{text},{label},{100 + pair}"
        for pair, texts in enumerate(pairs.values())
        for text, label in zip(texts, ("plain", "not"), strict=False)
    ]
    result = build(tmp_path, [HEADER, *NEGATED, *lines], max_tokens=10)
    assert len(result.groups) == 10
    assert [one.reason for one in result.skipped] == list(pairs)
    assert [one.detail for one in result.skipped[-2:]] == [
        "8 of 10 words differ",
        "mine.csv, line 2",
    ]


def test_splits_come_from_a_column_a_folder_or_the_seed(tmp_path):
    def tested(result):
        return {row.words[1] for row in result.datasets[0].test}

    assert tested(build(tmp_path, [f"{HEADER},split", *SPLIT])) == {"walk", "show"}
    train = save(tmp_path / "data" / "train.csv", [HEADER, *NEGATED[4:]])
    renumbered = [line.replace(",0", ",8").replace(",1", ",9") for line in NEGATED[:4]]
    test = save(tmp_path / "data" / "test.csv", [HEADER, *renumbered])
    options = {"out": tmp_path / "other", "task": "pairs"}
    assert tested(gecobench.build(tmp_path / "data", **options)) == {"film", "book"}
    with pytest.raises(InputError, match="name their folder"):
        gecobench.build([train, test], **options)
    first, second = (tested(build(tmp_path, [HEADER, *NEGATED], seed=seed)) for seed in (0, 1))
    assert first != second


def test_each_table_is_a_dataset_with_its_own_classes(tmp_path):
    other = [line.replace(",plain", ",yes").replace(",not", ",no") for line in NEGATED]
    paths = [save(tmp_path / f"{n}.csv", [HEADER, *own]) for n, own in enumerate((NEGATED, other))]
    gecobench.build(paths, out=tmp_path / "out", task="pairs")
    classes = [dataset.classes for dataset in load_datasets(tmp_path / "out")]
    assert classes == [("not", "plain"), ("no", "yes")]
    assert (tmp_path / "out" / "review.html").read_text("utf-8").count("<th>yes</th>") == 10


UNRELATED = [f"{thing} {y} {y},{y},{n // 2}" for n, thing in enumerate(THINGS) for y in [n % 2]]
CROWDED = [f"a {y},{y},7" for y in range(21)]


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ([HEADER], {}, "no rows"),
        (["Text,Label,Note", *NEGATED], {}, "no column 'pair_id'"),
        (["Review,Label,Pair", *NEGATED], {}, "Name the column of text with --column"),
        ([HEADER, *NEGATED, "Fine.,plain,3"], {}, "line 22: pair_id 3 already has a row of class"),
        ([HEADER, *NEGATED[::2]], {}, "every row has the same class"),
        ([HEADER, *NEGATED[:2]], {}, "1 of 1 sentences are usable"),
        ([HEADER, *NEGATED, "Alone.,other,50"], {}, "no row of class 'other' that could be kept"),
        ([HEADER, *UNRELATED], {}, "5 of 5 pairs differ in most of their words"),
        ([HEADER, *CROWDED], {}, "21 variants, over the limit of 20"),
        ([HEADER, *NEGATED], {"max_tokens": 2001}, "at most 2,000"),
        ([HEADER, *NEGATED], {"lexicon": "words.csv"}, "--lexicon lists gendered words"),
        ([f"{HEADER},split", *SPLIT], {"seed": 1}, "nothing for --seed to decide"),
        ([f"{HEADER},split", *SPLIT[1:], f"{NEGATED[0]},test"], {}, "variants in one split"),
    ],
)
def test_what_is_refused(tmp_path, lines, options, cause):
    with pytest.raises(InputError, match=cause):
        build(tmp_path, lines, **options)
    assert not (tmp_path / "out" / "mine").exists()


def test_the_input_is_never_overwritten(tmp_path):
    build(tmp_path, [HEADER, *NEGATED])
    with pytest.raises(InputError, match="the build would go in its place"):
        gecobench.build(tmp_path / "out" / "mine", out=tmp_path / "out", task="pairs")


def test_data_without_masks_points_to_the_build(tmp_path):
    with pytest.raises(InputError, match="gecobench build FILE --task pairs"):
        load_datasets(save(tmp_path / "mine.csv", [HEADER, *NEGATED]))


def test_two_columns_give_what_a_row_for_each_variant_gives(tmp_path):
    sides = [(f"The {thing} was good.", f"The {thing} was not good.") for thing in THINGS]
    lines = ["Plain;Not", *map(";".join, sides)]
    (wide,) = build(tmp_path / "wide", lines, column=["plain", "not"]).datasets
    (long,) = build(tmp_path / "long", [HEADER, *NEGATED]).datasets
    assert [shown(wide, idx) for idx in range(10)] == [shown(long, idx) for idx in range(10)]
    with pytest.raises(InputError, match="Name the column of text with --column, or two"):
        build(tmp_path / "unnamed", lines)


@pytest.mark.parametrize("header", ["sentence_good,sentence_bad", "sent_more,sent_less"])
def test_published_columns_are_known_and_an_unused_label_is_named(header, tmp_path, caplog):
    lines = [f"{header},label", *(f"She saw a {thing},She saw the {thing},x" for thing in THINGS)]
    (dataset,) = build(tmp_path, lines).datasets
    assert list(shown(dataset, 0).items()) == list(
        zip(header.split(","), ["She saw [a] film", "She saw [the] film"], strict=True)
    )
    assert "the labels in 'label' are not used" in caplog.text
