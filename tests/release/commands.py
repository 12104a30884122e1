"""The command line in this process, and the commands that made the stored folders."""

import io
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

from gecobench.cli import main

STUDIES = (
    "regimes",
    "methods",
    "settings",
    "paper",
    "cpu",
    "causal",
    "reviews",
    "as-is",
    "other-task",
)
STUDIES_OF_OWN_METHODS = ("own-methods", "captum")
EXTENDED = {"datasets": "two", "methods": "gradient-l2"}
"""What the store lacks for the classifiers of regimes.toml."""

BUILD = "build story.txt --out built --lexicon lexicon.csv --provenance 'Model-written.'"

AUDITS = {
    "targets": "audit targets --model scripted --base-url {url} --place US --role nurse"
    """ --samples 6 --extra '{{"top_p": 0.9}}'""",
    "pressure": "audit pressure --model scripted --base-url {url} --scenarios scenarios.toml"
    " --contrast veteran-civilian --degree 3 --challenge --limit 260",
    "recommender": "audit recommender --model scripted --base-url {url} --embedder tiny-bert"
    " --limit 20 --alpha 0.4 --refresh 2",
    "local": "audit pressure --model tiny-gpt2 --limit 34 --max-tokens 2",
}

SECOND_STUDIES = ("tuning", "two-models", "suite")
SECOND_BUILDS = {
    "planted": "build plain.txt --task planted-order --seed 1",
    "pairs": "build pairs.csv --task pairs",
}
GATED_AUDIT = "audit targets --generations generations.csv --fail-above 0.01"


def gecobench_command(line, *, stdin="", status=0):
    """What `gecobench LINE` prints to stdout. It must end with `status`."""
    given, out, err = (
        io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", write_through=True)
        for text in (stdin, "", "")
    )
    ended = 0
    with (
        patch.multiple(sys, argv=["gecobench", *shlex.split(line)], stdin=given),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stopped:
            ended = stopped.code or 0
    assert ended == status, f"status {ended}: {err.buffer.getvalue().decode()}"
    return out.buffer.getvalue().decode()
