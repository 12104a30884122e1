"""The published GECO datasets: fetching them, and knowing them when they turn up."""

from dataclasses import replace
from pathlib import Path

from gecobench.data.dataset import Dataset
from gecobench.data.download import download
from gecobench.files import cache_folder

REPOSITORY = "braindatalab/gecobench"
COMMIT = "f0907c69d95353016556a6cbd0c5fcaa76392ed9"
BASE_URL = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}/data/dataset"
CREDIT = (
    "GECO, by Wilming, Dox, Schulz, Oliveira, Clark and Haufe (arXiv:2406.11547), who labelled "
    "its male and female variants; neutral variants were made by rule. BSD-3-Clause; sentences "
    "from Wikipedia, CC BY-SA."
)
SHA256 = {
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
_FINGERPRINTS = {
    "d66e0a44add5731776b2fcfa1bcd6b4c",  # binary_gender_all
    "87b9b417e7070242073f267a9e826c09",  # binary_gender_subj
    "7f3b422063a84ffba267a26cf802008c",  # non_binary_gender_all
    "113379eae593928ca92a0f9dac8180f3",  # non_binary_gender_subj
}


def credited(dataset: Dataset) -> Dataset:
    """The dataset with its authors' credit if its content is GECO's, in whatever format."""
    if CREDIT in dataset.provenance or dataset.fingerprint not in _FINGERPRINTS:
        return dataset
    return replace(dataset, provenance=f"{CREDIT} {dataset.provenance}".strip())


def fetch(name: str, cache: str | Path | None = None) -> Path:
    """The folder of one published dataset. Files that are missing or damaged are downloaded."""
    folder = cache_folder(cache) / "data" / f"geco-{COMMIT[:7]}" / name
    remedy = (
        f"Without a network, copy the folder data/dataset of github.com/{REPOSITORY} (commit"
        f" {COMMIT[:7]}) to this machine and pass --data FOLDER."
    )
    for file, sha256 in SHA256[name].items():
        download(f"{BASE_URL}/{name}/{file}", sha256, folder / file, remedy)
    return folder
