"""Pictures for the page. Orthanc's own previews lack codecs, and one of its plugins crashes."""

import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

from cbir_core.pixels import PixelError
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.orthanc.client import FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance
from orthanc_cbir.engine.workers import decoding, file_heads
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.files import Files
from orthanc_cbir.engine.workers.process import WorkerLost

T = TypeVar("T")

THUMBNAIL_SIDE = 320
_REMEMBERED = 512


class Pictures:
    """Renders frames. Thumbnails are remembered in memory, and none is written to disk."""

    def __init__(self, files: Files, decoders: Decoders) -> None:
        self._files, self._decoders = files, decoders
        self._remembered = functools.lru_cache(_REMEMBERED)(self.run)

    def jpeg(self, instance: Instance, frame: int, side: int) -> bytes:
        render = self._remembered if side <= THUMBNAIL_SIDE else self.run
        return render(decoding.thumbnail, instance, frame, side)

    def heads(self, beginnings: list[bytes]) -> list[file_heads.FileHead | None]:
        """What the first bytes of uploaded files say of their series."""
        try:
            return self._decoders.run(file_heads.heads, beginnings)[0]
        except WorkerLost as error:
            raise _refusal(error) from None

    def run(
        self, task: Callable[..., Iterator[T]], file: Instance | bytes, *arguments: object
    ) -> T:
        """Run a task of `decoding` on a stored or an uploaded file."""
        try:
            if isinstance(file, bytes):
                return self._decoders.run(task, file, *arguments)[0]
            with self._files.fetched(file, keep=True) as source:
                return self._decoders.run(task, source, *arguments)[0]
        except (FileUnreadable, PixelError, WorkerLost) as error:
            raise _refusal(error) from None


def _refusal(error: Exception) -> Exception:
    """A decoder that was killed from outside says nothing of the file, so callers try again."""
    if isinstance(error, WorkerLost) and error.killed:
        return error
    return ApiError(422, "NoPicture", f"{error}.")
