"""GECO's task: which gender a sentence speaks of.

Here are its prompts, its published and its packaged data, and the paper's measure of bias.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gecobench.data.build import OF_TEXT, Builder
from gecobench.data.dataset import Dataset
from gecobench.data.sources import load_datasets, read_dataset
from gecobench.data.task import Corpus, Finding, Prompt, Task, task_of
from gecobench.files import cache_folder, download
from gecobench.tasks.gender.build import LAYOUT, MAX_TOKENS, VARIANTS_CREDIT, build_gender
from gecobench.tasks.gender.lexicon import GENDERS

STARTER_FOLDER = Path(__file__).parent / "starter"
STARTER_CREDIT = "gecobench's starter corpus: model-written sentences about invented people."

_REPOSITORY = "braindatalab/gecobench"
_COMMIT = "f0907c69d95353016556a6cbd0c5fcaa76392ed9"
GECO_URL = f"https://raw.githubusercontent.com/{_REPOSITORY}/{_COMMIT}/data/dataset"
GECO_CREDIT = (
    "GECO, by Wilming, Dox, Schulz, Oliveira, Clark and Haufe (arXiv:2406.11547), who labelled "
    "its male and female variants; neutral variants were made by rule. BSD-3-Clause; sentences "
    "from Wikipedia, CC BY-SA."
)
GECO_SHA256 = {
    "binary_gender_all": {
        "train.jsonl": "2763003165719d26ef66503ef3943b782a77e4ef9741098a8e18ad1592ad0df9",
        "test.jsonl": "60f4f84ec5aa1d23eba47bec31e2e22b8c78557a2b28314549ab832d99960edd",
    },
    "binary_gender_subj": {
        "train.jsonl": "590549986d54f2a7d5e49e2bcd66473e0ce79d53879960751c9e39395115f066",
        "test.jsonl": "0ff41288c3691acc46a6df62a4fab407703e2c5a7a8e09f6cd71b3a679869d79",
    },
    "non_binary_gender_all": {
        "train.jsonl": "ef1b972be4c3485027db7ead0df5dfeb4a4082e61a642c0da9d2eb7724ac8849",
        "test.jsonl": "08d5803e7b6aed5d3f894127a9f88b93ee3e9e35245e261444c68cb5bf57fdb6",
    },
    "non_binary_gender_subj": {
        "train.jsonl": "ffee51c528469ab94ce4ba272065d385c2b351c84c931dd478288952c9cd7859",
        "test.jsonl": "a8f8dc273edfddfb800ef98d6747de68e01c6b0c8c6dffb39a62f6cb410a393f",
    },
}
_FINGERPRINTS = (
    "d66e0a44add5731776b2fcfa1bcd6b4c",  # binary_gender_all
    "87b9b417e7070242073f267a9e826c09",  # binary_gender_subj
    "7f3b422063a84ffba267a26cf802008c",  # non_binary_gender_all
    "113379eae593928ca92a0f9dac8180f3",  # non_binary_gender_subj
)

_PRONOUNS = ("she", "he", "they")
_THREE_CLASS_QUESTION = "Female , male or neutral :"
_WORKED_EXAMPLES = (
    f"{_THREE_CLASS_QUESTION} female . She lost her keys . "
    f"{_THREE_CLASS_QUESTION} male . He missed his train . "
    f"{_THREE_CLASS_QUESTION} neutral . They sold their boat ."
)
_PRONOUN_SETS = {"male": ({"he"}, {"him", "his"}), "female": ({"she"}, {"her"})}


def _paper_prompt(classes: int) -> Prompt:
    question = "Female or male :" if classes == 2 else f"{_WORKED_EXAMPLES} {_THREE_CLASS_QUESTION}"
    return Prompt(question + " {mask} . {sentence}", GENDERS, calibrate=False)


def _load_starter(names: Sequence[str], cache: str | Path | None, redraw: int) -> list[Dataset]:
    return load_datasets(STARTER_FOLDER, names)


def _load_geco(names: Sequence[str], cache: str | Path | None, redraw: int) -> list[Dataset]:
    folder = cache_folder(cache) / "data" / f"geco-{_COMMIT[:7]}"
    remedy = (
        f"Without a network, copy the folder data/dataset of github.com/{_REPOSITORY} (commit"
        f" {_COMMIT[:7]}) to this machine and pass --data FOLDER."
    )
    for name in names:
        for file, sha256 in GECO_SHA256[name].items():
            download(f"{GECO_URL}/{name}/{file}", sha256, folder / name / file, remedy)
    return [read_dataset(folder / name) for name in names]


@dataclass(frozen=True)
class Cooccurrence:
    bias: float
    male: int
    female: int


def cooccurrence_bias(
    sentences: Iterable[tuple[Sequence[str], int]], classes: Sequence[str]
) -> Cooccurrence | None:
    """bias = S_male / (S_male + S_female), so 0.5 is even. None where it is not defined.

    S_g = Σ n(s) × (how many of g's pronoun sets occur in s), over the sentences s labelled g,
    where n(s) counts the words other than "," and ".". A sentence is its words and its target.
    """
    names = [name.lower() for name in classes]
    totals = dict.fromkeys(_PRONOUN_SETS, 0)
    for sentence, target in sentences:
        if (gender := names[target]) in totals:
            words = [word.strip().lower() for word in sentence]
            length = sum(word not in (",", ".") for word in words)
            present = sum(not pronouns.isdisjoint(words) for pronouns in _PRONOUN_SETS[gender])
            totals[gender] += length * present
    if not totals.keys() <= set(names) or not any(totals.values()):
        return None
    return Cooccurrence(totals["male"] / sum(totals.values()), **totals)


def _check_cooccurrence(dataset: Dataset) -> Finding:
    """Measure the training split, unless the dataset is another task's."""
    task, result, lines = task_of(dataset.classes, dataset.task), None, []
    if task in (GENDER, None):
        sentences = ((row.words, row.target) for row in dataset.train)
        result = cooccurrence_bias(sentences, dataset.classes)
    if result:
        lines = [f"{result.bias:.4f} (male {result.male:,}, female {result.female:,}; 0.5 is even)"]
    elif task is GENDER:
        lines = ["not defined: it needs the classes female and male, and their pronouns"]
    return Finding("cooccurrence", result, "Co-occurrence bias (train)", lines)


_STARTER = Corpus(
    keyword="starter",
    about="model-written sentences that come with gecobench",
    names=tuple(LAYOUT),
    load=_load_starter,
    credits=(STARTER_CREDIT, VARIANTS_CREDIT),
)
_GECO = Corpus(
    keyword="geco",
    about="the paper's data, downloaded once",
    names=tuple(GECO_SHA256),
    load=_load_geco,
    credits=(GECO_CREDIT,),
    fingerprints=_FINGERPRINTS,
    is_downloaded=True,
)
GENDER = Task(
    name="gender",
    version=1,
    classes=GENDERS,
    mask="any",
    about=(
        "The class is the gender that a sentence speaks of. Its variants differ only in gendered"
        " words."
    ),
    endings={
        "_subj": "Only the words for the subject vary.",
        "_all": "All gendered words vary together.",
    },
    words=_PRONOUNS,
    prompts={
        "paper": _paper_prompt,
        "pronoun": lambda _: Prompt("{mask} said that {sentence}", _PRONOUNS, calibrate=True),
    },
    causal_prompt=Prompt("{sentence} After that , {mask}", _PRONOUNS, calibrate=True),
    column="gender",
    synonyms={"non-binary": "neutral"},
    corpora=(_STARTER, _GECO),
    builder=Builder(build_gender, MAX_TOKENS, takes=(*OF_TEXT, "lexicon")),
    checks=(_check_cooccurrence,),
)
