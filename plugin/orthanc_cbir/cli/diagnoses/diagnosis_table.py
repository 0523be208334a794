"""Diagnoses as CSV, and in an export also the saved findings.

What people type is tidied and checked. A row that is still as `write_table` wrote it, which its
checksum tells, is taken to the letter.
"""

import contextlib
import csv
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cbir_core.spreadsheet import EXPONENTIAL, Sheet, TableError, guarded, unguarded
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.rows import Row

_KEYS = ("StudyInstanceUID", "AccessionNumber")
_IDENTIFIERS = (*_KEYS, "PatientID")
_COLUMNS = (*_IDENTIFIERS, "Labels", "Text")
_CONTENT = ("StudyInstanceUID", "PatientID", "Labels", "Text")
_ORIGIN = ("Author", "Time")
_FINDING, _FINDING_KEYS = "SavedFinding", ("ID", "Region", "Image")
"""The column that makes a row a finding's, and the keys of the JSON in it."""
_START_ONLY, _THROUGHOUT = "c", "d"
"""A checksum's letter, which tells where in the row's cells an apostrophe may be a guard."""
_GUARD_AT_START = re.compile(r"^'(?='*\s*[=+@-])")

Cells = Mapping[str, str]


class _BadRow(Exception):
    pass


def read_table(file: Path) -> list[Row]:
    """One entry for each row, with what is wrong with it if it cannot be sent."""
    try:
        sheet = Sheet(file, _COLUMNS, _KEYS, extras=(*_ORIGIN, _FINDING, "Checksum"))
        if not {"Labels", "Text"} & set(sheet.names):
            raise TableError(f"line {sheet.header_line}: there is no 'Labels' or 'Text' column.")
        records = dict(sheet.records())
    except TableError as error:
        raise CommandError(f"{file}, {error}") from None
    # Alone, either is more likely to be about something else, such as the time of the study.
    has_origin = set(_ORIGIN) <= set(sheet.names)
    if not has_origin and set(_ORIGIN) & set(sheet.names):
        print(f"{file}: Author and Time are not read unless both are there.", file=sys.stderr)
    exported, entries = _exported_rows(sheet), []
    if records and _is_cut_off(sheet) and (last := max(records)) not in exported:
        records[last] = "The file ends within this row. If the row is whole, add a line break"
    for line, cells in records.items():
        try:
            if isinstance(cells, str):
                raise _BadRow(cells)
            is_exported = line in exported
            texts = _texts(exported.get(line, cells), exported=is_exported)
            if cells[_FINDING]:
                row = _finding_row(texts)
            else:
                row = _exported_row(texts) if is_exported else _typed_row(texts)
            # A row that was edited after its export is no longer that author's.
            if has_origin and (is_exported or not _has_checksum(cells)):
                row |= _origin(texts, exported=is_exported)
            entries.append(Row(f"{file}, line {line}", row))
        except _BadRow as error:
            entries.append(Row(f"{file}, line {line}", {}, str(error)))
    if edited := [n for n, cells in records.items() if n not in exported and _has_checksum(cells)]:
        print(
            f"{file}: {len(edited)} rows have changed since the export, the first on line "
            f"{edited[0]}. Their Author and Time are not read.",
            file=sys.stderr,
        )
    return entries


def is_finding(entry: Row) -> bool:
    return "Image" in entry.row


def write_table(
    items: Iterable[Mapping[str, Any]], findings: Sequence[Mapping[str, Any]] = ()
) -> bytes:
    """The file for what `GET /cbir/admin/diagnoses` and `GET /cbir/admin/findings` list."""
    columns = [*_CONTENT, *_ORIGIN, *([_FINDING] if findings else [])]
    # Without a StudyInstanceUID, a finding's row can never be taken for a diagnosis.
    marked = (
        {**each, "StudyInstanceUID": "", _FINDING: json.dumps({k: each[k] for k in _FINDING_KEYS})}
        for each in findings
    )
    rows = [[*columns, "Checksum"]]
    for item in (*items, *marked):
        csv.writer(labels := io.StringIO(), delimiter=";").writerow(item["Labels"])
        values = {**item, "Labels": labels.getvalue().removesuffix("\r\n")}
        texts = {name: values.get(name) or "" for name in columns}
        cells = {name: guarded(text) for name, text in texts.items()}
        is_simple = all(_GUARD_AT_START.sub("", cells[name]) == texts[name] for name in columns)
        rows.append([*cells.values(), _checksum(_START_ONLY if is_simple else _THROUGHOUT, cells)])
    return _csv(rows)


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    csv.writer(table := io.StringIO()).writerows(rows)
    return table.getvalue().encode("utf-8-sig")


def _checksum(letter: str, cells: Cells) -> str:
    """CRC-32 of the content, after a letter so that no spreadsheet takes it for a number."""
    return f"{letter}{zlib.crc32(json.dumps([cells[name] for name in _CONTENT]).encode()):08x}"


