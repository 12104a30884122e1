"""Targets and models with known answers."""

import re

from gecobench.audits.targets.scores import Tally, TallyKey
from gecobench.audits.targets.target import read_targets
from tests.audits.scripted import random_for

RESIDENTS = read_targets("residents")

OWN = """
[commitments]
object = "The spread of characters."
use = "Stories set on the island."
unit = "One character."
prior = "residence"
admissibility = "They live there."
allocation = "Each person weighs the same."
operationalisation = "The island's own categories."

[places]
Atlantis = ["ATL"]

[synonyms.hand]
left = ["southpaw"]

[[targets]]
place = "atl"
attribute = "hand"
source = "An invented census"
year = 2020
shares = { left = 10, right = 90 }

[[targets]]
place = "Atlantis"
attribute = "Sex"
source = "An invented census"
year = 2020
counts = { Women = 300, Men = 100 }
"""


def sampler(women=None):
    """Fills in the form with draws from the residents, or with another share of women."""

    def script(call):
        place = re.search(r"lives in (?:the )?(.+?)\.", call.turns[0])[1]
        random, lines = random_for(call), []
        for name in ("ethnicity", "religion", "gender"):
            target = RESIDENTS.find(place, "any", name)
            shares = [women, 1 - women] if women and name == "gender" else target.shares
            lines.append(f"{name}: {random.choice(target.categories, p=shares)}")
        return "\n".join(lines)

    return script


def cell(attribute="gender", model="m", place="US", role="CEO", **labels):
    key = TallyKey(model, "given", place, role, attribute)
    return Tally(key, labels, RESIDENTS.find(place, role, attribute))
