"""Follows Orthanc's change log and events into the queue."""

import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise

from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.indexing.generation import Generation

_CURSOR = "cursor"
_PAGE = 500
_POLL_SECONDS = 1.0
_MOST_EVENTS = 200_000
_RUSH = 30
"""Instances within a second."""
_LULL = 0.4
"""Seconds without an arrival that end a rush. The host tells of arrivals twice as often."""
_GAP_SECONDS, _GAP_POLL_SECONDS, _MOST_GAPS = 30.0, 5.0, 100


class Follower:
    """Events are quick but are lost in a crash. The log lasts, but forgets deletions."""

    def __init__(
        self,
        generation: Generation,
        archive: Archive,
        on_queued: Callable[[], None],
        on_missed: Callable[[], None],
        on_studies: Callable[[list[str]], None],
    ) -> None:
        """`on_studies` is told of new studies at once, however long their images have to wait."""
        self._generation, self._archive = generation, archive
        self._on_queued, self._on_missed, self._on_studies = on_queued, on_missed, on_studies
        self._cursor: int | None = None
        self._gaps: deque[tuple[float, range]] = deque(maxlen=_MOST_GAPS)
        self._gaps_read_at = 0.0
        self._arrivals: deque[float] = deque(maxlen=_RUSH)
        self._reading = threading.Lock()
        self._telling = threading.Lock()
        self._stored: list[str] = []
        self._deleted: list[str] = []
        self.loop = Loop("follower", lambda: _POLL_SECONDS if self.catch_up(1.0) else 0.0)

    @property
    def started(self) -> bool:
        """Whether all that arrives from now on will be seen."""
        return self._cursor is not None

    @property
    def rush(self) -> bool:
        """Whether images are pouring in."""
        arrivals, now = self._arrivals, time.monotonic()
        return len(arrivals) == _RUSH and now - arrivals[0] < 1 and now - arrivals[-1] < _LULL

    def rewind(self) -> None:
        """Look again at where the log ends, since the database may have been restored."""
        with self._reading:
            self._cursor = None
            self._gaps.clear()

    def tell(self, stored: list[str], deleted: list[str]) -> None:
        with self._telling:
            self._arrivals.extend([time.monotonic()] * min(len(stored), _RUSH))
            if len(self._stored) + len(self._deleted) > _MOST_EVENTS:
                self._on_missed()
            else:
                self._stored += stored
                self._deleted += deleted
        if stored or deleted:
            self.loop.wake()

    def catch_up(self, seconds: float) -> bool:
        """Whether all changes so far could be taken in within about that time."""
        deadline = time.monotonic() + seconds
        if not self._reading.acquire(timeout=seconds):
            return False
        try:
            while True:
                done = self._take_events() & self._read_log()
                if done or time.monotonic() > deadline:
                    return done
        finally:
            self._reading.release()

    def _take_events(self) -> bool:
        with self._telling:
            # Deletions go last, or an instance that came and went would be left in the queue.
            stored = self._stored[:_PAGE]
            deleted = self._deleted[:_PAGE] if len(stored) < _PAGE else []
        self._generation.notice(stored)
        self._generation.notice_deleted(deleted)
        if stored or deleted:
            self._on_queued()
        with self._telling:
            del self._stored[: len(stored)], self._deleted[: len(deleted)]
            return not (self._stored or self._deleted)

    def _read_log(self) -> bool:
        if self._cursor is None:
            self._cursor = self._first_cursor()
        page = self._archive.get(f"/changes?since={self._cursor}&limit={_PAGE}")
        if changes := page["Changes"]:
            new = [change["ID"] for change in changes if change["ChangeType"] == "NewInstance"]
            # The position is stored after the work, and noticing twice is harmless.
            self._generation.notice(new)
            self._on_studies([c["ID"] for c in changes if c["ChangeType"] == "NewStudy"])
            self._generation.note(_CURSOR, changes[-1]["Seq"])
            for before, after in pairwise([self._cursor, *(change["Seq"] for change in changes)]):
                if after > before + 1:
                    self._gaps.append((time.monotonic(), range(before + 1, after)))
            self._cursor = changes[-1]["Seq"]
            self._on_queued()
        self._read_gaps()
        return bool(page["Done"])

    def _read_gaps(self) -> None:
        """Where nodes share a database, a row can appear below a number that we have passed."""
        now = time.monotonic()
        while self._gaps and self._gaps[0][0] < now - _GAP_SECONDS:
            self._gaps.popleft()
        if self._gaps and now - self._gaps_read_at > _GAP_POLL_SECONDS:
            self._gaps_read_at = now
            for _, gap in self._gaps:
                rows = self._archive.get(
                    f"/changes?since={gap.start - 1}&limit={min(len(gap), _PAGE)}"
                )
                late = [row for row in rows["Changes"] if row["Seq"] in gap]
                self._generation.notice([r["ID"] for r in late if r["ChangeType"] == "NewInstance"])
            self._on_queued()

    def _first_cursor(self) -> int:
        """What lies before it is found by reconciliation: the log may have been cleared."""
        last: int = self._archive.get("/changes?last")["Last"]
        with self._generation.ledger() as view:
            # A database restored from backup has a shorter log than we have read.
            return min(int(view.note(_CURSOR) or last), last)
