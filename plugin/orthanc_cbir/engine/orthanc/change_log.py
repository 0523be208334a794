"""Reads Orthanc's change log onward from a position, and tells when rows may have been missed."""

import json
import time
from collections import deque
from collections.abc import Callable
from dataclasses import astuple
from itertools import pairwise

from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Change

_PAGE = 500
_GAP_SECONDS, _MOST_GAPS = 30.0, 100


class ChangeLogReader:
    """One reader's place in the log. It moves only once `take` has dealt with the rows."""

    def __init__(self, archive: Archive, take: Callable[[list[Change]], None]) -> None:
        self._archive, self._take = archive, take
        self._cursor = 0
        self._anchor: Change | None = None
        """A row up to the cursor. While it is there, the log is neither cleared nor another's."""
        self._gaps: deque[tuple[float, range]] = deque(maxlen=_MOST_GAPS)
        self.may_be_cleared = False
        """Whether the log was emptied of rows that had not been read. The owner resets it."""
        self.is_shorter = False
        """Whether the log ended before the cursor when it was last read."""

    @property
    def position(self) -> str:
        return json.dumps([self._cursor, self._anchor and astuple(self._anchor)])

    def resume(self, position: str | None) -> bool:
        """Go on from a stored position. If this log does not continue it, go to its end instead."""
        self._gaps.clear()
        if position:
            cursor, row = json.loads(position)
            anchor = Change(*row) if row else None
            page = self._archive.changes(anchor.number - 1 if anchor else 0, 1)
            if page.rows == [anchor] if anchor else page.last == cursor + len(page.rows):
                # A restored database may hold rows again that had been deleted after the anchor.
                self._cursor, self._anchor = anchor.number if anchor else cursor, anchor
                return True
        end = self._archive.last_change()
        self._cursor, self._anchor = end.last, next(iter(end.rows), None)
        return False

    def read(self) -> bool:
        """Take the next page. True if it was the last."""
        cursor = self._cursor
        page = self._archive.changes(cursor, _PAGE)
        self.is_shorter = page.last < cursor
        numbers = [cursor, *(row.number for row in page.rows), page.last + 1]
        gaps = [range(a + 1, b) for a, b in pairwise(numbers) if b > a + 1]
        # A deletion takes rows away too, but leaves the older ones.
        if gaps and not any(row.number <= cursor for row in self._archive.changes(0, 1).rows):
            self.may_be_cleared = True
        if page.rows:
            self._take(page.rows)
            self._anchor = page.rows[-1]
        self._gaps.extend((time.monotonic(), gap) for gap in gaps)
        self._cursor = max(self._cursor, page.last)
        return page.done

    def read_gaps(self, seconds: float = _GAP_SECONDS) -> None:
        """Read recently skipped numbers again: on PostgreSQL, a row can appear late."""
        for seen_at, gap in list(self._gaps):
            if time.monotonic() - seen_at < seconds:
                page = self._archive.changes(gap.start - 1, min(len(gap), _PAGE))
                if rows := [row for row in page.rows if row.number in gap]:
                    self._take(rows)
                if len(rows) == len(gap):
                    self._gaps.remove((seen_at, gap))

    def renew_anchor(self) -> None:
        """Take the newest row that is left, since a deletion may have removed the anchor."""
        newest = next(iter(self._archive.last_change().rows), None)
        if newest is None or newest.number <= self._cursor:
            self._anchor = newest
