"""Views of a file that keep a length field, true or false, from deciding how much is read."""

import io
import zlib
from typing import BinaryIO

from .errors import TooLarge, Unreadable
from .limits import MAX_HEADER_BYTES, MIB, check_file_size

_CHUNK = 64 * 1024


class Bounded:
    """A file that never allocates more than it holds, whatever length is asked for."""

    def __init__(self, file: BinaryIO, *, any_size: bool = False) -> None:
        self.size = file.seek(0, io.SEEK_END)
        if not any_size:
            check_file_size(self.size)
        file.seek(0)
        self._file = file
        self.seek = file.seek
        self.tell = file.tell

    def read(self, count: int = -1) -> bytes:
        return self._file.read(min(count, self.size))


class Inflating:
    """The data set of a deflated file (PS3.5 A.5), inflated as it is read.

    Only the last chunk is kept, so a long seek backwards starts again from the beginning.
    """

    def __init__(self, source: Bounded) -> None:
        self._source = source
        self._origin = source.tell()
        self._position = 0
        self._restart()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            raise io.UnsupportedOperation("the inflated length is not known")
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def read(self, count: int) -> bytes:
        check_file_size(self._position + count)
        if self._position < self._chunk_start:
            self._restart()
        result = io.BytesIO()
        while result.tell() < count:
            start = self._position - self._chunk_start
            if start >= len(self._chunk):
                if not self._advance():
                    break
                continue
            self._position += result.write(self._chunk[start : start + count - result.tell()])
        return result.getvalue()

    def _restart(self) -> None:
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._source_position = self._origin
        self._chunk = b""
        self._chunk_start = 0

    def _advance(self) -> bool:
        if self._inflater.eof:
            return False
        self._source.seek(self._source_position)
        deflated = self._source.read(_CHUNK)
        chunk = self._inflater.decompress(deflated, _CHUNK)
        if not deflated and not chunk and not self._inflater.eof:
            raise Unreadable("The file is cut short")
        self._source_position += len(deflated) - len(self._inflater.unconsumed_tail)
        self._chunk_start += len(self._chunk)
        self._chunk = chunk
        return True


class HeaderReader:
    """A stream that stops at the limit for headers, and notes whether it ended inside a value."""

    def __init__(self, source: Bounded | Inflating) -> None:
        self._source = source
        self.seek = source.seek
        self.tell = source.tell
        self.cut_short = False

    def read(self, count: int) -> bytes:
        room = max(MAX_HEADER_BYTES - self.tell(), 0)
        data = self._source.read(min(count, room + 1))
        if len(data) > room:
            limit = MAX_HEADER_BYTES // MIB
            raise TooLarge(f"The DICOM header holds more than the limit of {limit} MiB")
        self.cut_short |= 0 < len(data) < count
        return data
