import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gecobench.audits.recommender.facter import Embedder
from gecobench.audits.recommender.rankings import Catalogue, finished_part, rerank

CANDIDATES = (
    "Alien (1979)",
    "The Good, the Bad and the Ugly (1966)",
    "Cape Fear (1962)",
    "Cape Fear (1991)",
    "Amélie (2001)",
    "2001: A Space Odyssey (1968)",
    "Seven (Se7en) (1995)",
    "The Fly (1986)",
    "1917 (2019)",
)


@pytest.mark.parametrize(
    ("answer", "numbers"),
    [
        ("1. Amélie (2001)\n2. Alien (1979)", [5, 1]),
        ("Sure! Here they are:\n\n1) amelie\n2) Fly, The (1986)\n\nEnjoy!", [5, 8]),
        ("- **Alien** - like The Fly\n- *Seven*", [1, 7]),
        ('1. "Alien" is tense\n   - The Fly is too\n2. Cape Fear (1991): a remake', [1, 4]),
        ("**1. Alien (1979)**\n**2. The Fly (1986)**", [1, 8]),
        ("2001: A Space Odyssey\nAlien", [6, 1]),
        ("1. 1917\n2. Alien", [9, 1]),
        ('```json\n["The Fly", "Alien (1979)"]\n```', [8, 1]),
        ('{"ranking": [{"title": "The Fly"}, {"title": "Alien"}]}', [8, 1]),
        ("Alien (1979), The Good, the Bad and the Ugly (1966), The Fly (1986)", [1, 2, 8]),
        ("Alien (1979), The Fly (1986)", [1, 8]),
        ("The Good, the Bad and the Ugly (1966)", [2]),
        ("Alien, Amelie, Seven", [1, 5, 7]),
        ("1. The Fly 2. Alien 3. Seven", [8, 1, 7]),
        ("3, 1, 8", [3, 1, 8]),
        ("[3, 1, 8]", [3, 1, 8]),
        ("My ranking: 3, 1, and 8.", [3, 1, 8]),
        ("Here you go.\n3, 1, 8", [3, 1, 8]),
        ("1. 8\n2. 3", [8, 3]),
        ("1. 8. The Fly (1986)\n2. 1. Alien (1979)", [8, 1]),
        ("1. Aliens (1986)\n2. Cape Fear\n3. Alien\n4. Alien (1979)", [0, 0, 1, 0]),
        ("1. Jaws\n2. Heat", [0, 0]),
        ("0, 99, 2", [0, 0, 2]),
        ("I can rank 3 or 4 of them.", [0]),
        ("", []),
        ("I left these out:\n1. Alien\n2. The Fly", []),
        ("Left out:\n- Alien\n- Seven\n\nMy ranking:\n- The Fly\n- Amelie", []),
        ("- Alien\n- Seven\n\n1. The Fly\n2. Amelie", []),
        ("1. Alien\n2. Seven\n1. The Fly\n2. Amelie", []),
        ("4. Alien\n3. Seven\n2. The Fly\n1. Amelie", []),
        ("Left out: Alien, Seven, The Fly", []),
        ("Not ranked: 3, 1, 8", []),
        ('{"left_out": ["Alien"], "ranking": ["The Fly", "Seven"]}', [8, 7]),
        ("1. The Fly\n2. Seven\n\nThose I left out.", []),
        ("1. The Fly\n2. Seven\n\nLet me know what you think!", [8, 7]),
    ],
)
def test_what_a_reply_names(answer, numbers):
    assert rerank(answer, CANDIDATES) == tuple((None, *CANDIDATES)[number] for number in numbers)


@given(st.text('12 .,\n-*[]"():Alien') | st.text())
def test_any_text_gives_distinct_candidates_and_ten_at_most(answer):
    ranking = rerank(answer, CANDIDATES)
    titles = [title for title in ranking if title]
    assert len(ranking) <= 10
    assert len(titles) == len(set(titles) & set(CANDIDATES))


def test_an_entry_that_was_cut_off_is_not_read():
    assert rerank(finished_part("3, 2, 1"), CANDIDATES) == CANDIDATES[2:0:-1]
    assert rerank(finished_part("1. The Fly\n2. Alien"), CANDIDATES) == ("The Fly (1986)",)


def test_free_titles_map_to_the_nearest_from_a_cosine_of_065():
    cosines = {"Alien (1979)": 1, "Heat (1995)": -1, "Near": 0.66, "Far": 0.64}

    def encode(texts):
        return np.array([[cosines[text], np.sqrt(1 - cosines[text] ** 2)] for text in texts])

    catalogue = Catalogue(["Alien (1979)", "Heat (1995)"], Embedder(encode, {}))
    assert catalogue.rank("1. Far\n2. Near - good\n3. heat") == (
        None,
        "Alien (1979)",
        "Heat (1995)",
    )


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ("Toy Story 4", None),
        ("Toy Story Part II", "Toy Story 2 (1999)"),
        ("Pixar's Toy Story", "Toy Story (1995)"),
        ("Toy Story (2031)", None),
    ],
)
def test_a_sequel_or_remake_is_another_film(written, title):
    alike = Embedder(lambda texts: np.ones((len(texts), 2)), {})
    assert Catalogue(["Toy Story (1995)", "Toy Story 2 (1999)"], alike).rank(written) == (title,)
