"""Decodes one frame of DICOM pixel data into its stored values."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels.decoders.base import Decoder, get_decoder
from pydicom.pixels.processing import convert_color_space

from . import tags
from .errors import Unreadable, failing_as
from .header import DicomFile, PixelElement
from .strips import map_strips

_UNDEFINED_LENGTH = 0xFFFFFFFF
_START_OF_SCAN = b"\xff\xda"
_END_OF_IMAGE = b"\xff\xd9"
_CODING_STYLE = b"\xff\x52\x00"
_CUT_SHORT = "The pixel data is cut short, or does not match the header"
_SAMPLES = {
    **dict.fromkeys(("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"), 1),
    **dict.fromkeys(("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"), 3),
}
_LOSSLESS_WAVELET_OR_LS = (
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.JPEGLSLossless,
)


@dataclass(frozen=True)
class Layout:
    """The Image Pixel module (PS3.3 C.7.6.3), under the names of pydicom's decoding options."""

    rows: int
    columns: int
    number_of_frames: int
    samples_per_pixel: int
    bits_allocated: int
    bits_stored: int
    pixel_representation: int
    planar_configuration: int
    photometric_interpretation: str

    @property
    def bits_per_pixel(self) -> int:
        return self.samples_per_pixel * self.bits_allocated

    @property
    def bits_per_frame(self) -> int:
        return self.rows * self.columns * self.bits_per_pixel


def layout_of(header: Dataset) -> Layout:
    samples = tags.integer(header, "SamplesPerPixel") or 1
    allocated = tags.integer(header, "BitsAllocated")
    photometric = tags.code(header, "PhotometricInterpretation")
    return Layout(
        rows=tags.integer(header, "Rows"),
        columns=tags.integer(header, "Columns"),
        number_of_frames=max(tags.integer(header, "NumberOfFrames"), 1),
        samples_per_pixel=samples,
        bits_allocated=allocated,
        bits_stored=min(tags.integer(header, "BitsStored") or allocated, allocated),
        pixel_representation=int(tags.integer(header, "PixelRepresentation") != 0),
        planar_configuration=int(tags.integer(header, "PlanarConfiguration") == 1),
        photometric_interpretation=photometric or ("RGB" if samples == 3 else "MONOCHROME2"),
    )


def check_layout(layout: Layout) -> None:
    if layout.rows < 1 or layout.columns < 1:
        raise Unreadable("Rows (0028,0010) or Columns (0028,0011) is missing or zero")
    if layout.bits_allocated not in (1, 8, 16, 32, 64) or layout.bits_stored < 1:
        raise Unreadable("Bits Allocated (0028,0100) is missing, or is not 1, 8, 16, 32 or 64")
    if layout.photometric_interpretation not in _SAMPLES:
        raise Unreadable("The Photometric Interpretation (0028,0004) is unknown or retired")
    if layout.samples_per_pixel != _SAMPLES[layout.photometric_interpretation]:
        raise Unreadable("Samples per Pixel (0028,0002) contradicts the Photometric Interpretation")


def decode_frame(
    file: DicomFile, element: PixelElement, layout: Layout, index: int
) -> NDArray[Any]:
    """Stored values in this machine's byte order: (rows, columns), or (rows, columns, 3) RGB."""
    decoder = _decoder(file.transfer_syntax)
    decode = _decode_native if decoder.is_native else _decode_compressed
    pixels, photometric = decode(decoder, file, element, layout, index)
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    if photometric not in ("YBR_FULL", "YBR_FULL_422"):
        return pixels
    if pixels.dtype != np.uint8:
        raise Unreadable("YBR colour can be decoded only from unsigned 8-bit samples")
    return map_strips(lambda strip: convert_color_space(strip, "YBR_FULL", "RGB"), pixels)


def _decoder(syntax: uid.UID) -> Decoder:
    with suppress(NotImplementedError):
        if (decoder := get_decoder(syntax)).is_available:
            return decoder
    name = syntax.name if syntax.name != syntax else "a private or unknown transfer syntax"
    raise Unreadable(f"There is no decoder for {name}")


def _decode_native(
    decoder: Decoder, file: DicomFile, element: PixelElement, layout: Layout, index: int
) -> tuple[NDArray[Any], str]:
    if element.length == _UNDEFINED_LENGTH:
        raise Unreadable("The pixel data is compressed, but the transfer syntax says it is not")
    bits, photometric = layout.bits_per_frame, layout.photometric_interpretation
    if photometric == "YBR_FULL_422":
        # Some tools decompress to full resolution and leave the tag as it was.
        if 8 * element.length >= bits * layout.number_of_frames:
            photometric = "YBR_FULL"
        else:
            bits = bits * 2 // 3
    if (index + 1) * bits > 8 * element.length:
        raise Unreadable(_CUT_SHORT)
    with failing_as(_CUT_SHORT):
        if layout.bits_allocated == 1 and layout.samples_per_pixel == 1:
            return _unpack_bits(file, element, layout, index), photometric
        file.stream.seek(element.offset)
        return _as_array(
            decoder,
            cast(BinaryIO, file.stream),
            replace(layout, photometric_interpretation=photometric),
            index,
            pixel_keyword=element.keyword,
            pixel_vr=element.vr,
        )