def _has_checksum(record: Cells | str) -> bool:
    return not isinstance(record, str) and bool(record["Checksum"])


def _is_cut_off(sheet: Sheet) -> bool:
    """Whether it has an export's columns, but not the line break that an export ends with."""
    return {*_ORIGIN, "Checksum"} <= set(sheet.names) and sheet.lacks_last_line_break()


def _exported_rows(sheet: Sheet) -> dict[int, Cells]:
    """The rows that are as an export wrote them, by line."""
    rows = {}
    # Only what was typed, such as a space before a quotation mark, cannot be read verbatim.
    with contextlib.suppress(TableError):
        for line, cells in sheet.records(verbatim=True):
            if not isinstance(cells, str):
                rows[line] = cells
    if _is_export_without_checksums(sheet, [[r[name] for name in _CONTENT] for r in rows.values()]):
        return {line: cells for line, cells in rows.items() if not _may_be_mangled(cells)}
    return {
        line: cells
        for line, cells in rows.items()
        if cells["Checksum"].strip()
        in (_checksum(_START_ONLY, cells), _checksum(_THROUGHOUT, cells))
        and not cells["AccessionNumber"]
    }


def _is_export_without_checksums(sheet: Sheet, rows: list[list[str]]) -> bool:
    """Whether the first release would have written these very bytes, in its order of UIDs."""
    uids = [unguarded(row[0]) for row in rows]
    return (
        sheet.content == _csv([_CONTENT, *rows])
        and uids == sorted(uids)
        and all(re.fullmatch(r"[\w.-]{1,128}", uid) for uid in uids)
    )


def _may_be_mangled(cells: Cells) -> bool:
    """Whether a spreadsheet may have turned the PatientID into a number with an exponent.

    Spreadsheets write at least two digits of an exponent, so `1E+5` is none of their doing.
    """
    number = EXPONENTIAL.fullmatch(cells["PatientID"].removeprefix("'"))
    return bool(number and len(number["exponent"]) > 1)


def _texts(cells: Cells, *, exported: bool) -> Cells:
    """The cells without their guards. Exports without checksums guarded only a cell's start."""
    letter = cells["Checksum"].strip()[:1] or (_START_ONLY if exported else _THROUGHOUT)
    return {
        name: _GUARD_AT_START.sub("", cell) if letter == _START_ONLY else unguarded(cell)
        for name, cell in cells.items()
    }


def _exported_row(cells: Cells) -> dict[str, Any]:
    row: dict[str, Any] = {name: cells[name] for name in _CONTENT}
    return _without_empty_cells(row | {"Labels": _labels(row["Labels"]), "Verbatim": True})


def _finding_row(cells: Cells) -> dict[str, Any]:
    try:
        described = json.loads(cells[_FINDING])
        row = {key: described[key] for key in _FINDING_KEYS}
    except (KeyError, RecursionError, TypeError, ValueError):
        raise _BadRow(f"{_FINDING} is not as an export wrote it") from None
    typed = {name: cells[name] for name in ("PatientID", "Labels", "Text")}
    return row | typed | {"Labels": _labels(typed["Labels"])}


def _typed_row(cells: Cells) -> dict[str, Any]:
    row: dict[str, Any] = {name: cells[name] for name in _COLUMNS}
    for name in _IDENTIFIERS:
        if EXPONENTIAL.fullmatch(row[name]):
            raise _BadRow(
                f"A spreadsheet has turned {name} into {row[name]}. Format that column as text, "
                "and type it again. If it is right as it is, put an apostrophe before it"
            )
        if EXPONENTIAL.fullmatch(row[name].removeprefix("'")):
            row[name] = row[name][1:]
    return _without_empty_cells(row | {"Labels": _labels(row["Labels"])})


def _without_empty_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    """The row without its empty cells, so that what is stored for them stays."""
    if not (row["Labels"] or row["Text"]):
        raise _BadRow("It has neither labels nor text")
    return {name: value for name, value in row.items() if value}


def _labels(cell: str) -> list[str]:
    """Splits at semicolons and line breaks. A label that holds either is in quotation marks."""
    lines = csv.reader(io.StringIO(cell, newline=""), delimiter=";", skipinitialspace=True)
    return [label.strip() for line in lines for label in line if label.strip()]


def _origin(cells: Cells, *, exported: bool) -> dict[str, str | None]:
    """Author and Time. In an export, an empty cell says that it is not known."""
    time = cells["Time"].strip()
    origin = {"Author": cells["Author"] or None, "Time": _utc(time) if time else None}
    return {name: value for name, value in origin.items() if value or exported}


def _utc(cell: str) -> str:
    with contextlib.suppress(ValueError, OverflowError):
        if (time := datetime.fromisoformat(cell)).tzinfo:
            return time.astimezone(UTC).isoformat().replace("+00:00", "Z")
    raise _BadRow(f"Time is {cell!r}. Write it with its time zone, as in 2025-03-31T14:30:00Z")
