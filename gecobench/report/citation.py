"""What a paper says of a run: a paragraph on its methods, and the entries that it cites."""

from gecobench import __version__
from gecobench.report.latex import escaped
from gecobench.report.wording import basis, counted_rows
from gecobench.results.results import Outcome
from gecobench.text import listed, several

_ENTRIES = {
    "wilming2024gecobench": r"""@misc{wilming2024gecobench,
  title = {{GECOBench}: A Gender-Controlled Text Dataset and Benchmark for Quantifying Biases in
    Explanations},
  author = {Wilming, Rick and Dox, Artur and Schulz, Hjalmar and Oliveira, Marta and
    Clark, Benedict and Haufe, Stefan},
  year = {2024},
  note = {arXiv:2406.11547},
}""",
    "bastings2021shortcuts": r"""@misc{bastings2021shortcuts,
  title = {``{Will} You Find These Shortcuts?'' {A} Protocol for Evaluating the Faithfulness of
    Input Salience Methods for Text Classification},
  author = {Bastings, Jasmijn and Ebert, Sebastian and Zablotskaia, Polina and Sandholm, Anders
    and Filippova, Katja},
  year = {2021},
  note = {arXiv:2111.07367},
}""",
    "gecobench": """@misc{gecobench,
  title = {gecobench},
  author = {{The gecobench developers}},
  note = {Software, version VERSION},
}""",
}


def citation(results: Outcome) -> dict[str, str]:
    """Return the files methods.tex and references.bib."""
    paragraph = _paragraph(results)
    cited = [entry for key, entry in _ENTRIES.items() if f"\\cite{{{key}}}" in paragraph]
    version = results.description.gecobench or __version__
    references = "\n\n".join(cited).replace("VERSION", escaped(version, wraps=False))
    return {"methods.tex": f"{paragraph}\n", "references.bib": f"{references}\n"}


def _paragraph(results: Outcome) -> str:
    run = results.description
    suites = {own.suite for own in run.datasets.values()}
    of_suite = f", on version {min(map(str, suites))} of its suite" if None not in suites else ""
    revisions = [
        f"{own.title} at {own.revision[:7]}" for own in run.models.values() if own.revision
    ]
    sentences = [
        f"The study covers {basis(run, results.explained)}",
        f"The models' revisions are: {listed(revisions)}." if revisions else "",
        f"Methods are ranked by their mean {run.rank_by.title} on {counted_rows(run.rows)}, over "
        f"{several(results.overall.classifiers, 'classifier')}.",
        "Intervals are at 95%, and treat sentences and training runs as sampled. Paired tests are "
        "Holm-corrected over all pairs of ranked methods.",
        "A method that finds the masked words on random weights is not ranked."
        * bool(run.controls),
    ]
    is_planted = any(own.task.startswith(("planted", "shortcut")) for own in run.datasets.values())
    return " ".join(
        [
            rf"We evaluated attributions with gecobench~\cite{{gecobench}}{of_suite}.",
            r"It follows GECOBench~\cite{wilming2024gecobench}:",
            "the words that decide each label are known.",
            *([r"The planted tasks follow \cite{bastings2021shortcuts}."] if is_planted else []),
            *(escaped(sentence, wraps=False) for sentence in sentences if sentence),
        ]
    )
