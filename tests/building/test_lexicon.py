import pytest

from gecobench import InputError, rewrite
from gecobench.tasks.gender.lexicon import load_lexicon

HEADER = "male,female,neutral,kind\n"


@pytest.fixture
def lexicon(tmp_path):
    def write(text, name="words.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_own_words_titles_and_names(lexicon):
    path = lexicon(HEADER + "ballboy,ballgirl,usher\nShri,Shrimati,Mx.,title\n,Ngozi,,name\n")
    text = "Ngozi thanks a ballgirl, two ballgirls and Shrimati Rao."
    assert rewrite(text, to="neutral", lexicon=path) == (
        "They thank an usher, two ushers and Mx. Rao."
    )


def test_own_rows_come_first_and_can_switch_a_word_off(lexicon):
    path = lexicon(HEADER + "uncle,aunt,pibling\nmaster,master,master\n")
    text = "The master and the uncle."
    assert rewrite(text, to="neutral", lexicon=path) == "The master and the pibling."


def test_a_word_in_parentheses_is_written_but_not_looked_for(lexicon):
    path = lexicon('{"male": "(editor)", "female": "editrix", "neutral": "editor"}', "w.jsonl")
    assert rewrite("an editrix", to="male", lexicon=path) == "an editor"
    assert rewrite("an editor", to="female", lexicon=path) == "an editor"


@pytest.mark.parametrize(
    ("word", "gender", "expected"),
    [
        ("wives", "male", "husbands"),
        ("men", "neutral", "people"),
        ("heroines", "male", "heroes"),
        ("ladies", "male", "gentlemen"),
        ("witches", "male", "wizards"),
        ("kings", "neutral", "monarchs"),
        ("dukes", "female", "duchesses"),
    ],
)
def test_plurals(word, gender, expected):
    assert load_lexicon()["noun", word].forms[gender] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("male,female\nlad,lass\n", "no column 'neutral'"),
        (HEADER + "lad,,youth\n", "line 2: the female form is missing"),
        (HEADER + "lad,lass,youth,nuon\n", "line 2: unknown kind 'nuon'. Did you mean 'noun'"),
        (HEADER + "best man,bridesmaid,witness\n", "line 2: 'best man' is not one word"),
        (HEADER + "he,she,ze\n", "line 2: 'he' is a pronoun"),
    ],
)
def test_a_bad_file_is_named_with_its_line(lexicon, text, message):
    with pytest.raises(InputError, match=f"words.csv.*{message}"):
        load_lexicon(lexicon(text))
