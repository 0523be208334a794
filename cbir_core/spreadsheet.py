"""Tables as spreadsheets save them: CSV, Unicode text and .xlsx."""

import codecs
import csv
import difflib
import functools
import io
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from cbir_core.workbook import Workbook, WorkbookError

UNICODE_TEXT = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
"""How a file begins that Excel saved as "Unicode Text"."""
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DELIMITERS = ",;\t|"
_RETURN = re.compile(r"\r\n?")
_UNDECODED = re.compile("[\udc80-\udcff]")
_LONGEST_LINE = 1 << 22
_MOST_TITLE_ROWS, _MOST_COLUMNS = 100, 1024
"""Where a workbook's header is looked for."""
EXPONENTIAL = re.compile(r"\d(?:[.,]\d+)?E\+(?P<exponent>\d+)", re.IGNORECASE)
"""What a spreadsheet makes of a long identifier."""
_CELL_START = r"(^|[;\t\r\n])"
"""Where a cell may begin: a spreadsheet that does not split at commas ignores quotation marks."""
_FORMULA_AHEAD = r"""(?=(?:['"]|[^\S\t\r\n])*[=+@-])"""

# The default is less than a long report, which would end the table rather than be refused alone.
csv.field_size_limit(_LONGEST_LINE)


class TableError(Exception):
    """The file as a whole cannot be read. The message begins with the line."""


def guarded(text: str) -> str:
    """The text for a cell, with an apostrophe wherever a spreadsheet might begin a formula."""
    return re.sub(_CELL_START + _FORMULA_AHEAD, r"\1'", text)


def unguarded(cell: str) -> str:
    """The text that `guarded` was given."""
    return re.sub(f"{_CELL_START}'{_FORMULA_AHEAD}", r"\1", cell)


