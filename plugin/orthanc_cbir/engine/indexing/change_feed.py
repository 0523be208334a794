"""Follows Orthanc's change log and events into the queue."""

import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise

from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Change

_CURSOR = "cursor"
_PAGE = 500
_POLL_SECONDS = 1.0
_MOST_EVENTS = 200_000
_BURST = 30
"""Instances within a second."""
_LULL = 0.4
"""Seconds without an arrival that end a burst. The host tells of arrivals twice as often."""
_GAP_SECONDS, _GAP_POLL_SECONDS, _MOST_GAPS = 30.0, 5.0, 100


class ChangeFeed:
    """Queues what arrives, and removes what is deleted.

    It reads both events and the log, since events are lost in a crash and the log forgets
    deletions.

    Other threads only leave messages in its inbox. Its own thread does all the reading.
    """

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
        self._arrivals: deque[float] = deque(maxlen=_BURST)
        self._inbox_lock = threading.Condition()
        self._stored: list[str] = []
        self._deleted: list[str] = []
        self._prioritised: list[str] = []
        self._rewinds = self._rewound = 0
        self._current_as_of = 0.0
        """When the last step began that left nothing to read."""
        self.loop = Loop("change feed", self.step)

    @property
    def started(self) -> bool:
        """Whether all that arrives from now on will be seen."""
        return self._cursor is not None and self._rewound == self._rewinds

    @property
    def is_burst(self) -> bool:
        """Whether images are pouring in."""
        arrivals, now = self._arrivals, time.monotonic()
        return len(arrivals) == _BURST and now - arrivals[0] < 1 and now - arrivals[-1] < _LULL

    def rewind(self) -> None:
        """Look again at where the log ends, since the database may have been restored."""
        with self._inbox_lock:
            self._rewinds += 1
        self.loop.wake()

    def prioritise(self, instances: list[str]) -> None:
        """Ask for these to be indexed first, since a search wants them."""
        with self._inbox_lock:
            self._prioritised += instances[: _MOST_EVENTS - len(self._prioritised)]
        if instances:
            self.loop.wake()

    def report_events(self, stored: list[str], deleted: list[str]) -> None:
        with self._inbox_lock:
            self._arrivals.extend([time.monotonic()] * min(len(stored), _BURST))
            if len(self._stored) + len(self._deleted) > _MOST_EVENTS:
                self._on_missed()
            else:
                self._stored += stored
                self._deleted += deleted
        if stored or deleted:
            self.loop.wake()

    def catch_up(self, seconds: float) -> bool:
        """Wait until all changes so far are in the queue. False if the time ran out."""
        now = time.monotonic()
        self.loop.wake()
        with self._inbox_lock:
            return self._inbox_lock.wait_for(lambda: self._current_as_of >= now, seconds)

    def step(self) -> float:
        began, rewinds = time.monotonic(), self._rewinds
        if self._cursor is None or self._rewound != rewinds:
            self._gaps.clear()
            self._cursor, self._rewound = self._first_cursor(), rewinds
        if not self._drain_inbox() & self._read_log(self._cursor):
            return 0.0
        with self._inbox_lock:
            self._current_as_of = began
            self._inbox_lock.notify_all()
        return _POLL_SECONDS

    def _drain_inbox(self) -> bool:
        with self._inbox_lock:
            # Deletions go last, or an instance that came and went would be left in the queue.
            stored = self._stored[:_PAGE]
            deleted = self._deleted[:_PAGE] if len(stored) < _PAGE else []
            prioritised, self._prioritised = self._prioritised, []
        self._generation.prioritise(prioritised)
        self._generation.enqueue_if_changed(stored)
        self._generation.remove_if_deleted(deleted)
        if stored or deleted or prioritised:
            self._on_queued()
        with self._inbox_lock:
            del self._stored[: len(stored)], self._deleted[: len(deleted)]
            return len(stored) < _PAGE and len(deleted) < _PAGE

    def _read_log(self, cursor: int) -> bool:
        changes, done = self._archive.changes(cursor, _PAGE)
        if changes:
            # The position is stored after the work, and reading a row twice is harmless.
            self._enqueue_changes(changes)
            self._generation.note(_CURSOR, changes[-1].number)
            for before, after in pairwise([cursor, *(change.number for change in changes)]):
                if after > before + 1:
                    self._gaps.append((time.monotonic(), range(before + 1, after)))
            self._cursor = changes[-1].number
        self._read_gaps()
        return done

    def _enqueue_changes(self, changes: list[Change]) -> None:
        self._generation.enqueue_if_changed(
            [c.resource for c in changes if c.kind == "NewInstance"]
        )
        self._on_studies([c.resource for c in changes if c.kind == "NewStudy"])
        self._on_queued()

    def _read_gaps(self) -> None:
        """Read skipped numbers again: where nodes share a database, a row can appear late."""
        now = time.monotonic()
        while self._gaps and self._gaps[0][0] < now - _GAP_SECONDS:
            self._gaps.popleft()
        if self._gaps and now - self._gaps_read_at > _GAP_POLL_SECONDS:
            self._gaps_read_at = now
            for _, gap in self._gaps:
                rows, _ = self._archive.changes(gap.start - 1, min(len(gap), _PAGE))
                self._enqueue_changes([row for row in rows if row.number in gap])

    def _first_cursor(self) -> int:
        """Where to begin. What lies before is found by reconciliation: the log may be cleared."""
        last = self._archive.last_change()
        with self._generation.queue() as view:
            # A database restored from backup has a shorter log than we have read.
            return min(int(view.note(_CURSOR) or last), last)
