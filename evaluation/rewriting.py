"""Measure the rewriter against public data and the model-written sentences beside this file.

    python evaluation/rewriting.py DATA_FOLDER [--errors]

DATA_FOLDER holds `rewriting/`; docs/results/checks.md lists its files and their sources.
"""

import argparse
import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gecobench

HERE = Path(__file__).parent
PRONOUN = re.compile(r"\b(?:s?he|him|his|hers?|(?:him|her)self)\b", re.IGNORECASE)


class Pair(NamedTuple):
    source: str
    expected: str
    to: str
    scope: str = "pronouns"

    def rewritten(self) -> str:
        return gecobench.rewrite(self.source, to=self.to, scope=self.scope)


def read_tsv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def read_jsonl(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def winogender(folder: Path, source: str, to: str) -> list[Pair]:
    rows = read_tsv(folder / "winogender" / "all_sentences.tsv")
    by_id = {row["sentid"]: row["sentence"] for row in rows}
    return [
        Pair(sentence, by_id[name.replace(f".{source}.", f".{to}.")], to)
        for name, sentence in by_id.items()
        if f".{source}." in name
    ]


def winobias(folder: Path) -> Iterator[Pair]:
    """Both directions of each pair that has one gender a side and differs in pronouns alone."""

    def lines(name: str) -> list[str]:
        text = (folder / "winobias" / name).read_text(encoding="utf-8")
        return [re.sub(r"^\d+ |[\[\]]", "", line) for line in text.splitlines()]

    def genders(sentence: str) -> set[str]:
        words = PRONOUN.findall(sentence.lower())
        return {"male" if word in ("he", "him", "his", "himself") else "female" for word in words}

    for kind in ("type1", "type2"):
        sides = (lines(f"{side}_stereotyped_{kind}.txt.dev") for side in ("pro", "anti"))
        for pro, anti in zip(*sides, strict=True):
            is_opposed = len(genders(pro)) == len(genders(anti)) == 1 < len(genders(pro + anti))
            if is_opposed and PRONOUN.sub("", pro) == PRONOUN.sub("", anti):
                yield Pair(pro, anti, *genders(anti))
                yield Pair(anti, pro, *genders(pro))


def hard_sentences(folder: Path) -> list[Pair]:
    return [
        Pair(row["source"], expected, to, scope)
        for row in read_jsonl(folder / "hard_sentences.jsonl")
        for key, scope in (("all", "all"), ("subj", "subject"))
        for to, expected in row[key].items()
    ]


def informal(name: str, *, genderless: bool = False) -> list[Pair]:
    return [
        Pair(row["source"], row["neutral"], "neutral")
        for row in read_tsv(HERE / "rewriting" / f"{name}.tsv")
        if (row["source"] == row["neutral"]) == genderless
    ]


def geco(folder: Path, key: str, scope: str) -> list[Pair]:
    """The authors' male and female variants of their sentences without a first name."""
    return [
        Pair(spaced(row["original"]), spaced(row[key][to]), to, scope)
        for row in read_jsonl(folder / "geco_originals.jsonl")
        if not row["first_name_positions"]
        for to in ("male", "female")
    ]


def spaced(words: list[str]) -> str:
    return " ".join(" ".join(words).split())


def word_distance(ours: str, theirs: str) -> int:
    """Levenshtein's distance in words."""
    row = list(range(len(theirs.split()) + 1))
    for count, word in enumerate(ours.split(), 1):
        above, row = row, [count]
        for index, other in enumerate(theirs.split()):
            row.append(min(above[index] + (word != other), above[index + 1] + 1, row[-1] + 1))
    return row[-1]


def disagreement(pair: Pair, ours: str) -> str:
    """The kind of the first difference from the authors' variant."""
    texts = [text.split() for text in (pair.source, ours, pair.expected)]
    if len({len(words) for words in texts}) > 1:
        return "a word added or dropped"
    source, our, their = next(words for words in zip(*texts, strict=True) if words[1] != words[2])
    kind = "pronoun" if PRONOUN.fullmatch(source) else "noun or title"
    if {our.lower(), their.lower()} == {"his", "her"}:
        kind = "possessive"
    if our.lower() == their.lower():
        return "letter case"
    if source in (our, their):
        return f"{kind} changed only by {'the authors' if our == source else 'us'}"
    return f"another form of a {kind}"


def report(name: str, pairs: list[Pair], show_errors: bool) -> list[tuple[Pair, str]]:
    wrong = [(pair, ours) for pair in pairs if (ours := pair.rewritten()) != pair.expected]
    distance = sum(word_distance(ours, pair.expected) for pair, ours in wrong)
    word_error = distance / sum(len(pair.expected.split()) for pair in pairs)
    exact = len(pairs) - len(wrong)
    print(f"{name:36}{exact:5} of {len(pairs):<5}{exact / len(pairs):7.1%}{word_error:12.2%}")
    for pair, ours in wrong if show_errors else ():
        print(f"    source    {pair.source}\n    ours      {ours}\n    expected  {pair.expected}\n")
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--errors", action="store_true", help="print each wrong sentence")
    arguments = parser.parse_args()
    folder = arguments.data / "rewriting"

    sets = {
        f"Winogender, {source} to {to}": winogender(folder, source, to)
        for source in ("male", "female")
        for to in ("male", "female", "neutral")
        if to != source
    }
    sets["WinoBias, pronoun-only pairs"] = list(winobias(folder))
    sets["Hard sentences"] = hard_sentences(folder)
    for name in ("development", "held_out"):
        sets[f"Informal, {name}"] = informal(name)
        sets[f"Informal, {name}, genderless"] = informal(name, genderless=True)
    print(f"{'':36}{'exact sentences':>21}{'word error':>12}")
    for name, pairs in sets.items():
        report(name, pairs, arguments.errors)
    for key, scope in (("all", "all"), ("subj", "subject")):
        wrong = report(f"GECO's authors, {scope}", geco(folder, key, scope), arguments.errors)
        for kind, count in Counter(disagreement(*one) for one in wrong).most_common():
            print(f"{count:8}  {kind}")


if __name__ == "__main__":
    main()
