"""Encoding spread over a Dask cluster.

Workers are sent pictures at the network's size and nothing else: no file, no tag, no token.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Features, Picture
from cbir_core.methods import Method
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.settings import Settings, is_private_channel
from orthanc_cbir.engine.workers import cluster_tasks
from orthanc_cbir.engine.workers.encoder import BatchingEncoder, EncoderUnavailable

_BATCH, _BATCHES_PER_WORKER = 8, 3
_CONNECT_SECONDS, _LOOK_SECONDS, _GATHER_SECONDS, _TASK_SECONDS = 5, 1.0, 0.05, 600
_REST_SECONDS = 10

_Waiting = tuple[Picture, Future[NDArray[np.uint8]]]


class ClusterEncoder:
    """Encodes on the cluster, or with the local encoder while the cluster is away."""

    def __init__(
        self, settings: Settings, prepared: Callable[[], Method | None], local: BatchingEncoder
    ) -> None:
        self.workers: list[str] = []
        """Empty while the cluster cannot be used."""
        self._settings, self._prepared, self._local = settings, prepared, local
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._running: dict[Any, tuple[float, list[_Waiting]]] = {}
        self._client: Any = None
        self._method: Any = None
        self._refreshed_at = 0.0
        self.loop = Loop("cluster", self._step)

    @property
    def capacity(self) -> int:
        return _BATCH * _BATCHES_PER_WORKER * len(self.workers)

    def describe(self, pictures: Sequence[Picture]) -> Features:
        futures: list[Future[NDArray[np.uint8]]] = [Future() for _ in pictures]
        with self._lock:
            if usable := bool(self.workers):
                self._waiting.extend(zip(pictures, futures, strict=True))
        if not usable:
            return self._local.describe(pictures)
        self.loop.wake()
        return np.stack([future.result() for future in futures])

    def close(self, cause: str) -> None:
        """Disconnect. The pictures under way fail, and their instances stay in the queue."""
        with self._lock:
            self.workers = []
            lost = [*self._waiting, *(each for _, b in self._running.values() for each in b)]
            self._waiting.clear()
            self._running.clear()
        for _, future in lost:
            future.set_exception(EncoderUnavailable(cause))
        client, self._client = self._client, None
        if client:
            with contextlib.suppress(Exception):
                client.close(timeout=_CONNECT_SECONDS)

    def _step(self) -> float:
        if (method := self._prepared()) is None:
            return _LOOK_SECONDS
        try:
            if self._client is None or time.monotonic() - self._refreshed_at > _LOOK_SECONDS:
                self._refresh_workers(method)
            self._collect()
            self._submit()
        except Exception as error:
            foreseen = isinstance(error, OperationalError)
            cause = (
                str(error) if foreseen else f"The Dask scheduler is lost ({type(error).__name__})"
            )
            self.close(cause)
            raise OperationalError(f"{cause}, so this machine encodes alone") from None
        return _GATHER_SECONDS if self._waiting else _LOOK_SECONDS

    def _refresh_workers(self, method: Method) -> None:
        if self._client is None:
            self._client = self._connect()
            self._method = None
        client = self._client
        addresses = client.sync(client.scheduler.ncores, callback_timeout=_CONNECT_SECONDS)
        # A scheduler on this machine may still have workers on others.
        if not all(map(is_private_channel, addresses)):
            raise OperationalError("A Dask worker on another machine does not use TLS")
        if not addresses:
            raise OperationalError("The Dask cluster has no worker")
        if self.workers and set(self.workers).isdisjoint(addresses):
            raise OperationalError(
                "All Dask workers were replaced"
            )  # and their tasks may go to no other
        # As a task, so that it travels once, and the scheduler can make it again if it is lost.
        self._method = self._method or client.submit(cluster_tasks.hold, method, pure=False)
        self.workers, self._refreshed_at = list(addresses), time.monotonic()

    def _connect(self) -> Any:
        try:
            import distributed
        except ImportError:
            raise OperationalError("Dask is missing: pip install '.[dask]'") from None
        settings, security = self._settings, None
        if settings.DaskCaFile and settings.DaskCertificate:
            security = distributed.Security(
                require_encryption=True,
                tls_ca_file=str(settings.DaskCaFile),
                tls_client_cert=str(settings.DaskCertificate),
            )
        return distributed.Client(
            settings.DaskScheduler,
            timeout=_CONNECT_SECONDS,
            security=security,
            set_as_default=False,
        )

    def _submit(self) -> None:
        # A short batch goes out only when a worker would otherwise be idle.
        while len(self._waiting) >= _BATCH or (
            self._waiting and len(self._running) < len(self.workers)
        ):
            batch = [self._waiting[place] for place in range(min(len(self._waiting), _BATCH))]
            task = self._client.submit(
                cluster_tasks.describe,
                self._method,
                self._settings.compute,
                tuple(picture for picture, _ in batch),
                pure=False,
                workers=self.workers,
            )
            self._running[task] = time.monotonic(), [self._waiting.popleft() for _ in batch]
            task.add_done_callback(lambda _: self.loop.wake())

    def _collect(self) -> None:
        """Hand out the finished results. Dask itself gives a dead worker's tasks to another."""
        for task, (began, batch) in list(self._running.items()):
            if task.status == "error":
                cause = task.exception(timeout=_CONNECT_SECONDS)
                self.close(f"A Dask worker fails: {cause}")
                self.loop.stopping.wait(_REST_SECONDS)
                raise OperationalError(f"A Dask worker fails: {cause}")
            if task.done():
                features = task.result(timeout=_TASK_SECONDS)
                del self._running[task]
                for (_, future), row in zip(batch, features, strict=True):
                    future.set_result(row)
            elif time.monotonic() - began > _TASK_SECONDS:
                raise OperationalError("A Dask worker does not answer")
