"""The former home of `plant`."""

from gecobench.tasks.planted import plant  # noqa: F401
