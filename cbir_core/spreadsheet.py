"""CSV files as spreadsheets save them."""

import csv
import difflib
import io
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

_DELIMITERS = ",;\t|"
_RETURN = re.compile(r"\r\n?")


class TableError(Exception):
    """The file as a whole cannot be read. The message begins with the line."""


class Sheet:
    """A CSV file. Title rows, empty rows, and the case and spaces of headings are ignored."""

    def __init__(
        self, path: Path, columns: Sequence[str], keys: Sequence[str], extras: Sequence[str] = ()
    ) -> None:
        """The header is the first line that has one of `keys`, which are among `columns`.

        `extras` are read too, but a heading that resembles one is not taken for a misspelling.
        """
        self.content = path.read_bytes()
        try:
            text = self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise TableError(f'line {line}: not UTF-8. Save it as "CSV UTF-8".') from error
        self._lines = io.StringIO(text, newline="").readlines()
        self._columns, self._keys, self._known = columns, keys, (*columns, *extras)
        self._spellings = {_plain(column): column for column in self._known}
        self._skipped, self._delimiter = self._find_header()
        self.header_line, header = next(self._rows())
        self.names = self._named(header)
        self._check_header()
        if ignored := [name for name in self.names if name and name not in self._known]:
            print(f"{path}: these columns are not read: {', '.join(ignored)}.", file=sys.stderr)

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

    def _find_header(self) -> tuple[int, str]:
        for skipped, line in enumerate(self._lines):
            for delimiter in _DELIMITERS:
                if set(self._keys) & set(self._named(line.replace('"', "").split(delimiter))):
                    return skipped, delimiter
        raise TableError(
            f"line 1: no header with a {' or '.join(map(repr, self._keys))} column. "
            f'Start the file with {",".join(self._columns)} and save it as "CSV UTF-8".'
        )

    def _rows(self, *, verbatim: bool = False) -> Iterator[tuple[int, list[str]]]:
        lines = self._lines[self._skipped :]
        reader = csv.reader(
            lines, delimiter=self._delimiter, skipinitialspace=not verbatim, strict=True
        )
        line = self._skipped + 1
        try:
            for row in reader:
                cells = row if verbatim else [_RETURN.sub("\n", cell.strip()) for cell in row]
                if any(cells):
                    yield line, cells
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
