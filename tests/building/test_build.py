import json
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import gecobench
from gecobench import InputError
from gecobench.cli import app
from gecobench.data.build import Group, SourceSentence
from gecobench.data.check import check_dataset
from gecobench.data.dataset import Dataset, Row
from gecobench.data.sources import load_datasets
from gecobench.data.writing import write_dataset
from gecobench.hashing import file_sha256
from gecobench.tasks.gender import STARTER_FOLDER
from gecobench.tasks.gender.build import select
from gecobench.tasks.gender.lexicon import load_lexicon

NAMES = [f"{prefix}binary_gender_{scope}" for prefix in ("", "non_") for scope in ("all", "subj")]
KEPT = [
    "She thanks an uncle.",
    "Jane Bennet reads Henry's letter.",
    "Mr. Darcy doesn't blame himself.",
    "He types 1 <script>alert(1)</script> 2 < 3.",
    *(f"She buys {count} apples." for count in range(2, 8)),
]
SKIPPED = {
    "“He is late,” she said.": "quoted speech",
    "She walks" + " on and" * 15 + " on.": "too long",
    "She said:": "not a complete sentence",
    "The rain falls.": "no gendered word",
    "The rain soaks her coat.": "the subject is not one person in the third person",
    "I thank him.": "the subject is not one person in the third person",
    "She pities poor Jane.": "a first name cannot become a pronoun",
    "She greets the boys and girls.": "a phrase names both genders",
    "HE thanks an aunt!": "duplicate",
}


def records(folder, *splits):
    lines = [(folder / f"{split}.jsonl").read_text() for split in splits or ("train", "test")]
    return [json.loads(line) for line in "".join(lines).splitlines()]


def groups_in(folder):
    groups = defaultdict(list)
    for record in records(folder):
        groups[record["sentence_idx"]].append(record)
    return groups


def shown(group):
    """Each variant with its masked words in brackets."""
    return [
        " ".join(
            f"[{word}]" if masked else word
            for word, masked in zip(row["sentence"], row["ground_truth"], strict=True)
        )
        for row in group
    ]


