"""Pictures for the page. Orthanc's own previews lack codecs, and one of its plugins crashes."""

import functools

from orthanc_cbir.engine.archive import Stored
from orthanc_cbir.engine.files import Files
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.decoders import Decoders

SIDE = 320
_REMEMBERED = 512


class Thumbnails:
    """Small ones are remembered in memory, by the file's version. None is written to disk."""

    def __init__(self, files: Files, decoders: Decoders) -> None:
        self._files, self._decoders = files, decoders
        self._remembered = functools.lru_cache(_REMEMBERED)(self._render)

    def jpeg(self, stored: Stored, frame: int, side: int) -> bytes:
        return (self._remembered if side <= SIDE else self._render)(stored, frame, side)

    def _render(self, stored: Stored, frame: int, side: int) -> bytes:
        with self._files.fetched(stored, keep=True) as source:
            return self._decoders.run(decoding.thumbnail, source, frame, side)[0]
