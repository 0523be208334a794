"""Follows Orthanc's change log and events into the queue."""

import threading
import time
from collections import deque
from collections.abc import Callable

from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.orthanc.change_log import ChangeLogReader
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Change

_POSITION = "log position"
_PAGE = 500
_POLL_SECONDS = 1.0
_MOST_EVENTS = 200_000
_BURST = 30
"""Instances within a second."""
_LULL = 0.4
"""Seconds without an arrival that end a burst. The host tells of arrivals twice as often."""
_GAP_POLL_SECONDS = 5.0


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
        self._generation = generation
        self._on_queued, self._on_missed, self._on_studies = on_queued, on_missed, on_studies
        self._log = ChangeLogReader(archive, self._enqueue_changes)
        self._stored_position: str | None = None
        self._gaps_read_at = 0.0
        self._arrivals: deque[float] = deque(maxlen=_BURST)
        self._inbox_lock = threading.Condition()
        self._stored: list[str] = []
        self._deleted: list[str] = []
        self._prioritised: list[str] = []
        self._rewinds, self._rewound, self._caught_up = 1, 0, 0
        self._current_as_of = 0.0
        """When the last step began that left nothing to read."""
        self.loop = Loop("change feed", self.step)

    @property
    def started(self) -> bool:
        """Whether the log has been read to its end, and all that arrives will be seen."""
        return self._caught_up == self._rewinds

    @property
    def is_burst(self) -> bool:
        """Whether images are pouring in."""
        arrivals, now = self._arrivals, time.monotonic()
        return len(arrivals) == _BURST and now - arrivals[0] < 1 and now - arrivals[-1] < _LULL

    def rewind(self) -> None:
        """Check that the log is the one read so far, since the database may have been restored."""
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
        if self._rewound != rewinds:
            self._resume()
            self._rewound = rewinds
        if not self._drain_inbox() & self._read_log():
            return 0.0
        with self._inbox_lock:
            self._current_as_of, self._caught_up = began, rewinds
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
        if deleted:
            self._log.renew_anchor()
        if stored or deleted or prioritised:
            self._on_queued()
        with self._inbox_lock:
            del self._stored[: len(stored)], self._deleted[: len(deleted)]
            return len(stored) < _PAGE and len(deleted) < _PAGE

    def _resume(self) -> None:
        """Go on where the log was left. If it is cleared or another, only a walk can catch up."""
        with self._generation.queue() as view:
            self._stored_position = view.note(_POSITION)
        if not self._log.resume(self._stored_position):
            self._on_missed()

    def _read_log(self) -> bool:
        done = self._log.read()
        # The position is stored after the work, and reading a row twice is harmless.
        if (position := self._log.position) != self._stored_position:
            self._generation.note(_POSITION, position)
            self._stored_position = position
        if time.monotonic() - self._gaps_read_at > _GAP_POLL_SECONDS:
            self._gaps_read_at = time.monotonic()
            self._log.read_gaps()
        return done

    def _enqueue_changes(self, changes: list[Change]) -> None:
        self._generation.enqueue_if_changed(
            [c.resource for c in changes if c.kind == "NewInstance"]
        )
        self._on_studies([c.resource for c in changes if c.kind == "NewStudy"])
        self._on_queued()
