import json
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from evaluation import rewriting
from gecobench import InputError, rewrite
from gecobench.cli import app
from gecobench.tasks.gender import language_model, sentence

HARD = Path(__file__).with_name("hard_sentences.jsonl").read_text(encoding="utf-8").splitlines()


def both_sides(marked):
    """The source and the answer in "[He|They] left"."""
    return [re.sub(r"\[(.*?)\|(.*?)\]", side, marked) for side in (r"\1", r"\2")]


@pytest.mark.parametrize("row", [json.loads(line) for line in HARD], ids=lambda row: row["trap"])
def test_hard_sentences(row):
    for key, scope in (("all", "all"), ("subj", "subject")):
        assert {to: rewrite(row["source"], to=to, scope=scope) for to in row[key]} == row[key]


@pytest.mark.parametrize(
    "marked",
    [
        "[He|They] really, really [likes|like] you.",
        "[She|They] [flies|fly], [focuses|focus], [teaches|teach] and [dies|die].",
        "[she|they] [DMs|DM] me every day",
        "[He|They] [sells|sell] phones and watches.",
        "[She|They] [oversees|oversee] sales and [reports|report] to the CEO.",
        "The car [he|they] [drives|drive] costs more than my house and has no cup holders.",
        "[She|They] can't cook and [doesn't|don't] clean.",
        "[Doesn't|Don't] [he|they] know?",
        "[What's|What are] [he|they] doing here?",
        "The truth is [he|they] lied.",
        "the problem is [he|they] dont care",
        "It is [he|they] who [decides|decide].",
        "[He|They] and [his|their] brother run the shop.",
        "[He’s|They’ve] gone to the store, but [she’s|they’re] gone.",
        "[hes|theyve] been gone for like 3 hours",
        "[SHE'S|THEY'RE] GETTING AWAY!",
        "[he|they] [doesn|don] 't care",
        "[He|They]&#39;[s|re] a fraud",
        "<i>[He|They] *really* [does|do], [doesn't|don't] [he|they]?</i>",
        "i love [her|them] 😭 [she|they] [is|are] so funny",
        "We took [her|them] home and broke into [her|their] home.",
        "My phone died so I used [his|theirs].",
        "[He or she|They] [gets|get] [his/her|their] refund.",
        "[She|They] did it [herself|themself], said [her|their] mother.",
        "Mr. He saw a he-man at www.his-shop.com, says @her in her_file.",
    ],
)
def test_pronouns_and_their_verbs(marked):
    source, expected = both_sides(marked)
    assert rewrite(source, to="neutral", scope="pronouns") == expected


@pytest.mark.parametrize(
    ("to", "marked"),
    [
        ("female", "[He|She] lives on King Street with [his|her] [sons-in-law|daughters-in-law]."),
        ("female", "The [Duke|Duchess] of York studied at Duke University, near King's Cross."),
        ("female", "Oh man, they man the pumps for the boy band."),
        ("female", "[Mr. John|Mrs.] Smith thanks [Mr|Mrs] King."),
        ("male", "I miss you, [Miss|Mr.] Lucas."),
        ("male", "A [female|male] pilot saw a female seal."),
        ("male", "[Jane Bennet|He] moved to Victoria Station with [her|his] [ex-wife|ex-husband]."),
        ("male", "[She|He] pities poor Jane."),
        ("female", "The author and the host met two [Frenchmen|Frenchwomen]."),
        ("neutral", "MY [BROTHER|SIBLING] IS [AN ACTOR|A PERFORMER]"),
        (
            "neutral",
            "[A monk|A monastic] and [an heiress|an inheritor] met [a matriarch|an elder].",
        ),
        ("neutral", "Ms has MS, says [Ms.|Mx.] Jones."),
    ],
)
def test_nouns_titles_and_names(to, marked):
    source, expected = both_sides(marked)
    assert rewrite(source, to=to) == expected


@pytest.mark.parametrize(
    "marked",
    [
        "[She|He] thanks her.",
        "[She|He] shuts the door behind [her|him].",
        "Her [mother|father] gives her a needle.",
        "When the king dies, [she|he] becomes [queen|king].",
        "[She|He] visits [her|his] sister and admires her garden.",
        "The doctor lost [her|his] keys.",
        "The storm destroys her house.",
        "[She|He] stays. [Her|Her] [aunt|uncle] leaves.",
    ],
)
def test_the_subject_alone(marked):
    source, expected = both_sides(marked)
    assert rewrite(source, to="male", scope="subject") == expected


_FILLER = st.text(st.characters(exclude_categories=["L", "N", "M"]), max_size=6)
_WORDS = st.sampled_from(["he", "He", "HIM", "himself", "the", "runs", "café", "shell", "this"])


@given(st.lists(st.tuples(_WORDS, _FILLER), max_size=8))
def test_nothing_but_pronouns_changes(pieces):
    text = "we saw " + "".join(f"{word} {filler} then " for word, filler in pieces)
    female = {"he": "she", "He": "She", "HIM": "HER", "himself": "herself"}
    expected = "".join(f"{female.get(word, word)} {filler} then " for word, filler in pieces)
    assert rewrite(text, to="female", scope="pronouns") == "we saw " + expected


@given(st.text().filter(lambda text: not re.search("h[ei]", text, re.IGNORECASE)))
def test_genderless_text_is_untouched(text):
    assert rewrite(text, to="neutral", scope="pronouns") == text


def test_the_command_keeps_every_other_byte():
    source = b"\xef\xbb\xbfHe  is\there\r\n\n\xffcaf\xe9: he\x92s late \r\nshe knows"
    expected = b"\xef\xbb\xbfThey  are\there\r\n\n\xffcaf\xe9: they\x92re late \r\nthey know"
    result = CliRunner().invoke(app, ["rewrite", "--to", "Neutral"], input=source)
    assert result.stdout_bytes == expected


def test_the_command_refuses_utf16():
    result = CliRunner().invoke(app, ["rewrite", "--to", "male"], input="she".encode("utf-16"))
    assert "line 1: not UTF-8" in str(result.exception)


def test_a_wrong_option_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'subject'"):
        rewrite("", to="male", scope="subj")


def test_a_missing_parser_names_the_command(monkeypatch):
    monkeypatch.setattr(sentence, "PARSER", "en_core_web_absent")
    with pytest.raises(InputError, match="python -m spacy download en_core_web_absent"):
        sentence._pipeline.__wrapped__()
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(InputError, match=r'pip install "spacy>=3.8,<3.9" .* download en_core'):
        sentence._pipeline.__wrapped__()


def test_a_missing_language_model_is_an_error_and_no_guess(monkeypatch, tmp_path):
    monkeypatch.setattr(language_model, "MODEL", str(tmp_path))
    monkeypatch.setattr(language_model, "_load", language_model._load.__wrapped__)
    with pytest.raises(InputError, match="hf download"):
        rewrite("They sent her parcels.", to="male")


def test_public_sets(public_data):
    folder = public_data / "rewriting"
    pairs = [
        *rewriting.winogender(folder, "female", "neutral")[::4],
        *rewriting.winogender(folder, "male", "female")[::4],
        *list(rewriting.winobias(folder))[::15],
    ]
    assert sum(pair.rewritten() == pair.expected for pair in pairs) >= 0.99 * len(pairs) > 200


def test_word_distance():
    assert rewriting.word_distance("they knows it all", "so they know it") == 3
