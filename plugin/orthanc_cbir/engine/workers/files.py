"""Orthanc's files, fetched for a decoder to read."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from io import BytesIO
from pathlib import Path
from typing import IO

from cbir_core.pixels.limits import check_file_size
from orthanc_cbir.engine.errors import DiskFull
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance
from orthanc_cbir.engine.workers.decoding import Source

LARGE_BYTES = 64 << 20
_IN_MEMORY_BYTES = 4 << 20
_MOST_KEPT, _KEEP_SECONDS = 4, 120


class Files:
    def __init__(self, archive: Archive, folder: Path, require_room: Callable[[int], None]) -> None:
        self._archive, self._folder, self._require_room = archive, folder, require_room
        # Orthanc reads a file whole before it sends any of it.
        self._large = threading.Lock()
        self._kept: dict[str, IO[bytes]] = {}
        """By version. A copy has no name, and is gone when its last user drops it."""

    @contextmanager
    def fetched(self, stored: Instance, *, keep: bool = False) -> Iterator[Source]:
        """Fetch a file. With `keep` it stays a while, so that scrolling its frames fetches once."""
        check_file_size(stored.size)
        if stored.size <= _IN_MEMORY_BYTES:
            self._archive.download(stored.id, memory := BytesIO())
            yield memory.getvalue()
            return
        file = self._kept.get(stored.version)
        if file is None:
            with self._large if stored.size > LARGE_BYTES else nullcontext():
                file = self._kept.get(stored.version) or self._copy(stored)
                if keep:
                    self._keep(stored.version, file)
        yield Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")

    def _copy(self, stored: Instance) -> IO[bytes]:
        try:
            self._require_room(stored.size)
            file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._archive.download(stored.id, file)
        except (DiskFull, OSError) as error:
            raise FileUnreadable("There is no room on the disk for a working copy") from error
        return file

    def _keep(self, version: str, file: IO[bytes]) -> None:
        if version not in self._kept:
            self._kept[version] = file
            timer = threading.Timer(_KEEP_SECONDS, self._kept.pop, [version, None])
            timer.daemon = True
            timer.start()
        for oldest in list(self._kept)[:-_MOST_KEPT]:
            self._kept.pop(oldest, None)
