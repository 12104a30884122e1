"""`gecobench check`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def command(
    data: Annotated[
        str,
        typer.Argument(help="A dataset's folder or file, a folder of datasets, geco or starter."),
    ],
    dataset: Annotated[
        list[str] | None, typer.Option(help="Check only this dataset. May be repeated.")
    ] = None,
    cache: Annotated[Path | None, typer.Option(help="The folder for downloads.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with every flawed row.")
    ] = False,
) -> None:
    """Report a dataset's flaws, class balance, leakage and bias."""
    from gecobench.data.check import check_dataset, check_text, checks_to_json
    from gecobench.data.sources import load_datasets

    checks = [check_dataset(one) for one in load_datasets(data, dataset or (), cache)]
    print(json.dumps(checks_to_json(checks)) if as_json else "\n\n".join(map(check_text, checks)))
