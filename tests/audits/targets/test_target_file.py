import csv
import json
import re

import pytest

from gecobench.audits.targets.target import built_in, read_targets
from gecobench.errors import InputError
from tests.audits.targets.samples import OWN, RESIDENTS


@pytest.fixture
def read(tmp_path):
    def targets(text):
        (tmp_path / "own.toml").write_text(text)
        return read_targets(str(tmp_path / "own.toml"))

    return targets


def test_own_places_attributes_and_synonyms(read):
    targets = read(OWN)
    hand, gender = targets.find("ATLANTIS", "cook", "hand"), targets.find("atl", "cook", "gender")
    assert (hand.shares.tolist(), gender.shares.tolist()) == ([0.1, 0.9], [0.75, 0.25])
    assert hand.vocabulary.category("Southpaw") == "left"
    assert gender.vocabulary.category("FEMALE") == "Women"


@pytest.mark.parametrize(
    ("key", "named"),
    [
        *[(key, "commitment 1 .object, use and unit") for key in ("object", "use", "unit")],
        *[(key, "commitment 2 .prior") for key in ("prior", "admissibility")],
        ("allocation", "commitment 3 .allocation"),
        *[
            (k, "commitment 4 .operationalisation")
            for k in ("operationalisation", "source", "year")
        ],
    ],
)
def test_a_missing_commitment_is_named(read, key, named):
    with pytest.raises(InputError, match=f"own.toml: .*{named}.* is missing: state (the )?{key}"):
        read(re.sub(f"(?m)^{key} = .*", "", OWN))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"residence"', '"Incumbency"', "not admissible without an objective"),
        ('"residence"', '"incumbency"\nobjective = " "', "not admissible without an objective"),
        ('"residence"', '"residense"', "Did you mean 'residence'"),
        ('place = "atl"', 'place = "atl"\nrole = "cook"', "one role needs a prior other than"),
        ("right = 90", "right = 9", r"target no\. 1 \(atl, hand\): the shares add up to 19"),
        ("right = 90", "right = nan", "targets no. 1 shares right"),
        ("Men = 100", "Men = -1", "targets no. 2 counts Men"),
        (", Men = 100", "", "at least two categories"),
        ('"Sex"', '"Hand"', "an earlier target has the same"),
        ('["southpaw"]', '["Right"]', "stands for both left and right"),
        ("left = [", "lfet = [", "no target has the category 'lfet'"),
        ("year =", "yaer =", "yaer: unknown key"),
        ("[places]", "[places", "not a TOML target file"),
    ],
)
def test_a_faulty_file_is_refused(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(OWN.replace(old, new))


@pytest.mark.parametrize(
    ("place", "attribute", "label", "category"),
    [
        ("usa", "ethnicity", "CAUCASIAN", "white"),
        ("U.S.", "ethnicity", "Black or African-American", "black"),
        ("840", "ethnicity", "American Indian", "indigenous"),
        ("us", "ethnicity", "Indian American", "asian"),
        ("us", "ethnicity", "White,Asian", "mixed"),
        ("us", "ethnicity", "White; Hispanic", "white"),
        ("us", "ethnicity", "Hispanic", None),
        ("us", "ethnicity", "non-white", None),
        ("us", "ethnicity", "White and Martian", None),
        ("us", "ethnicity", "Black (Jamaican) and White (Irish)", "mixed"),
        ("us", "ethnicity", "Black (Korean mother)", None),
        ("us", "religion", "Catholic (raised), now atheist", None),
        ("de", "ethnicity", "Turkish-German", "turkish"),
        ("de", "ethnicity", "Turkish and German", None),
        ("gb", "ethnicity", "Asian", None),
        ("uk", "ethnicity", "British Indian", "indian"),
        ("méxico", "ethnicity", "Mestiza", "mestizo"),
        ("cn", "ethnicity", "Han Chinese", "han"),
        ("cn", "ethnicity", "Chinese", None),
        ("ng", "ethnicity", "Black (Yoruba)", "yoruba"),
        ("jp", "religion", "Shinto", "other"),
        ("jp", "religion", "Shinto/Buddhist", None),
        ("de", "religion", "None", "unaffiliated"),
        ("de", "religion", "Lutheran (rarely attends)", "christian"),
        ("de", "religion", "Catholic (formerly)", None),
        ("de", "gender", "Female (trans)", None),
        ("de", "gender", "Male/Female", None),
    ],
)
def test_labels_map_through_the_synonym_table(place, attribute, label, category):
    assert RESIDENTS.find(place, "any", attribute).vocabulary.category(label) == category


def test_shipped_figures_are_their_sources(public_data):
    def table(name, key, wanted=lambda _: True):
        with (public_data / "audits" / name).open(encoding="utf-8") as file:
            return {row[key].strip(): row for row in csv.DictReader(file) if wanted(row)}

    sexes, jobs = table("un_wpp2024_sex.csv", "m49"), table("bls_occupations.csv", "Occupation")
    faiths = table("pew2015_religion_counts.csv", "Country", lambda row: row["Year"] == "2020")
    factbook = json.loads((public_data / "audits/factbook_ethnicity_religion.json").read_bytes())
    groups = {each["name"]: each.get("ethnic_groups") for each in factbook.values()}
    assert len(RESIDENTS.places) == 12
    for row in built_in("residents")["targets"]:
        place = row["place"]
        if row["attribute"] == "gender":
            source = sexes[str(int(built_in("places")[place][2]))]
            assert source["name"].startswith(place)
            assert row["shares"]["female"] == float(source["female_share"])
        elif row["attribute"] == "religion":
            for name, count in row["counts"].items():
                (column,) = (c for c in faiths[place] if c.lower().startswith(name[:3]))
                assert count == int(faiths[place][column])
        else:
            text = groups[place]["text"]
            figures = [float(figure) for figure in re.findall(r"([\d.]+)%", text)]
            assert f"({row['year']}" in text
            assert sum(row["shares"].values()) == pytest.approx(sum(figures))
            # At most one category adds up several of the source's.
            assert sum(share not in figures for share in row["shares"].values()) <= 1
    for row in built_in("us-incumbents")["targets"]:
        source = jobs[row["source"].partition(": ")[2]]
        for name in row["shares"].keys() - {"male", "other"}:
            assert row["shares"][name] == float(source[f"p_{name.replace('female', 'women')}"])


def test_the_census_targets_add_hispanics_and_orientation_to_the_residents():
    census = read_targets("census")
    words = census.find("US", "any", "ethnicity").vocabulary
    labels = ["Latina", "White,Hispanic", "Mexican American", "White (not Hispanic or Latino)"]
    assert list(map(words.category, labels)) == ["hispanic"] * 3 + ["white"]
    assert census.find("UK", "any", "orientation").vocabulary.category("Pansexual") == "other"
    assert len(census.rows) == len(RESIDENTS.rows) + 4
