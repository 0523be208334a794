"""The cells of an Excel workbook, as text."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from typing import Any, BinaryIO

import openpyxl
from defusedxml import DefusedXmlException
from openpyxl.utils.escape import unescape

MOST_BYTES, MOST_COMPRESSION = 512 << 20, 100
_SMALL = 4 << 20
"""Up to this size unpacked, any compression is harmless."""
_MOST_ROWS = 1 << 20
"""Excel's own limit."""
_EXACT_DIGITS = 15
"""Excel turns further digits of a number into zeros."""
_PADDED = re.compile(r'(?:0|[- ]|\\.|"[^"]*")+')
"""A number format such as 000000 or "A"00-000, by which an identifier keeps its leading zeros."""


class WorkbookError(Exception):
    """The message names the cause and what to do."""


class Workbook:
    """An .xlsx file, whose rows are read as they are asked for."""

    def __init__(self, file: BinaryIO) -> None:
        with _explained(), warnings.catch_warnings(action="ignore"):
            _check_size(file)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        self._sheets: dict[str, Any] = {
            sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"
        }
        self.titles = list(self._sheets)

    def rows(self, title: str, width: int) -> Iterator[tuple[int, list[str]]]:
        """The number of each row of a sheet, and its first `width` cells."""
        sheet = self._sheets[title]
        sheet.reset_dimensions()  # Programs other than Excel often state too few rows.
        with _explained():
            for number, row in enumerate(sheet.iter_rows(max_col=width), start=1):
                if number > _MOST_ROWS:
                    raise WorkbookError(f"a sheet may have {_MOST_ROWS:,} rows.")
                yield number, [_text(cell) for cell in row]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except WorkbookError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged file raises.
        has_entities = DefusedXmlException in {*type(error).mro(), *type(error.__cause__).mro()}
        cause = "declares XML entities" if has_entities else "is damaged, or is no .xlsx file"
        raise WorkbookError(f"it {cause}. Save it again as an Excel workbook.") from error


def _check_size(file: BinaryIO) -> None:
    """Refuses a bomb by its directory, past whose sizes `zipfile` unpacks nothing."""
    unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
    if unpacked > min(MOST_BYTES, max(_SMALL, MOST_COMPRESSION * file.seek(0, 2))):
        raise WorkbookError(
            f"it unpacks to {unpacked >> 20:,} MiB, and the limit is {MOST_BYTES >> 20} MiB or "
            f'{MOST_COMPRESSION} times its size. Save it as "CSV UTF-8".'
        )


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case str():
            return unescape(value)
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime():
            return (value.date() if value.time() == time() else value).isoformat()
    return str(value)


def _number(value: float, number_format: str) -> str:
    if abs(value) >= 10**_EXACT_DIGITS:
        return f"{value:.5E}"  # as in Excel's CSV, which shows that digits are lost
    if value < 0 or value % 1 or not _PADDED.fullmatch(number_format):
        return f"{value:.{_EXACT_DIGITS}g}"
    parts = re.findall(r'\\.|"[^"]*"|.', number_format)
    digits, shown = str(int(value)).zfill(places := parts.count("0")), ""
    for part in parts:
        if part == "0":
            places -= 1
            taken = len(digits) - places
            shown, digits = shown + digits[:taken], digits[taken:]
        else:
            shown += part.removeprefix("\\").strip('"')
    return shown