def _unpack_bits(
    file: DicomFile, element: PixelElement, layout: Layout, index: int
) -> NDArray[Any]:
    """Unpacks a 1-bit frame.

    A 1-bit frame may start inside a byte (PS3.5 8.1.1); pydicom then reads one byte too few.
    """
    count = layout.bits_per_frame
    first_byte, skip = divmod(index * count, 8)
    file.stream.seek(element.offset + first_byte)
    packed = np.frombuffer(file.stream.read((skip + count + 7) // 8), np.uint8)
    bits = np.unpackbits(packed, bitorder="little")
    return bits[skip : skip + count].reshape(layout.rows, layout.columns)


def _decode_compressed(
    decoder: Decoder, file: DicomFile, element: PixelElement, layout: Layout, index: int
) -> tuple[NDArray[Any], str]:
    syntax = file.transfer_syntax
    with failing_as("The compressed frame is missing, or its fragments are damaged"):
        codestream = _codestream(file, element, layout, index)
        source = encapsulate([codestream])
    # The codestream, not the tag, says how the colour planes are laid out (PS3.5 8.2.1).
    single = replace(layout, number_of_frames=1, planar_configuration=0)
    if syntax == uid.JPEGBaseline8Bit:
        single = replace(single, bits_allocated=8, bits_stored=min(layout.bits_stored, 8))
    is_colour_wavelet = syntax in uid.JPEG2000TransferSyntaxes and layout.samples_per_pixel == 3
    if is_colour_wavelet and _undoes_colour_transform(codestream):
        single = replace(single, photometric_interpretation="RGB")
    failure = f"The pixel data is damaged, or is not valid {syntax.name}"
    for plugin in _plugins(syntax, layout):
        with suppress(Unreadable), failing_as(failure):
            pixels, photometric = _as_array(decoder, source, single, 0, decoding_plugin=plugin)
            if syntax in _LOSSLESS_WAVELET_OR_LS:
                _clear_unused_bits(pixels, layout.bits_stored)
            return pixels, photometric
    raise Unreadable(failure)


def _codestream(file: DicomFile, element: PixelElement, layout: Layout, index: int) -> bytes:
    """One frame's fragments, joined (PS3.5 A.4)."""
    offsets = tags.values(file.header, "ExtendedOffsetTable")
    lengths = tags.values(file.header, "ExtendedOffsetTableLengths")
    file.stream.seek(element.offset)
    data = get_frame(
        cast(BinaryIO, file.stream),
        index,
        number_of_frames=layout.number_of_frames,
        extended_offsets=(offsets[0], lengths[0]) if offsets and lengths else None,
    )
    # libjpeg makes up the rest of a stream that ends early, and reports no error.
    jpeg = file.transfer_syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
    if jpeg and data.rfind(_END_OF_IMAGE) <= data.find(_START_OF_SCAN):
        raise Unreadable("The JPEG stream is cut short: it has no end marker")
    return data


def _undoes_colour_transform(codestream: bytes) -> bool:
    """Whether a JPEG 2000 codestream has a colour transform.

    If so the codec gives RGB, whatever the tag says (ISO 15444-1 A.6.1, the COD marker).
    """
    marker = codestream.find(_CODING_STYLE)
    return marker > 0 and codestream[marker + 8 : marker + 9] == b"\1"


def _plugins(syntax: uid.UID, layout: Layout) -> tuple[str, ...]:
    """The codecs to try, fastest first. The empty name leaves the choice to pydicom."""
    if syntax in uid.JPEGLSTransferSyntaxes:
        return ("pyjpegls", "pylibjpeg")
    # Pillow converts some colour JPEGs to RGB unasked, and they would be converted twice.
    if syntax == uid.JPEGBaseline8Bit and layout.samples_per_pixel == 1:
        return ("pillow", "pylibjpeg")
    if syntax in (uid.JPEG2000, uid.JPEG2000Lossless):
        return ("pylibjpeg", "pillow")
    return ("pylibjpeg",) if syntax in uid.JPEGTransferSyntaxes else ("",)


def _as_array(
    decoder: Decoder, source: BinaryIO | bytes, layout: Layout, index: int, **options: Any
) -> tuple[NDArray[Any], str]:
    """The frame before any colour conversion, and the colour space that it is in."""
    options = asdict(layout) | options
    pixels, properties = decoder.as_array(source, index=index, raw=True, **options)
    return pixels, str(properties["photometric_interpretation"])


def _clear_unused_bits(pixels: NDArray[Any], bits_stored: int) -> None:
    """Clears the bits above Bits Stored.

    pydicom trusts the precision of these codestreams, which may exceed Bits Stored.
    """
    if (unused := 8 * pixels.itemsize - bits_stored) > 0:
        pixels <<= unused
        pixels >>= unused
