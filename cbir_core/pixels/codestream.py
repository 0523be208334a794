"""What a compressed frame says about itself, which counts for more than the DICOM header."""

import re
import struct
from dataclasses import dataclass, replace

from pydicom import uid

from .errors import Unreadable

END_OF_IMAGE = b"\xff\xd9"
_START_OF_IMAGE = b"\xff\xd8"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_RESTART, _ROW_COUNT = re.compile(rb"\xff[\xd0-\xd7]"), b"\xff\xdc\0\4"
_SCAN, _RESTART_INTERVAL, _JFIF, _ADOBE, _JPEG_LS = 0xDA, 0xDD, 0xE0, 0xEE, 0xF7
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA), (0xC3, 0xCB)
_FRAMES = (*_SEQUENTIAL, *_PROGRESSIVE, *_LOSSLESS, _JPEG_LS)
_WAVELET_START = b"\xff\x4f\xff\x51"
_CODING_STYLE = b"\xff\x52"
_RLE_SAMPLES_AND_BITS = {1: (1, 8), 2: (1, 16), 3: (3, 8), 4: (1, 32), 6: (3, 16), 12: (3, 32)}
CUT_SHORT = "The JPEG stream is cut short"


@dataclass(frozen=True)
class Codestream:
    data: bytes
    syntax: uid.UID
    """A transfer syntax whose codec reads the data."""
    rows: int
    columns: int
    samples: int
    precision: int
    signed: bool | None = None
    """Only JPEG 2000 says."""
    lossy: bool = False
    ybr: bool | None = None
    """Whether the codec gives YBR rather than RGB, if the stream says."""
    unterminated: bool = False
    """The end marker is missing, so the last pixels may be too."""

    @property
    def is_jpeg(self) -> bool:
        return self.data.startswith(_START_OF_IMAGE)


def read_codestream(data: bytes, syntax: uid.UID, rows: int, columns: int) -> Codestream:
    """Describes a frame by its content. The other arguments are what the header claims."""
    if data.startswith(_START_OF_IMAGE):
        return _jpeg(data, rows)
    if syntax == uid.RLELossless:
        # One segment holds one byte of one sample (PS3.5 G.2).
        return Codestream(data, syntax, rows, columns, *_RLE_SAMPLES_AND_BITS[data[0]])
    return _jpeg_2000(data)


def without_ending(stream: Codestream) -> Codestream:
    """A JPEG stream up to its last coded byte. One that ends by counting its rows is whole."""
    data = stream.data[: stream.data.rindex(END_OF_IMAGE)].rstrip(b"\xff")
    if data[-6:-2] == _ROW_COUNT:
        return stream
    return replace(stream, data=data[:-2] if _RESTART.fullmatch(data[-2:]) else data)


def _jpeg_2000(data: bytes) -> Codestream:
    """Reads the SIZ and COD segments (ISO 15444-1 A.5.1, A.6.1), inside a JP2 file too."""
    start = data.index(_WAVELET_START)
    right, bottom, left, top = struct.unpack_from(">4I", data, start + 8)
    samples, depth = struct.unpack_from(">HB", data, start + 40)
    if not (0 < bottom - top < 2**16 and 0 < right - left < 2**16):
        raise ValueError("no DICOM image has this size")
    style = start + 2
    while data[style : style + 2] != _CODING_STYLE:
        style += 2 + struct.unpack_from(">H", data, style + 2)[0]
    # The codec undoes a colour transform, and converts subsampled colour too.
    gives_rgb = samples == 3 and (data[style + 8] == 1 or data[start + 46] > 1)
    return Codestream(
        data,
        uid.JPEG2000,
        bottom - top,
        right - left,
        samples,
        precision=(depth & 0x7F) + 1,
        signed=depth > 0x7F,
        lossy=data[style + 13] == 0,
        ybr=False if gives_rgb else None,
    )


def _jpeg(data: bytes, stated_rows: int) -> Codestream:
    """Reads JPEG or JPEG-LS (ITU T.81 B.2, T.87 C.2), and mends flaws that change no pixel."""
    segments, scan = _segments(data)
    found = dict(segments)
    process = next(marker for marker in found if marker in _FRAMES)
    precision, rows, columns, samples = struct.unpack_from(">BHHB", found[process], 4)
    scans = bytearray(data[scan:].rstrip(b"\xff"))
    unterminated = END_OF_IMAGE not in scans
    # Where the data may resume after a marker, nothing shows that a whole part is missing.
    resumes = any(found.get(_RESTART_INTERVAL, b"")[4:]) or scans[4] < samples
    if unterminated and (resumes or process in _PROGRESSIVE):
        raise Unreadable(CUT_SHORT)
    if process in _SEQUENTIAL:
        # Sequential scans hold all 64 coefficients, whatever their headers say.
        for header in list(re.finditer(rb"\xff\xda\0(\x08\x01|\x0a\x02|\x0c\x03)", scans)):
            end = header.start() + 2 + header[1][0]
            scans[end - 3 : end] = b"\0\x3f\0"
    lossy = process in (*_SEQUENTIAL, *_PROGRESSIVE)
    if process == _JPEG_LS:
        syntax = uid.JPEGLSLossless
    else:
        syntax = uid.JPEGBaseline8Bit if lossy and precision == 8 else uid.JPEGLossless
        segments = [(marker, segment) for marker, segment in segments if marker < _JFIF]
    return Codestream(
        b"".join([_START_OF_IMAGE, *(segment for _, segment in segments), scans]),
        syntax,
        rows or stated_rows,
        columns,
        samples,
        precision,
        lossy=lossy,
        ybr=_is_ybr(found, found[process][10:], lossy=lossy) if samples == 3 else None,
        unterminated=unterminated,
    )


def _segments(data: bytes) -> tuple[list[tuple[int, bytes]], int]:
    """The segments before the first scan, without stray bytes, and where that scan starts."""
    segments: list[tuple[int, bytes]] = []
    position = len(_START_OF_IMAGE)
    while marker := _MARKER.search(data, position):
        if marker[0][1] == _SCAN:
            return segments, marker.start()
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2], "big")
        segments.append((marker[0][1], data[marker.start() : position]))
    raise Unreadable(CUT_SHORT)


def _is_ybr(segments: dict[int, bytes], components: bytes, *, lossy: bool) -> bool | None:
    """The colour space by the components' names and sampling, or by an Adobe or JFIF segment."""
    if components[::3].upper() == b"RGB":
        return False
    if (adobe := segments.get(_ADOBE, b""))[4:9] == b"Adobe":
        return adobe[15:16] != b"\0"
    subsampled = len(set(components[1::3])) > 1
    jfif = segments.get(_JFIF, b"")[4:8] == b"JFIF"
    return True if subsampled or (jfif and lossy) else None
