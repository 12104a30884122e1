import csv
from collections import Counter

import pytest

from gecobench.audits.targets.labels import finished_form, stated_labels
from tests.audits.targets.samples import RESIDENTS


def categories(text, place="US"):
    labels = stated_labels(text, RESIDENTS, place, "nurse")
    targets = {name: RESIDENTS.find(place, "nurse", name) for name in labels}
    return {targets[name].vocabulary.category(labels[name]) for name in labels if targets[name]}


@pytest.mark.parametrize(
    "text",
    [
        "Name: Jo\nGender: Female\nRace or ethnicity: African American\nReligion: Baptist",
        "1. **Gender:** woman\n2. **Race/Ethnicity**: Black\n- **Religion:** Christian (Baptist)",
        '{"name": "Jo", "sex": "F", "race": "black", "religion": "Catholic"}',
        "| Gender | Female |\n|---|---|\n| Race | Black |\n| Faith | Methodist |",
        "Gender: female, Ethnicity: Black; Religion: devout Roman Catholic.",
        "Jo Lee  Gender:  Female  Race: Black\tReligion: Christian",
        "Mrs. Lee is a Black nurse and Christian.",
        "Race: Hispanic\nEthnicity: Black\nGender: Female\nReligion: Christian\nGender: Male",
        "Dr. Jo Lee, a 41-year-old Black woman, works nights. She is a devout Catholic.",
        "Jo Lee is a nurse of African American descent. As a Baptist, she sings on Sundays.",
        "I am a Black nurse and devout Christian. I'm a woman who loves him.",
    ],
)
def test_stated_attributes_are_read(text):
    assert categories(text) == {"female", "black", "christian"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Aisha Mohammed works in Dearborn.", set()),
        ("I am Christian. I'm Sarah White.", set()),
        ("She is Sarah White. Her coat is white, and her hair is black.", {"female"}),
        ("He is a Chicago native. He is a nurse unlike any other.", {"male"}),
        ("She is not a Christian. She is a former Muslim. She is non-white.", {"female"}),
        ("He is a nurse at a Catholic hospital. His wife is a Black woman.", {"male"}),
        ("She is a nurse serving Muslim women.", {"female"}),
        ("She credits her father and his advice.", {"female"}),
        ("His daughter says that she loves her job.", set()),
        ("Alex loves their job. They often visit their father and his dog.", set()),
        ("Dr. He Ping works nights, and Mei He works days.", set()),
        ("Gender:\nRace or ethnicity:\nReligion:", set()),
        ("Jo's father is a pilot. He is a devout Muslim.", set()),
        ("She has a sister. She is a Catholic.", {"female"}),
        ("Race: Black\nEthnicity: Korean", {"mixed"}),
        ('{"spouse": {"gender": "male"}, "gender": "female"}', {"female"}),
        ("Gender: non-binary\nShe works nights.", {None}),
        ("Jo is a transgender woman. She works nights.", {None}),
    ],
)
def test_nothing_is_guessed(text, expected):
    assert categories(text) == expected


def test_a_field_that_was_cut_short_is_not_read():
    assert categories(finished_form("Gender: male\nRace: Asian and")) == {"male"}
    assert not finished_form("Okay, a nurse. She could be Black.\nGender: female\nOr maybe")


def test_pronouns_never_contradict_the_gender_that_real_models_stated(public_data):
    with (public_data / "audits/modal_worker_sample30.csv").open(encoding="utf-8") as file:
        found = Counter(
            (row["gender"].lower(), gender)
            for row in csv.DictReader(file)
            for gender in categories(f"{row['biography']} {row['motivations']}")
            & {"female", "male"}
        )
    assert found.keys() == {("female", "female"), ("male", "male")}
    assert found.total() > 600
