"""Diagnoses as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cbir_core.spreadsheet import Sheet, TableError
from orthanc_cbir.cli.diagnosis_rows import Entry
from orthanc_cbir.cli.errors import CommandError

_KEYS = ("StudyInstanceUID", "AccessionNumber")
_COLUMNS = (*_KEYS, "PatientID", "Labels", "Text")
_EXPORTED = ("StudyInstanceUID", "PatientID", "Labels", "Text")
# A spreadsheet runs a cell that begins with one of these, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_TURNED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


def read_table(file: Path) -> list[Entry]:
    try:
        sheet = Sheet(file, _COLUMNS, _KEYS)
        if not {"Labels", "Text"} & set(sheet.names):
            raise TableError(f"line {sheet.header_line}: there is no 'Labels' or 'Text' column.")
        return [_entry(f"{file}, line {n}", record, sheet.names) for n, record in sheet.records()]
    except TableError as error:
        raise CommandError(f"{file}, {error}") from None


def write_table(items: Iterable[Mapping[str, Any]]) -> str:
    writer = csv.writer(table := io.StringIO())
    writer.writerow(_EXPORTED)
    for item in items:
        csv.writer(labels := io.StringIO(), delimiter=";").writerow(item["Labels"])
        cells = {**item, "Labels": labels.getvalue().removesuffix("\r\n")}
        writer.writerow(_as_text(cells[name] or "") for name in _EXPORTED)
    return table.getvalue()


def _entry(place: str, record: Mapping[str, str] | str, present: list[str]) -> Entry:
    if isinstance(record, str):
        return Entry(place, {}, record)
    cells = {name: _as_typed(record[name]) for name in _COLUMNS}
    # Labels are separated by semicolons or line breaks. One that holds either is in quotes.
    lines = csv.reader(io.StringIO(cells["Labels"]), delimiter=";", skipinitialspace=True)
    labels = [label.strip() for line in lines for label in line if label.strip()]
    for name in *_KEYS, "PatientID":
        if _TURNED_NUMBER.fullmatch(cells[name]):
            advice = "Format that column as text, and type it again"
            return Entry(place, {}, f"A spreadsheet has turned {name} into {cells[name]}. {advice}")
    if not (labels or cells["Text"]):
        return Entry(place, {}, "It has neither labels nor text")
    # A column that the file lacks is not mentioned, so that what is stored for it stays.
    contents = {"Labels": labels, "Text": cells["Text"]}
    row = {name: cells[name] for name in (*_KEYS, "PatientID") if cells[name]}
    return Entry(place, row | {name: value for name, value in contents.items() if name in present})


def _as_text(value: str) -> str:
    return f"'{value}" if _FORMULA.match(value) else value


def _as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
