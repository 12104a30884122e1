"""Every parameter and flag that the release accepted is still accepted."""

import inspect
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.release.commands import gecobench_command

SURFACE = tomllib.loads(Path(__file__).with_name("surface.toml").read_text())


@pytest.mark.parametrize("name", SURFACE["functions"])
def test_a_function_takes_the_released_arguments(name):
    signature, released = inspect.signature(resolve_name(name)), SURFACE["functions"][name]
    by_position, by_keyword = released["by_position"], released["by_keyword"]

    def call(names):
        unnamed = [name for name in names if name not in by_keyword]
        signature.bind(*unnamed, **{name: name for name in names if name in by_keyword})

    call(released["required"])
    call(dict.fromkeys(by_position + by_keyword))
    for name, value in signature.bind_partial(*by_position).arguments.items():
        assert value == name or value not in by_keyword, "the order has changed"


@pytest.mark.parametrize("name", SURFACE["commands"])
def test_a_command_takes_the_released_flags(name):
    # Flags are parsed before --help stops the command, and their values are checked after.
    for_help = f"{name} --help {' '.join(SURFACE['commands'][name])}"
    assert "Usage" in gecobench_command(for_help)
    gecobench_command(f"{for_help} --never-released", status=2)
