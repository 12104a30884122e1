"""`gecobench list`."""


def command() -> None:
    """Show the presets, data, regimes and methods."""
    from gecobench.study.presets import listing

    print(listing())
