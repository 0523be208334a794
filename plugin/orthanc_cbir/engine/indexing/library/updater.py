"""Makes a generation's library equal to the findings, study by study."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from cbir_core.index import StoreError
from cbir_core.index.library import Library
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.errors import OperationalError, explain
from orthanc_cbir.engine.inbox import Inbox
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.library.backlog import Backlog, Task
from orthanc_cbir.engine.indexing.library.describer import FindingDescriber
from orthanc_cbir.engine.indexing.library.folder import LibraryFolder
from orthanc_cbir.engine.indexing.library.marks import Mark, MarkSource, place_of, version_of
from orthanc_cbir.engine.indexing.outcomes import Encoded, Outcome, Rejected, RetryableFailure
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.indexing.throttle import Throttle

logger = logging.getLogger(__name__)

_STUDIES_AT_A_TIME, _MOST_UNDER_WAY = 50, 64
_POLL_SECONDS = 0.25
_ALL = "all"
"""In the inbox, it asks for a scan."""
_NOT_THE_FINDINGS_FAULT = OperationalError, StoreError, OSError


class LibraryUpdater:
    """The library's only writer. Other threads name the studies that it should compare again.

    A finding is current if the library describes it from the file that the generation has indexed.
    Orthanc is asked only about the others.
    """

    def __init__(
        self,
        generation: Generation,
        findings: MarkSource,
        describer: FindingDescriber,
        throttle: Throttle,
        require_room: Callable[[], None],
    ) -> None:
        self._generation, self._findings, self._describer = generation, findings, describer
        self._throttle, self._require_room = throttle, require_room
        self._folder = LibraryFolder(generation.folder)
        self.library: Library = self._folder.open()
        """Replaced when it is lost."""
        self.backlog = Backlog()
        self._threads = ThreadPoolExecutor(_MOST_UNDER_WAY, "describer")
        self._under_way: dict[Future[dict[str, Outcome]], list[Task]] = {}
        self.loop = Loop("library updater", self.step)
        self._inbox = Inbox(self.loop.wake)
        self.request_scan()

    def studies_changed(self, studies: Iterable[str]) -> None:
        """Note that their findings have changed."""
        self._inbox.add(studies)

    def images_changed(self, studies: Iterable[str]) -> None:
        """Note that they have gained or lost an instance."""
        with self._inbox.lock:
            if marked := [s for s in studies if self._inbox.is_taken(s) or s in self.backlog]:
                self._inbox.add(marked)

    def request_scan(self) -> None:
        """Compare every study that has a finding, or had one."""
        self._inbox.add([_ALL])

    def counts(self) -> dict[State, int]:
        """The findings in each state. A study that is yet to be compared counts as one pending."""
        unread = len(self._inbox)  # read first: a study leaves it after its tasks are made
        counts = self.backlog.counts()
        counts[State.PENDING] += unread
        counts[State.INDEXED] = len(self.library.index)
        return {state: counts[state] for state in State}

    def catch_up(self, seconds: float) -> bool:
        """Wait until the backlog knows of all changes so far. False if the time ran out."""
        return self._inbox.catch_up(time.monotonic() + seconds, and_backlog=True)

    def stop(self) -> None:
        self.loop.stop()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def step(self) -> float:
        if self._folder.has_lost(self.library):
            self._begin_again()
        has_compared = self._compare_some()
        self._collect_finished()
        self._submit_due()
        return 0.0 if has_compared else _POLL_SECONDS

    def _begin_again(self) -> None:
        self.request_scan()
        self.library.store.close()
        self._folder.discard()
        self.library, self._under_way = self._folder.open(), {}

    def _compare_some(self) -> bool:
        with self._inbox.taking(_STUDIES_AT_A_TIME) as (studies, _):
            for study in studies:
                try:
                    self._scan() if study == _ALL else self._compare(study)
                except _NOT_THE_FINDINGS_FAULT:
                    raise
                except Exception as error:  # one odd study must not hold up all the others
                    logger.error(
                        "The findings of study %s cannot be read: %s", study, explain(error)
                    )
        return bool(studies)

    def _scan(self) -> None:
        studies = {*self._findings.studies(), *self.library.studies(), *self.backlog.studies()}
        self._inbox.add_scanned(studies)

    def _compare(self, study: str) -> None:
        marks, held = self._findings.of_study(study), self.library.of_study(study)
        kept = {mark.id for mark in marks if held.get(mark.id, "").startswith(place_of(mark))}
        self.library.remove(held.keys() - kept)
        tasks = [task for mark in marks if (task := self._task_for(mark, held.get(mark.id)))]
        self.backlog.replace_study(study, marks, tasks)

    def _task_for(self, mark: Mark, held: str | None) -> Task | None:
        entry = self._generation.entry(mark.instance)
        version = version_of(mark, entry.version if entry else "")
        if entry and entry.state is State.INDEXED and version == held:
            return None
        task = self.backlog.task(mark.id)
        return (
            task if task and task.state is State.FAILED and task.version == version else Task(mark)
        )

    def _submit_due(self) -> None:
        wanted = min(self._throttle.target_concurrency(), _MOST_UNDER_WAY)
        if (room := wanted - len(self._under_way)) <= 0 or self._throttle.last_lane() is None:
            return
        busy = {task.mark.id for tasks in self._under_way.values() for task in tasks}
        for tasks in self.backlog.due(room, busy):
            self._require_room()
            marks = [task.mark for task in tasks]
            held = self.library.of_study(marks[0].study)
            future = self._threads.submit(self._describer.describe, marks, held)
            self._under_way[future] = tasks
            future.add_done_callback(lambda _: self.loop.wake())

    def _collect_finished(self) -> None:
        failure = None
        for future in [future for future in self._under_way if future.done()]:
            for task in filter(self._is_wanted, self._under_way.pop(future)):
                try:
                    self._record(task, future.result().get(task.mark.id))
                except _NOT_THE_FINDINGS_FAULT as error:
                    failure = error
                except Exception as error:
                    task.give_up(State.FAILED, explain(error))
        if failure:
            raise failure

    def _is_wanted(self, task: Task) -> bool:
        """Whether the finding is still where it was. A task that has replaced this one stays."""
        latest = self.backlog.task(task.mark.id)
        return latest is not None and place_of(latest.mark) == place_of(task.mark)

    def _record(self, task: Task, outcome: Outcome | None) -> None:
        mark = task.mark
        if isinstance(outcome, Encoded):
            stored, version = outcome.stored, version_of(mark, outcome.stored.version)
            where = stored.id, stored.series, mark.study
            self.library.put(mark.id, *where, version, mark.region, outcome.described)
        elif outcome:
            self.library.remove([mark.id])
        match outcome:
            case Rejected(stored, _, state, reason):
                task.version = version_of(mark, stored.version)
                task.give_up(state, reason)
            case RetryableFailure(stored):
                task.version = version_of(mark, stored.version)
                task.retry_later(outcome)
            case _:
                self.backlog.finish(task)