class Sheet:
    """A table, read row by row. A workbook's rows count as lines.

    Title rows, empty rows, and the case and spaces of headings are ignored.
    """

    def __init__(
        self, path: Path, columns: Sequence[str], keys: Sequence[str], extras: Sequence[str] = ()
    ) -> None:
        """The header is the first line that has one of `keys`, which are among `columns`.

        `extras` are read too, but a heading that resembles one is not taken for a misspelling.
        """
        self._path = path
        self._columns, self._keys, self._known = columns, keys, (*columns, *extras)
        self._spellings = {_plain(column): column for column in self._known}
        with self._open() as file:
            self._start = file.read(4)
        if self._start == _OLD_OFFICE:
            raise TableError("line 1: an .xls file, or one with a password. Save it as .xlsx.")
        if self._start == _ZIP:
            self._skipped, self._title, self._width = self._find_sheet()
        else:
            self._skipped, self._delimiter = self._find_header()
        self.header_line, header = next(self._rows())
        self.names = self._named(header)
        self._check_header()
        if ignored := [name for name in self.names if name and name not in self._known]:
            print(f"{path}: these columns are not read: {', '.join(ignored)}.", file=sys.stderr)

    @functools.cached_property
    def content(self) -> bytes:
        return self._path.read_bytes()

    def lacks_last_line_break(self) -> bool:
        return self._start != _ZIP and any(line[-1] not in "\r\n" for line in self._lines())

    def records(self, *, verbatim: bool = False) -> Iterator[tuple[int, Mapping[str, str] | str]]:
        """The line on which each row starts, and its cells by column, or what is wrong with it.

        Unless `verbatim`, cells lose the spaces around them, and every line break is a line feed.
        """
        width = max(place for place, name in enumerate(self.names, start=1) if name)
        for line, cells in self._rows(verbatim=verbatim):
            if self._named(cells) == self.names:
                continue
            if any(cells[width:]):
                advice = f"Put quotation marks around a value that contains {self._delimiter!r}."
                yield line, f"more values than the header has columns. {advice}"
                continue
            yield (
                line,
                dict.fromkeys(self._known, "") | dict(zip(self.names, cells, strict=False)),
            )

    def _named(self, cells: Sequence[str]) -> list[str]:
        return [self._spellings.get(_plain(cell), cell.lower()) for cell in cells]

    def _open(self) -> BinaryIO:
        """The file from its start. A pipe can be read only once, so its content is kept."""
        return self._path.open("rb") if self._path.is_file() else io.BytesIO(self.content)

    def _lines(self) -> Iterator[str]:
        encoding = "utf-16" if self._start.startswith(UNICODE_TEXT) else "utf-8-sig"
        with io.TextIOWrapper(self._open(), encoding, "surrogateescape", newline="") as text:
            for number in itertools.count(1):
                try:
                    line = text.readline(_LONGEST_LINE)
                except UnicodeError as error:
                    raise TableError(f"line {number} or later: damaged Unicode text.") from error
                if not line:
                    return
                if not line.isascii() and _UNDECODED.search(line):
                    raise TableError(f'line {number}: not UTF-8. Save it as "CSV UTF-8".')
                if len(line) == _LONGEST_LINE:
                    raise TableError(f"line {number}: over {_LONGEST_LINE:,} characters.")
                yield line

    @functools.cached_property
    def _workbook(self) -> Workbook:
        return Workbook(io.BytesIO(self.content))

    def _find_header(self) -> tuple[int, str]:
        for skipped, line in enumerate(self._lines()):
            for delimiter in _DELIMITERS:
                if set(self._keys) & set(self._named(line.replace('"', "").split(delimiter))):
                    return skipped, delimiter
        raise self._no_header()

    def _find_sheet(self) -> tuple[int, str, int]:
        """The rows above the header, the title and the width of the sheet with most columns."""
        headers: dict[str, tuple[int, list[str]]] = {}
        try:
            for title in self._workbook.titles:
                rows = self._workbook.rows(title, _MOST_COLUMNS)
                for number, cells in itertools.islice(rows, _MOST_TITLE_ROWS):
                    if set(self._keys) & set(names := self._named([c.strip() for c in cells])):
                        headers[title] = number, names
                        break
        except WorkbookError as error:
            raise TableError(f"line 1: {error}") from error
        if not headers:
            raise self._no_header()
        title = max(headers, key=lambda title: len(set(self._known) & set(headers[title][1])))
        number, names = headers.pop(title)
        if tables := [t for t, (_, other) in headers.items() if len(set(other) & set(names)) > 2]:
            raise TableError(
                f"line {number}: the sheets {title!r} and {tables[0]!r} both hold such a table. "
                "Put all rows on one sheet, or hide the other."
            )
        return number - 1, title, max(place for place, name in enumerate(names, start=1) if name)

    def _no_header(self) -> TableError:
        return TableError(
            f"line 1: no header with a {' or '.join(map(repr, self._keys))} column. "
            f'Start the file with {",".join(self._columns)} and save it as "CSV UTF-8".'
        )

    def _rows(self, *, verbatim: bool = False) -> Iterator[tuple[int, list[str]]]:
        for line, row in self._sheet_rows() if self._start == _ZIP else self._text_rows(verbatim):
            cells = row if verbatim else [_RETURN.sub("\n", cell.strip()) for cell in row]
            if any(cells):
                yield line, cells

    def _sheet_rows(self) -> Iterator[tuple[int, list[str]]]:
        line, rows = self._skipped, self._workbook.rows(self._title, self._width)
        try:
            for line, cells in itertools.islice(rows, self._skipped, None):
                yield line, cells
        except WorkbookError as error:
            raise TableError(f"line {line + 1}: {error}") from error

    def _text_rows(self, verbatim: bool) -> Iterator[tuple[int, list[str]]]:
        lines = itertools.islice(self._lines(), self._skipped, None)
        reader = csv.reader(
            lines, delimiter=self._delimiter, skipinitialspace=not verbatim, strict=True
        )
        line = self._skipped + 1
        try:
            for row in reader:
                yield line, row
                line = self._skipped + reader.line_num + 1
        except csv.Error as error:
            raise TableError(f"line {line}: {error}. Check the quotation marks.") from error

    def _check_header(self) -> None:
        where = f"line {self.header_line}"
        if not set(self._keys) & set(self.names):
            raise TableError(f"{where}: no '{self._keys[0]}' column. Check the quotation marks.")
        others = [name for name in self.names if name not in self._known]
        for column in self._known:
            if self.names.count(column) > 1:
                raise TableError(f"{where}: there are two '{column}' columns. Remove one.")
            # Ignoring a misspelt column would silently drop what it holds, a check perhaps.
            near = difflib.get_close_matches(column.lower(), others, cutoff=0.8)
            if near and column in self._columns and column not in self.names:
                advice = f"Rename it to '{column}' if it is that, or else remove it."
                raise TableError(f"{where}: unknown column '{near[0]}'. {advice}")


def _plain(heading: str) -> str:
    return "".join(heading.replace("_", " ").split()).lower()
