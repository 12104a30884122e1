"""A selection: which methods, regimes, datasets and models are shown, their order and labels."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TypeVar

import pandas as pd

from gecobench.errors import InputError, unknown_name
from gecobench.results.record import CLASSIFIER, Run
from gecobench.text import listed, printable
from gecobench.validation import find_name

AXES = (*CLASSIFIER, "method")

Names = str | Iterable[str] | None
"""One name, several in the order wanted, or None for all."""

OnAxis = tuple[str, str]
"""An axis, and a name on it."""

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class Selection:
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """In order, for each axis on which a choice was made."""
    labels: Mapping[OnAxis, str] = field(default_factory=dict)

    def narrowed(
        self, run: Run, wanted: Mapping[str, Names], labels: Mapping[str, str] | None
    ) -> "Selection":
        """With a user's further choices. `run` is the whole run's description."""
        chosen = {
            a: self._chosen(run, a, texts) for a, texts in wanted.items() if texts is not None
        }
        renamed = {} if labels is None else self._labelled(run, labels)
        selection = Selection({**self.names, **chosen}, {**self.labels, **renamed})
        selection._check_labels(run)
        return selection

    def shown(self, run: Run, axis: str) -> list[str]:
        return list(self.names.get(axis, run.entries(axis)))

    def named(self, run: Run, axis: str, text: str) -> str:
        """The name behind a label, or else `text`."""
        own = {name: label for (of, name), label in self.labels.items() if of == axis}
        found = find_name(text, {name: [own.get(name, name)] for name in run.entries(axis)})
        return found or text

    def holds(self, frame: pd.DataFrame, axes: Iterable[str] = AXES) -> pd.Series:
        """Which rows are selected, on those of `axes` that `frame` has."""
        held = pd.Series(True, index=frame.index)
        for axis in axes:
            if axis in self.names and axis in frame:
                held &= frame[axis].isin(self.names[axis])
        return held

    def has(self, record: object) -> bool:
        """Whether a cell, or what else names its place in the grid, is selected."""
        return all(getattr(record, a, None) in (None, *own) for a, own in self.names.items())

    def described(self, run: Run) -> Run:
        """`run` with the selected cells, the labels, and the selected entries first on each axis.

        The other entries stay, as a rival or a reference may be among them.
        """

        def kept(records: list[_Record]) -> list[_Record]:
            return list(filter(self.has, records))

        ordered = {
            f"{axis}s": {name: run.entries(axis)[name] for name in (*own, *run.entries(axis))}
            for axis, own in self.names.items()
        }
        cells = {name: kept(getattr(run, name)) for name in ("cells", "snapshots", "skipped")}
        labels = {axis: self._titles(run, axis) for axis in AXES}
        return run.changed(**ordered, **cells, labels=labels)

    def _titles(self, run: Run, axis: str) -> dict[str, str]:
        """A hidden entry whose title has become another's label goes by its name."""
        own = {name: label for (of, name), label in self.labels.items() if of == axis}
        clashing = (name for name in run.entries(axis) if run.title(axis, name) in own.values())
        return {name: name for name in clashing} | own

    def _check_labels(self, run: Run) -> None:
        for axis in AXES:
            seen: dict[str, str] = {}
            labelled = [name for of, name in self.labels if of == axis]
            for name in dict.fromkeys([*self.shown(run, axis), *labelled]):
                title = self.labels.get((axis, name), run.title(axis, name))
                if seen.setdefault(title, name) != name:
                    raise InputError(
                        f"the {axis}s {seen[title]} and {name} would both be called {title!r};"
                        " give each its own label"
                    )

    def _chosen(self, run: Run, axis: str, wanted: Names) -> list[str]:
        texts = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted
        repeats = run.sweep_methods if axis == "method" else []
        among = [(axis, name) for name in self.shown(run, axis) if name not in repeats]
        names = list(dict.fromkeys(self._entry(run, axis, text, among)[1] for text in texts))
        if not names:
            raise InputError(f"{axis}s is empty: name at least one, or leave it out to keep all")
        if isinstance(wanted, Set):
            names = [name for _, name in among if name in names]
        return names + [name for name in repeats if run.methods[name].family in names]

    def _labelled(self, run: Run, labels: Mapping[str, str]) -> dict[OnAxis, str]:
        if not isinstance(labels, Mapping):
            raise InputError("labels must map each name to its text, as {'lime': 'LIME'} does")
        every = [(axis, name) for axis in AXES for name in run.entries(axis)]
        found: dict[OnAxis, str] = {}
        for text, label in labels.items():
            axis, name = self._entry(run, "name to label", text, every)
            if not isinstance(label, str) or not printable(label).strip():
                raise InputError(f"the label of {name} must be some text (got {label!r})")
            if (axis, name) in found:
                raise InputError(f"the {axis} {name} is given two labels; keep one")
            found[axis, name] = printable(label).strip()
        return found

    def _entry(self, run: Run, kind: str, text: object, among: Sequence[OnAxis]) -> OnAxis:
        """The one entry that `text` spells: by its name, title or label, or as AXIS:NAME."""
        if not isinstance(text, str):
            raise InputError(f"give a {kind} by its name (got {text!r})")
        usual = {axis: run.spellings(axis) for axis in AXES}
        spellings = {
            (axis, name): [
                name,
                f"{axis}:{name}",
                *usual[axis][name],
                self.labels.get((axis, name), name),
            ]
            for axis, name in among
        }
        found = (
            [entry for entry in among if text == entry[1]]
            or [entry for entry in among if text in spellings[entry]]
            or [entry for entry in among if find_name(text, spellings[entry])]
        )
        if not found:
            raise unknown_name(kind, text, (name for _, name in among))
        if len(found) > 1:
            choices = listed(f"{axis}:{name}" for axis, name in found)
            raise InputError(f"{text!r} is ambiguous: write one of {choices}")
        return found[0]


def read_labels(run: Run, pairs: Iterable[str]) -> dict[str, str]:
    """Labels written as NAME=TEXT. Both may hold a "=", as the points of a sweep do."""
    names = [
        f"{of}{name}" for axis in AXES for name in run.entries(axis) for of in ("", f"{axis}:")
    ]
    labels: dict[str, str] = {}
    for pair in pairs:
        if not (starts := [pair[:at] for at, mark in enumerate(pair) if mark == "="]):
            raise InputError(f"write a label as NAME=TEXT (got {pair!r})")
        name = next((each for each in starts[::-1] if find_name(each, names)), starts[0])
        if name in labels:
            raise InputError(f"{name} is given two labels; keep one")
        labels[name] = pair[len(name) + 1 :]
    return labels
