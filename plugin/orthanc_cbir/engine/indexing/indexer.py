"""Works through the queue, with enough instances under way to keep the encoder busy."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.outcomes import Outcome, SetAside
from orthanc_cbir.engine.indexing.processor import InstanceProcessor
from orthanc_cbir.engine.indexing.throttle import Throttle

_MOST_UNDER_WAY = 1024
_COMMIT_SECONDS, _POLL_SECONDS = 0.5, 0.125
_RATE_SECONDS = 60.0


class Indexer:
    def __init__(
        self,
        generation: Generation,
        processor: InstanceProcessor,
        throttle: Throttle,
        require_room: Callable[[], None],
    ) -> None:
        self._generation, self._processor = generation, processor
        self._throttle, self._require_room = throttle, require_room
        self._threads = ThreadPoolExecutor(_MOST_UNDER_WAY, "processor")
        self._under_way: dict[str, Future[Outcome]] = {}
        self._finished: dict[str, Outcome] = {}
        self._committed_at = self._busy_since = 0.0
        self._commits: deque[tuple[float, int]] = deque()
        self.loop = Loop("indexer", self.step)

    @property
    def rate(self) -> float:
        """Instances fetched a second, over the last minute of work."""
        now = time.monotonic()
        since = max(now - _RATE_SECONDS, self._busy_since)
        done = sum(count for at, count in self._commits.copy() if at > since)
        return done / max(now - since, 1.0) if self._under_way else 0.0

    def stop(self) -> None:
        self.loop.stop()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def step(self) -> float:
        self._collect_finished()
        idle = not self._under_way
        wanted = min(self._throttle.target_concurrency(), _MOST_UNDER_WAY)
        if (room := wanted - len(self._under_way)) > 0:
            self._claim_and_submit(room)
        now = time.monotonic()
        if self._finished and (idle or now - self._committed_at > _COMMIT_SECONDS):
            finished, self._finished = self._finished, {}
            self._processor.series.commit(self._generation, finished)
            self._committed_at = now
            self._commits.append((now, sum(not isinstance(o, SetAside) for o in finished.values())))
            while self._commits[0][0] < now - _RATE_SECONDS:
                self._commits.popleft()
            return 0.0
        return _POLL_SECONDS

    def _claim_and_submit(self, most: int) -> None:
        last_lane = self._throttle.last_lane()
        claimed = [] if last_lane is None else self._generation.claim(most, last_lane)
        if self._throttle.paused():  # a pause can come while the claim waits for its lock
            self._generation.release(claimed)
            return
        try:
            if claimed:
                self._require_room()
        except Exception:
            self._generation.release(claimed)
            raise
        if claimed and not self._under_way and time.monotonic() - self._committed_at > 5:
            self._busy_since = time.monotonic()
        for instance in claimed:
            future = self._under_way[instance] = self._threads.submit(
                self._processor.process, instance
            )
            future.add_done_callback(lambda _: self.loop.wake())

    def _collect_finished(self) -> None:
        failure = None
        for instance in [i for i, future in self._under_way.items() if future.done()]:
            future = self._under_way.pop(instance)
            if error := future.exception():
                self._generation.release([instance])
                failure = error
            else:
                self._finished[instance] = future.result()
        if failure:
            raise failure