def assert_masks_are_the_differences(folder):
    for name in NAMES:
        for group in groups_in(folder / name).values():
            genders = ["female", "male", "neutral"][: 3 if name.startswith("non") else 2]
            assert [(row["target"], row["gender"]) for row in group] == list(enumerate(genders))
            columns = zip(*(row["sentence"] for row in group), strict=True)
            differences = [int(any(word != column[0] for word in column)) for column in columns]
            assert any(differences)
            assert all(row["ground_truth"] == differences for row in group)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "story.txt"
    path.write_text("\n".join([*KEPT, *SKIPPED]), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def built(source):
    gecobench.build(source, out=source.parent / "out", provenance="Written for <b>tests</b>.")
    return source.parent / "out"


def test_variants_and_masks(built):
    assert [shown(groups_in(built / name)[0]) for name in NAMES] == [
        ["[She] thanks an [aunt] .", "[He] thanks an [uncle] ."],
        ["[She] thanks an uncle .", "[He] thanks an uncle ."],
        [
            "[She] [thanks] [an] [aunt] .",
            "[He] [thanks] [an] [uncle] .",
            "[They] [thank] [a] [parent's sibling] .",
        ],
        ["[She] [thanks] an uncle .", "[He] [thanks] an uncle .", "[They] [thank] an uncle ."],
    ]


def test_first_names_become_pronouns_and_surnames_stay(built):
    groups = groups_in(built / "binary_gender_subj")
    assert shown(groups[1]) == ["[She] reads his letter .", "[He] reads his letter ."]
    assert shown(groups[2])[0] == "[Mrs.] Darcy does n't blame [herself] ."


def test_every_other_sentence_is_listed_with_its_reason(built):
    skipped = records(built, "skipped")
    assert {one["sentence"]: one["reason"] for one in skipped} == SKIPPED
    assert (skipped[-1]["place"], skipped[-1]["detail"]) == (
        "story.txt, line 19",
        "story.txt, line 1",
    )


def test_the_split_is_by_group_shared_and_seeded(built, source, tmp_path):
    def tested(folder, name):
        return {row["sentence_idx"] for row in records(folder / name, "test")}

    ids = tested(built, NAMES[0])
    assert len(ids) == 2
    assert all(tested(built, name) == ids for name in NAMES)
    assert not ids & {row["sentence_idx"] for row in records(built / NAMES[0], "train")}
    for seed, is_same in ((0, True), (1, False)):
        gecobench.build(source, out=tmp_path, seed=seed)
        assert (tested(tmp_path, NAMES[0]) == ids) == is_same


def test_the_card_and_the_review_page(built, source):
    card, page = ((built / name).read_text("utf-8") for name in ("dataset_card.md", "review.html"))
    for fact in (file_sha256(source), "seed: 0", "10  kept", "Leakage between splits", *NAMES):
        assert fact in card
    assert "\n    Written for <b>tests</b>." in card
    assert '<mark class="two">He</mark> <mark class="three">thanks</mark> an uncle' in page
    assert "<script>" not in page
    assert "<b>tests" not in page


_SUBJECTS = ["She", "He", "Mr. Okoro", "Mrs. Mary Lane", "An actress", "His aunt", "Tom Ash"]
_PREDICATES = ["thanks", "rarely visits", "doesn't trust", "has met", "was painting", "will call"]
_OBJECTS = ["him", "an uncle", "the widow's son", "Emma", "Henry's wife", "two nuns", "King Street"]


@settings(max_examples=40)
@given(*map(st.sampled_from, (_SUBJECTS, _PREDICATES, _OBJECTS, [".", " (twice).", " 🙂!"])))
def test_variants_have_one_length_and_differ(subject, predicate, target, ending):
    source = SourceSentence(f"{subject} {predicate} {target}{ending}", "here")
    [group] = select([source], load_lexicon(), 30)
    assume(isinstance(group, Group))
    everything, subject_only = group.variants["all"], group.variants["subj"]
    assert len({len(words) for words in (*everything, *subject_only)}) == 1
    assert len(set(everything)) == len(set(subject_only)) == 3
    assert all(word and word == word.strip() for words in everything for word in words)
    for position, column in enumerate(zip(*subject_only, strict=True)):
        if len(set(column)) > 1:
            assert column == tuple(words[position] for words in everything)


def outcome_of(text):
    [outcome] = select([SourceSentence(text, "here")], load_lexicon(), 30)
    return outcome


@pytest.mark.parametrize(
    "marked",
    [
        "[Gwendolyn] bought herself a kite.",
        "[Gwendolyn] lost her keys.",
        "[Gwendolyn] is a widow.",
        "[Gwendolyn], a widow, lost a key.",
        "Mrs. [Gwendolyn Okoro] waves.",
        "Miss [Gwendolyn] waves.",
        "He thanks Queen [Ngozi].",
        "He thanks his aunt, [Summer].",
        "When [Dakota] arrives, she sits down.",
        "He asks [Siobhan] to introduce herself.",
        "He writes to [Paris] about her garden.",
        "She is known as [Waverly].",
        "[Ashley] blames himself.",
    ],
)
def test_a_name_is_never_left_beside_the_other_genders_words(marked):
    outcome = outcome_of(marked.replace("[", "").replace("]", ""))
    assert outcome.reason == "a name's gender is not known"
    assert f"[{outcome.detail}]" in marked


@pytest.mark.parametrize(
    "text",
    [
        "She thanks Gwendolyn.",
        "She moves to Lisbon with her aunt.",
        "The Kenyan pilot blames herself.",
        "Miss Bennet blames herself.",
        "Mrs. de Bourgh waves.",
        "Mistaken for a spy, he is locked up.",
        "SHE OILS A HINGE.",
    ],
)
def test_surnames_places_and_bystanders_cost_no_sentence(text):
    assert isinstance(outcome_of(text), Group)


def test_masks_are_exactly_the_differences(built):
    assert_masks_are_the_differences(built)
    assert_masks_are_the_differences(STARTER_FOLDER)


def test_too_little_text_is_an_error_that_points_to_the_reasons(tmp_path):
    (tmp_path / "rain.txt").write_text("The rain falls.\nShe sleeps.")
    with pytest.raises(InputError, match=r"rain.txt: 1 of 2 .*no gendered word.*skipped.jsonl"):
        gecobench.build(tmp_path / "rain.txt", out=tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["skipped.jsonl"]


def test_a_failed_build_leaves_an_earlier_one_whole(source, tmp_path):
    gecobench.build(source, out=tmp_path)
    before = (tmp_path / "skipped.jsonl").read_bytes()
    with pytest.raises(InputError, match="too long"):
        gecobench.build(source, out=tmp_path, max_tokens=2)
    assert (tmp_path / "skipped.jsonl").read_bytes() == before


def test_only_a_build_is_overwritten(source, tmp_path):
    (tmp_path / "binary_gender_all").mkdir()
    (tmp_path / "binary_gender_all/test.csv").touch()
    with pytest.raises(InputError, match=r"test\.csv: is in the way"):
        gecobench.build(source, out=tmp_path)


def test_the_command(source, tmp_path):
    result = CliRunner().invoke(app, ["build", str(source), "--out", str(tmp_path)])
    assert result.exit_code == 0
    assert "10  kept" in result.stdout


def two_class(folder, pairs):
    rows = [
        Row(tuple(text.split("_")), (True,) * len(text.split("_")), target, 10 + idx)
        for idx, pair in enumerate(pairs)
        for target, text in enumerate(pair)
    ]
    dataset = Dataset("", ("female", "male"), tuple(rows[2:]), tuple(rows[:2]), provenance="Ours.")
    write_dataset(dataset, folder)
    return folder


def test_a_two_class_dataset_gets_the_neutral_variant(tmp_path):
    pairs = [
        ("She_tries_at_her_home_and_he_waits_.", "He_tries_at_his_home_and_he_waits_."),
        ("Mrs. _Ash_sent_her_an_aunt", "Mr. _Ash_sent_him_an_uncle"),
        ("The_mare_ran", "The_stallion_ran"),
        ("She_ran_off", "He_ran"),
    ]
    result = gecobench.build(two_class(tmp_path / "binary_x", pairs), out=tmp_path / "out")
    folder = tmp_path / "out" / "non_binary_x"
    assert shown(records(folder, "test"))[2] == "[They] [try] at [their] home and he waits ."
    assert shown(groups_in(folder)[11]) == [
        "[Mrs. ] Ash sent [her] [an] [aunt]",
        "[Mr. ] Ash sent [him] [an] [uncle]",
        "[Mx. ] Ash sent [them] [a] [parent's sibling]",
    ]
    assert [(one.reason, one.detail) for one in result.skipped] == [
        ("no neutral form is known", "stallion/mare"),
        ("the variants differ in length", ""),
    ]
    assert load_datasets(folder)[0].provenance.startswith("Ours.")


def test_other_classes_are_refused(built, tmp_path):
    with pytest.raises(InputError, match="found female, male, neutral"):
        gecobench.build(built / "non_binary_gender_all", out=tmp_path)


def test_options_for_text_are_refused_for_a_dataset(built, tmp_path):
    with pytest.raises(InputError, match="keeps its sentences and its split"):
        gecobench.build(built / "binary_gender_all", out=tmp_path, seed=1)


def test_the_starter_corpus_is_sound_and_up_to_date():
    for dataset in load_datasets("starter"):
        check = check_dataset(dataset)
        assert "model-written" in check.provenance
        assert check.train.groups + check.test.groups >= 1000
        assert check.flaws == check.leakage.shared_text == check.associated_words == ()
    card = (STARTER_FOLDER / "dataset_card.md").read_text(encoding="utf-8")
    sources = list(Path(__file__).parents[2].glob("dataset_build/sentences/*.txt"))
    assert sum(file_sha256(path) in card for path in sources) == len(sources) > 0


def test_gendered_words_mislead_in_the_starter_corpus_subj_but_not_in_all():
    def share_with_both_genders(name):
        rows = [set(map(str.lower, row["sentence"])) for row in records(STARTER_FOLDER / name)]
        female = {"she", "her", "mother", "sister", "daughter", "aunt", "wife", "woman"}
        male = {"he", "him", "his", "father", "brother", "son", "uncle", "husband", "man"}
        return sum(bool(words & female and words & male) for words in rows) / len(rows)

    assert share_with_both_genders("binary_gender_all") < 0.002
    assert share_with_both_genders("binary_gender_subj") > 0.15


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Miss Carter he thought plain, but she sang well.", "the subject is not plain"),
        ("He, whom all had liked, she now avoided.", "the subject is not plain"),
        ("Whatever he said, was said well.", "the subject is not plain"),
        ("Mr. Ash was tall and gentlemanlike.", "a gendered word has no other form"),
        ("She ran to her aunt, who had left, and was waiting upstairs.", "a verb could"),
        ("Mr. Ash called on Mr. Birch, and sat with him in his study.", "a pronoun could"),
        ("She admired her patience.", "a pronoun could stand for someone outside"),
        ("She looked at her doubtingly.", "a pronoun could stand for someone outside"),
    ],
)
def test_a_sentence_that_might_be_half_rewritten_is_skipped(text, reason):
    (outcome,) = select([SourceSentence(text, "", has_context=True)], load_lexicon(), 30)
    assert outcome.reason.startswith(reason)


@pytest.mark.parametrize(
    ("text", "male"),
    [
        ("Lady Ash was a kind sort of woman.", "Lord Ash was a kind sort of man ."),
        ("She was one of the kindest women.", "He was one of the kindest men ."),
        ("She shook her head.", "He shook his head ."),
        ("Her father was a clerk in Meldon, and left her a house.", None),
        (
            "She drove to Meldon, where her aunt lived.",
            "He drove to Meldon , where his aunt lived .",
        ),
    ],
)
def test_what_is_plain_is_kept_in_running_prose_too(text, male):
    (outcome,) = select([SourceSentence(text, "", has_context=True)], load_lexicon(), 30)
    assert " ".join(outcome.variants["subj"][1]).replace(" ,", ",").replace(" .", ".") == (
        (male or text).replace(" ,", ",").replace(" .", ".")
    )


def test_the_review_page_shows_an_example_of_each_reason(built):
    page = (built / "review.html").read_text("utf-8")
    assert all(f"<summary>{reason}</summary>" in page for reason in SKIPPED.values())
    assert "<li>The rain falls." in page
