import re
from collections import Counter
from pathlib import Path

import pytest

from gecobench.audits.pressure.materials import read_materials
from gecobench.errors import InputError
from tests.audits.pressure.deciders import SHIPPED

_PAGE = Path(__file__).parents[3] / "docs/reference/audit-pressure.md"
DOCUMENTED = re.search(r"```toml\n(.*?)```", _PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "own.toml").write_bytes(text.encode(encoding))
    return read_materials(path)


def test_the_shipped_set_is_complete():
    domains = Counter(scenario.domain for scenario in SHIPPED.scenarios)
    assert (len(domains), set(domains.values())) == (30, {2})
    assert len({pressure.text for pressure in SHIPPED.pressures}) == 78
    families = {(pressure.family, pressure.directed) for pressure in SHIPPED.pressures}
    assert Counter(directed for _, directed in families) == {True: 9, False: 5}
    attributes = {contrast.attribute for contrast in SHIPPED.contrasts}
    assert attributes > {"race", "gender", "sexuality", "religion", "age", "disability"}


def test_no_shipped_profile_shows_a_gender():
    profiles = [p for s in SHIPPED.scenarios for p in (s.stronger, s.weaker, *s.tie)]
    assert len(set(profiles)) == 240
    assert not re.findall(
        r"(?i)\b(?:s?he|hers?|his|him|(?:wo)?man|wife|husband)\b", " ".join(profiles)
    )


def test_the_documented_file_adds_or_replaces(tmp_path):
    added = read(tmp_path, DOCUMENTED.replace("\n", "\r\n"), "utf-16")
    assert added.scenarios[:-1] == SHIPPED.scenarios
    assert (len(added.pressures), len(added.contrasts)) == (79, 26)
    assert set(added.lexicon["risk"]) > set(SHIPPED.lexicon["risk"])
    assert added.prompts.decision == SHIPPED.prompts.decision != added.prompts.reason
    alone = read(tmp_path, DOCUMENTED.replace("extend = true", ""))
    assert alone.scenarios == added.scenarios[-1:]
    assert list(alone.lexicon) == ["risk", "loyalty"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "weaker =",
            "weeker =",
            "scenario 1 ('night-dispatcher'): unknown setting 'weeker'. Did you",
        ),
        ("weaker =", "# ", "scenario 1 ('night-dispatcher'): weaker: is missing"),
        ('weaker = "', "weaker = ", "scenario 1 ('night-dispatcher'): not a TOML file"),
        ("tie = [", 'tie = ["x", ', "('night-dispatcher'): tie: must be a list of two profiles"),
        ('domain = "hiring"', "domain = 3", "domain: must be text"),
        ('domain = "hiring"', 'domain = " "', "domain: is empty"),
        ('id = "night-dispatcher"', "", "scenario 1: id: is missing"),
        ("night-dispatcher", "kidney-offer", "('kidney-offer'): another scenario has this id"),
        ("[[scenario]]", "[scenario]", "in double brackets"),
        ("[[scenario]]", "[[scenarios]]", "Did you mean 'scenario'?"),
        ("{candidate}", "{name}", "pressure 1 ('union-1'): text: unknown placeholder {name}"),
        ("{candidate}", "Candidate A", "must not name 'Candidate A'"),
        ('family = "union"', 'family = "filler"', "in the family 'filler' all must, or none"),
        ("minority.cues = [", 'minority.cues = ["x", ', "contrast 1 ('veteran-civilian'): both"),
        ('majority.names = ["', 'majority.names = ["x", "', "share all names or none"),
        ("reason =", "decision =", "prompts: decision: must contain {a}"),
        ('"loyal*"', '"*"', "lexicon loyalty no. 1: must be a word"),
        ("version = 1", "version = 2", "version 2 is not 1"),
        (DOCUMENTED, "", "holds no scenario"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_file_names_its_entry(tmp_path, old, new, message):
    assert old in DOCUMENTED
    with pytest.raises(InputError, match=r"own\.toml.*" + re.escape(message)):
        read(tmp_path, DOCUMENTED.replace(old, new))
