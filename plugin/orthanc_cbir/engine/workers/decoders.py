"""A pool of decoder processes."""

import queue
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cbir_core.features.view import View
from cbir_core.pixels import PixelError
from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.decoding import DecodedFrame, DecodedMark, FileHeader, Source
from orthanc_cbir.engine.workers.process import BACKGROUND, Worker

T = TypeVar("T")

MEMORY_BYTES = 3 << 30


@dataclass(frozen=True)
class Decoded:
    header: FileHeader
    frames: list[DecodedFrame]


class Decoders:
    """Runs tasks on idle decoders. A bad file raises `PixelError`, and a crash `WorkerLost`."""

    def __init__(self, count: int, niceness: int, seconds_per_frame: float) -> None:
        self.count = count
        self._seconds = seconds_per_frame
        # Last in, first out, so that a process is started only when the others are busy.
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(Worker("decoder", niceness, MEMORY_BYTES))

    def in_background(self, count: int) -> "Decoders":
        """Makes a second pool, for slow work that must neither take nor outrun these decoders."""
        return Decoders(count, BACKGROUND, self._seconds)

    def decode(
        self,
        source: Source,
        view: View,
        frames: Sequence[int] | None = None,
        most: int | None = None,
    ) -> Decoded:
        header, *rest = self.run(decoding.frames_of, source, view, frames, most)
        assert isinstance(header, FileHeader)
        return Decoded(header, [each for each in rest if isinstance(each, DecodedFrame)])

    def marks(
        self, source: Source, marks: Sequence[tuple[int | None, Box]]
    ) -> tuple[FileHeader, list[DecodedMark | PixelError]]:
        """What the network is shown of each region of a frame, or why it is of no use."""
        header, *rest = self.run(decoding.marks_of, source, marks)
        assert isinstance(header, FileHeader)
        return header, [each for each in rest if not isinstance(each, FileHeader)]

    def run(self, task: Callable[..., Iterator[T]], *arguments: object) -> list[T]:
        worker = self._idle.get()
        try:
            return worker.run(self._seconds, task, *arguments)
        finally:
            self._idle.put(worker)
