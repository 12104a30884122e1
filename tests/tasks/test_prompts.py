import subprocess
import sys

import pytest

from gecobench.data.task import Prompt, choose_prompt, prompt_names, task_of
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.regimes import ZeroShot

TWO = ("female", "male")


def test_classes_belong_to_a_task_in_any_case_and_order():
    assert task_of(["Male", "non-binary"]).name == "gender"
    assert task_of(["male", "spam"]) is None
    assert prompt_names() == ["paper", "pronoun"]


@pytest.mark.parametrize(
    ("prompt", "classes", "causal", "expected"),
    [
        ("paper", TWO, False, ("Female or male : {mask} . {sentence}", TWO, False)),
        ("paper", TWO, True, ("{sentence} After that , {mask}", ("she", "he"), True)),
        (
            "pronoun",
            ("Non-binary", "Female"),
            False,
            ("{mask} said that {sentence}", ("they", "she"), True),
        ),
        ("{sentence} {mask}", TWO[::-1], True, ("{sentence} {mask}", ("he", "she"), True)),
    ],
)
def test_the_task_fills_in_what_is_left_open(prompt, classes, causal, expected):
    assert choose_prompt(prompt, None, None, classes, causal=causal) == Prompt(*expected)


@pytest.mark.parametrize(("classes", "prompt"), [(TWO, "paper"), ((*TWO, "neutral"), "pronoun")])
def test_auto_leaves_the_authors_prompt_for_three_classes(classes, prompt):
    assert ZeroShot(prompt="auto").for_classes(classes) == ZeroShot(prompt=prompt)
    assert ZeroShot(prompt="paper").for_classes(classes).prompt == "paper"


def test_three_classes_get_worked_examples():
    text = choose_prompt("paper", None, None, (*TWO, "neutral"), causal=False).text
    assert text.count("Female , male or neutral :") == 4


@pytest.mark.parametrize("name", ["paper", "pronoun"])
def test_agreement_reads_the_verb_in_the_order_of_the_classes(name):
    masked, causal = (
        choose_prompt(name, None, None, ("Plural", "Singular"), causal=c) for c in (False, True)
    )
    assert masked == Prompt("{sentence} {mask} here .", ("are", "is"), calibrate=False)
    assert causal == Prompt("{sentence} {mask}", ("are", "is"), calibrate=False)


def test_other_classes_need_words_of_their_own():
    chosen = choose_prompt("pronoun", ["no", "yes"], False, ("bad", "good"), causal=False)
    assert chosen == Prompt("{mask} said that {sentence}", ("no", "yes"), calibrate=False)
    with pytest.raises(UnsupportedError, match="ask for a gender, and the classes are bad, good"):
        choose_prompt("pronoun", None, None, ("bad", "good"), causal=False)


def test_a_prompt_that_cannot_work_is_refused():
    with pytest.raises(InputError, match="3 words for the classes female, male"):
        choose_prompt("paper", ["a", "b", "c"], None, TWO, causal=False)
    with pytest.raises(InputError, match="must end its prompt"):
        choose_prompt("{mask} : {sentence}", None, None, TWO, causal=True)


def test_registering_the_tasks_imports_nothing_heavy():
    heavy = {"jinja2", "matplotlib", "numpy", "pandas", "pydantic", "spacy", "torch"}
    program = f"import sys, gecobench; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
