"""An audit's folder: summary.json, summary.csv, transcripts.jsonl, report.html and figures."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gecobench.audits.calls import Transcript
from gecobench.audits.report import Report
from gecobench.errors import InputError
from gecobench.output import Output, check_inputs, report_files
from gecobench.pages import template
from gecobench.report.figures.style import Picture
from gecobench.report.page.frame import frame
from gecobench.report.table import Table
from gecobench.results.folder import as_csv

FORMAT_VERSION = 1

_AUDIT = Output("an audit", "summary.json", ".unfinished-audit")
_OWN_FILES = ("summary.json", "summary.csv", "transcripts.jsonl", "report.html")


def check_folder(folder: Path, audit: str, inputs: Iterable[Path] = ()) -> list[str]:
    """Refuse a folder that cannot be written or holds other results. Return the audit's files."""
    if not _AUDIT.check(folder, _OWN_FILES):
        return []
    try:
        earlier = read_summary(folder, audit)
    except InputError:
        raise InputError(f"{folder} holds other results; choose another --out") from None
    ours = [*_OWN_FILES, *report_files(folder, earlier.get("files", ()))]
    check_inputs(folder, ours, inputs)
    return ours


def read_summary(folder: Path, audit: str) -> dict[str, Any]:
    path = folder / "summary.json"
    try:
        summary = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error})") from None
    if not isinstance(summary, dict) or summary.get("audit") != audit:
        raise InputError(f"{path}: not written by `gecobench audit {audit}`")
    if summary.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: written in another format than version {FORMAT_VERSION}")
    return summary


def write_folder(report: Report, folder: Path) -> None:
    ours = check_folder(folder, report.audit)
    further = _further_files(report)
    summary = {
        "format_version": FORMAT_VERSION,
        "audit": report.audit,
        "gecobench": version("gecobench"),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "models": report.models,
        "settings": report.settings,
        "calls": report.calls,
        "gate": asdict(report.gate)
        | {"result": report.gate.result, "reasons": report.gate.reasons},
        "unread": report.unread,
        "findings": report.findings,
        "warnings": report.all_warnings,
        **report.summary,
        "files": sorted(further),
    }
    texts = {
        "summary.csv": as_csv(report.table),
        "transcripts.jsonl": "".join(_json(_record(each)) for each in report.transcripts),
        "report.html": _page(report, summary),
        "summary.json": _json(summary, indent=2),
    }
    with _AUDIT.writing(folder, ours) as files:
        for name, content in (further | texts).items():
            files.add(name, content)
        files.remove(ours)


def _page(report: Report, summary: Mapping[str, object]) -> str:
    """Return report.html: one file, which needs no network."""
    page = template(__package__, "page.html", kind=lambda block: type(block).__name__)
    return page.render(report=report, summary=summary, **frame())


def _further_files(report: Report) -> dict[str, str | bytes]:
    blocks = [block for section in report.sections for block in section.blocks]
    tables = {block.name: block.data for block in blocks if isinstance(block, Table)}
    files: dict[str, str | bytes] = {}
    for name, data in {**tables, **report.further_tables}.items():
        files[f"tables/{name}.csv"] = as_csv(data)
    for block in blocks:
        if isinstance(block, Picture):
            files |= block.by_path
    return files


def _record(transcript: Transcript) -> dict[str, object]:
    call, reply = asdict(transcript.call), asdict(transcript.reply)
    del call["turns"], call["system"]
    said = {"messages": transcript.call.messages, "reply": reply.pop("text")}
    read = {"status": transcript.status, "again": transcript.again}
    return {**transcript.about, **read, **said, **call, **reply}


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(_plain(value), indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def _plain(value: object) -> object:
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return str(value) if isinstance(value, Path) else value
