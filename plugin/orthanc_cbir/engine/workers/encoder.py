"""The engine's handle on the encoder process. It gathers pictures into batches, queries first."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from cbir_core.arrays import Features, Floats, Picture
from cbir_core.features.marks import MarkedPictures
from cbir_core.features.network import Compute
from cbir_core.features.weights import WeightsError
from cbir_core.methods import Method
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.workers import encoding
from orthanc_cbir.engine.workers.process import BACKGROUND, Worker, WorkerLost

logger = logging.getLogger(__name__)

LOADING = "The network is loading, after a download of its weights if this is the first start"
_LOAD_SECONDS, _BATCH_SECONDS, _QUERY_SECONDS = 3600, 60, 20
_PASSES_PER_MARK = 3
_Input = Picture | MarkedPictures
_Task = Callable[[Any], Iterator[Any]]
_Waiting = deque[tuple[_Task, _Input, Future[Any]]]


class EncoderUnavailable(OperationalError):
    """The encoder is loading or has failed. No picture is at fault."""


class BatchingEncoder:
    def __init__(self, trained_method: Callable[[], Method | None], compute: Compute) -> None:
        """`trained_method` returns the method, or None while it is still being trained."""
        self.runtime: str | None = None
        """None until the network is loaded."""
        self.batch = 1
        self._trained_method, self._compute = trained_method, compute
        self._worker = Worker("encoder", niceness=0)
        self._lock = threading.Lock()
        self._queries: _Waiting = deque()
        self._indexing: _Waiting = deque()
        self._loop = Loop("encoder", self._step)

    @property
    def problem(self) -> str | None:
        return None if self.runtime else self._loop.problem or LOADING

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop(self._worker.interrupt)
        self._worker.stop()
        self._fail_waiting("The index is being replaced")

    def describe(self, pictures: Sequence[Picture], *, urgent: bool = False) -> Features:
        """Encode pictures, and wait for their features. Urgent ones go ahead of indexing."""
        return np.stack(self._encode(encoding.describe, pictures, urgent))

    def describe_marks(
        self, marks: Sequence[MarkedPictures], *, urgent: bool = False
    ) -> tuple[Features, Features]:
        """As `describe`. Gives the whole pictures' rows, and the marks'."""
        wholes, rows = zip(*self._encode(encoding.describe_marks, marks, urgent), strict=True)
        return np.stack(wholes), np.stack(rows)

    def patches(self, pictures: Sequence[Picture]) -> list[Floats]:
        """For a second look. They go ahead of indexing."""
        return self._encode(encoding.patches, pictures, urgent=True)

    def _encode(self, task: _Task, inputs: Sequence[_Input], urgent: bool) -> list[Any]:
        futures: list[Future[Any]] = [Future() for _ in inputs]
        with self._lock:
            if problem := self.problem:
                raise EncoderUnavailable(problem)
            waiting = self._queries if urgent else self._indexing
            waiting.extend((task, *each) for each in zip(inputs, futures, strict=True))
        self._loop.wake()
        try:
            return [future.result(_QUERY_SECONDS if urgent else None) for future in futures]
        except TimeoutError:
            raise EncoderUnavailable("The encoder is not keeping up") from None

    def _step(self) -> float:
        if self.runtime and not self._worker.alive:
            self._fail_waiting("The encoder died")
        if self.runtime is None:
            if (method := self._trained_method()) is None:
                return 0.25
            self._load(method)
        with self._lock:
            if not (waiting := self._queries or self._indexing):
                return 1.0
            batch = self._take(waiting, task := waiting[0][0])
        try:
            inputs = [each for _, each, _ in batch]
            [(features, fallback)] = self._worker.run(_BATCH_SECONDS, task, inputs)
        except Exception as error:
            cause = str(error) if isinstance(error, WorkerLost) else f"Encoding failed: {error!r}"
            self._indexing.extend(batch)
            self._fail_waiting(cause)
            raise EncoderUnavailable(cause) from None
        if fallback:
            self._use(fallback)
            logger.warning("Encoding has moved to %s", fallback.description)
        for (*_, future), row in zip(batch, features, strict=True):
            future.set_result(row)
        return 0.0

    def _take(self, waiting: _Waiting, task: _Task) -> _Waiting:
        """A batch of the first that wait for this task. The others keep waiting."""
        of_marks = task is encoding.describe_marks
        most = max(self.batch // _PASSES_PER_MARK, 1) if of_marks else self.batch
        batch: _Waiting = deque()
        others: _Waiting = deque()
        while waiting and len(batch) < most:
            (batch if waiting[0][0] is task else others).append(waiting.popleft())
        waiting.extendleft(reversed(others))
        return batch

    def _load(self, method: Method) -> None:
        self._worker.stop()
        try:
            [runtime] = self._worker.run(_LOAD_SECONDS, encoding.load, method, self._compute)
        except (WeightsError, WorkerLost) as error:
            raise EncoderUnavailable(str(error)) from None
        # At low priority from the start, loading would take minutes on a busy machine.
        self._worker.renice(BACKGROUND)
        self._use(runtime)
        level = logging.WARNING if self._compute.warning else logging.INFO
        logger.log(level, "%s runs on %s", method.name, runtime.description)

    def _use(self, runtime: encoding.RuntimeInfo) -> None:
        self.batch, self.runtime = runtime.batch, runtime.description

    def _fail_waiting(self, cause: str) -> None:
        with self._lock:
            self.runtime = None
            for waiting in self._queries, self._indexing:
                while waiting:
                    waiting.popleft()[-1].set_exception(EncoderUnavailable(cause))
