"""Orthanc's files, fetched for a decoder to read."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from io import BytesIO
from pathlib import Path

from cbir_core.pixels.limits import check_file_size
from orthanc_cbir.engine.archive import Archive, Stored
from orthanc_cbir.engine.workers.decoding import Source

LARGE_BYTES = 64 << 20
_IN_MEMORY_BYTES = 4 << 20


class Files:
    def __init__(self, archive: Archive, scratch: Path) -> None:
        self._archive = archive
        self._scratch = scratch
        # Orthanc reads a file whole before it sends any of it.
        self._large = threading.Lock()

    @contextmanager
    def fetched(self, stored: Stored) -> Iterator[Source]:
        check_file_size(stored.size)
        if stored.size <= _IN_MEMORY_BYTES:
            self._archive.download(stored.instance, memory := BytesIO())
            yield memory.getvalue()
            return
        # A file without a name leaves nothing behind, however the engine ends.
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            with self._large if stored.size > LARGE_BYTES else nullcontext():
                self._archive.download(stored.instance, file)
            yield Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
