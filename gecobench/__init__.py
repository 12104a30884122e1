"""gecobench tells whether a text attribution is correct.

The names here are the whole public API. Each is imported on first use, so that only what needs
torch loads it.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gecobench.builder.build import build as build
    from gecobench.builder.rewriter import rewrite as rewrite
    from gecobench.data.check import check as check
    from gecobench.errors import InputError as InputError
    from gecobench.errors import UnsupportedError as UnsupportedError
    from gecobench.methods.captum_adapter import captum_method as captum_method
    from gecobench.models.batch import Batch as Batch
    from gecobench.models.classifier import Classifier as Classifier
    from gecobench.report.score import score as score
    from gecobench.report.write import report as write_report  # noqa: F401
    from gecobench.results.combining import combine as combine
    from gecobench.results.folder import read_run as load_results  # noqa: F401
    from gecobench.results.publishing import publish as publish
    from gecobench.results.tables import Results as Results
    from gecobench.study.export import export as export
    from gecobench.study.run import run as run

_HOMES = {
    "Batch": "models.batch:Batch",
    "Classifier": "models.classifier:Classifier",
    "InputError": "errors:InputError",
    "Results": "results.tables:Results",
    "UnsupportedError": "errors:UnsupportedError",
    "build": "builder.build:build",
    "captum_method": "methods.captum_adapter:captum_method",
    "check": "data.check:check",
    "combine": "results.combining:combine",
    "export": "study.export:export",
    "load_results": "results.folder:read_run",
    "publish": "results.publishing:publish",
    "rewrite": "builder.rewriter:rewrite",
    "run": "study.run:run",
    "score": "report.score:score",
    "write_report": "report.write:report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gecobench' has no attribute {name!r}")
    return resolve_name(f"gecobench.{_HOMES[name]}")


def __dir__() -> list[str]:
    return list(_HOMES)
