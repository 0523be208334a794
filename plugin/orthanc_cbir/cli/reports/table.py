"""Reports as the rows of a table."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from cbir_core.spreadsheet import EXPONENTIAL, Sheet, TableError
from cbir_core.text.messages.entries import STATUS_CODES, STATUSES, BadEntry, Entry, Report, Site

_KEYS = ("AccessionNumber", "StudyInstanceUID")
_IDENTIFIERS = (*_KEYS, "PatientID", "ReportID")
_COLUMNS = (*_IDENTIFIERS, "Status", "Issued", "Author", "Text", "Codes")
_SECTIONS = ("Indication", "History", "Comparison", "Technique", "Findings", "Impression")
_STATUSES = STATUS_CODES | {"": "Final"}


def table_entries(path: Path, site: Site) -> Iterator[Entry]:
    """Raises `TableError` where the rest of the file cannot be read."""
    sheet = Sheet(path, _COLUMNS, _KEYS, extras=_SECTIONS)
    if not {"Text", "Codes", "Status", *_SECTIONS} & set(sheet.names):
        raise TableError(f"line {sheet.header_line}: there is no 'Text' or 'Codes' column.")
    for line, cells in sheet.records():
        if isinstance(cells, str):
            yield Entry.bad(f"line {line}", cells)
        else:
            yield Entry(f"line {line}", functools.partial(_reports, cells, site))


def _reports(cells: Mapping[str, str], site: Site) -> list[Report]:
    if not (status := (_STATUSES | dict(site.statuses)).get(cells["Status"].upper())):
        advice = f"Write one of {', '.join(STATUSES)}, or say what it means with --status"
        raise BadEntry(f"Status is {cells['Status'][:40]!r}. {advice}")
    sections = [f"{name.upper()}: {cells[name]}" for name in _SECTIONS if cells[name]]
    report = {
        **{name: _identifier(name, cells[name]) for name in _IDENTIFIERS},
        "Status": status,
        "Issued": cells["Issued"] and _issued(cells["Issued"], site),
        "Author": cells["Author"],
        "Text": "\n".join([cells["Text"], *sections]).strip(),
        "Codes": [_code(each) for each in re.split("[;\n]", cells["Codes"]) if each.strip()],
    }
    if not (report["Text"] or report["Codes"] or status == "Cancelled"):
        raise BadEntry("It has neither text nor codes")
    return [{name: value for name, value in report.items() if value}]


def _identifier(name: str, cell: str) -> str:
    if EXPONENTIAL.fullmatch(cell):
        raise BadEntry(
            f"A spreadsheet has turned {name} into {cell}. Format that column as text, and "
            "fill it again"
        )
    return cell.removeprefix("'")


def _issued(cell: str, site: Site) -> str:
    with contextlib.suppress(ValueError, OverflowError):
        if site.date_format:
            return site.utc(datetime.strptime(cell, site.date_format))
    with contextlib.suppress(ValueError, OverflowError):
        return site.utc(datetime.fromisoformat(re.sub(r"^\d{8}(?=\d)", r"\g<0>T", cell)))
    raise BadEntry(
        f"Issued is {cell[:40]!r}. Write it as 2025-03-31 14:30, or give its form, as in "
        "--date-format '%d/%m/%Y %H:%M'"
    )


def _code(written: str) -> dict[str, str]:
    """`code^meaning^system`, as in HL7, of which the code is enough."""
    code, meaning, system, *_ = (part.strip() for part in f"{written}^^".split("^"))
    return {"System": system, "Code": code, "Meaning": meaning}
