"""Decodes one frame of DICOM pixel data into its stored values."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels.decoders.base import Decoder, get_decoder

from . import colour, limits, tags, texture
from .codestream import CUT_SHORT, END_OF_IMAGE, Codestream, read_codestream, without_ending
from .depth import stored_values
from .errors import Unreadable, failing_as
from .header import DicomFile, PixelElement
from .layout import Layout

_UNDEFINED_LENGTH = 0xFFFFFFFF
# Arithmetic coding, spectral selection and progression (PS3.6 A.1).
_RETIRED_JPEG = tuple(f"1.2.840.10008.1.2.4.{last}" for last in (52, 53, 54, 55, 56, 58))
_CUT_SHORT = "The pixel data is cut short, or does not match the header"


def decode_frame(
    file: DicomFile, element: PixelElement, layout: Layout, index: int
) -> tuple[NDArray[Any], int]:
    """Stored values, (rows, columns) or (rows, columns, 3) RGB, and their number of bits.

    The values are in this machine's byte order. Their shape and depth may not be the header's.
    """
    decoder, stream = _decoder(file.transfer_syntax), None
    if decoder.is_native:
        samples = _decode_in_true_width(decoder, file, element, layout, index)
    else:
        with failing_as("The compressed frame is missing, or its fragments are damaged"):
            data = _fragments(file, element, layout, index)
        with failing_as(f"The pixel data is damaged, or is not valid {file.transfer_syntax.name}"):
            stream = read_codestream(data, file.transfer_syntax, layout.rows, layout.columns)
            samples = _decode_compressed(stream, signed=bool(layout.pixel_representation))
    samples = np.ascontiguousarray(samples, samples.dtype.newbyteorder("="))
    values, bits = stored_values(samples, layout, stream)
    if values.ndim == 2:
        return values, bits
    tagged_ybr = layout.photometric_interpretation.startswith("YBR_FULL")
    ybr = stream.ybr if stream and stream.ybr is not None else tagged_ybr
    rgb, bits = colour.to_rgb(values, bits, ybr=ybr)
    if layout.photometric_interpretation.startswith("MONO") and colour.is_grey(rgb):
        return rgb[..., 1].copy(), bits
    return rgb, bits


def _decoder(syntax: uid.UID) -> Decoder:
    if syntax in _RETIRED_JPEG:
        return get_decoder(uid.JPEGExtended12Bit)
    with suppress(NotImplementedError):
        if (decoder := get_decoder(syntax)).is_available:
            return decoder
    name = syntax.name if syntax.name != syntax else "a private or unknown transfer syntax"
    raise Unreadable(f"There is no decoder for {name}")


def _decode_in_true_width(
    decoder: Decoder, file: DicomFile, element: PixelElement, layout: Layout, index: int
) -> NDArray[Any]:
    """Uncompressed data, in another width that its length allows if the stated one shears it."""
    samples = _decode_native(decoder, file, element, layout, index)
    if layout.bits_allocated == 1 or not texture.can_be_judged(samples):
        return samples
    column_bits = layout.rows * layout.bits_per_pixel * layout.number_of_frames
    columns, spare_bits = divmod(8 * element.length, column_bits)
    if columns > layout.columns and spare_bits <= 8:
        wider = _decode_native(decoder, file, element, replace(layout, columns=columns), index)
        # Uncounted frames also fit a multiple of the width, and in that nothing is sheared.
        if columns % layout.columns or texture.is_mended(samples, wider):
            samples = min(samples, wider, key=texture.misfit)
    elif layout.rows != layout.columns and texture.is_sheared(samples):
        swapped = samples.reshape(layout.columns, layout.rows, *samples.shape[2:])
        samples = swapped if texture.is_mended(samples, swapped) else samples
    if columns > samples.shape[1] == layout.columns and texture.is_sheared(samples):
        raise Unreadable("The pixel data is longer than the header says: its width cannot be known")
    return samples


def _decode_native(
    decoder: Decoder, file: DicomFile, element: PixelElement, layout: Layout, index: int
) -> NDArray[Any]:
    if element.length == _UNDEFINED_LENGTH:
        raise Unreadable("The pixel data is compressed, but the transfer syntax says it is not")
    layout = _fitted_to_length(layout, element.length)
    limits.check_frame_size(layout.rows, layout.columns, bits_per_pixel=layout.bits_per_pixel)
    bits = layout.bits_per_frame
    if layout.photometric_interpretation == "YBR_FULL_422":
        bits = bits * 2 // 3
    if (index + 1) * bits > 8 * element.length:
        raise Unreadable(_CUT_SHORT)
    with failing_as(_CUT_SHORT):
        if layout.bits_allocated == 1 and layout.samples_per_pixel == 1:
            return _unpack_bits(file, element, layout, index)
        file.stream.seek(element.offset)
        source = cast(BinaryIO, file.stream)
        samples = _as_array(
            decoder, source, layout, index, pixel_keyword=element.keyword, pixel_vr=element.vr
        )
    if layout.photometric_interpretation != "RGB":
        return samples
    return colour.in_true_order(samples, planar=bool(layout.planar_configuration))


def _fitted_to_length(layout: Layout, length: int) -> Layout:
    """The layout of uncompressed data, whose length settles what the tags leave in doubt."""
    plane = layout.rows * layout.columns * layout.number_of_frames * layout.bits_allocated / 8
    # The length may have been padded to an even number.
    planes = next((count for count in (1, 2, 3, 6) if 0 <= length - count * plane <= 1), 0)
    samples = layout.samples_per_pixel
    if samples != (3 if layout.names_colour else 1):
        if planes not in (1, 3):
            raise Unreadable(
                "Samples per Pixel (0028,0002) contradicts the Photometric Interpretation"
            )
        samples = planes
    elif (samples, planes) == (1, 3) or (layout.bits_allocated, planes) == (8, 2 * samples):
        raise Unreadable(
            "The pixel data is longer than the header says: "
            "its depth, samples or number of frames cannot be known"
        )
    # Some tools decompress to full resolution and leave the tag as it was.
    halved = layout.photometric_interpretation == "YBR_FULL_422" and length < 3 * plane
    photometric = "MONOCHROME2" if samples == 1 else "YBR_FULL_422" if halved else "RGB"
    return replace(layout, samples_per_pixel=samples, photometric_interpretation=photometric)


def _unpack_bits(
    file: DicomFile, element: PixelElement, layout: Layout, index: int
) -> NDArray[Any]:
    """Unpacks a 1-bit frame.

    A 1-bit frame may start inside a byte (PS3.5 8.1.1); pydicom then reads one byte too few.
    Some writers start each on a new byte all the same, which the data's length gives away.
    """
    count = layout.bits_per_frame
    frames, padded = layout.number_of_frames, count + -count % 8
    is_padded = element.length > 2 * -(-frames * count // 16)
    is_padded &= element.length - frames * padded // 8 in (0, 1)
    first_byte, skip = divmod(index * (padded if is_padded else count), 8)
    file.stream.seek(element.offset + first_byte)
    packed = np.frombuffer(file.stream.read((skip + count + 7) // 8), np.uint8)
    bits = np.unpackbits(packed, bitorder="little")
    return bits[skip : skip + count].reshape(layout.rows, layout.columns)


def _fragments(file: DicomFile, element: PixelElement, layout: Layout, index: int) -> bytes:
    """One frame's fragments, joined (PS3.5 A.4)."""
    offsets = tags.values(file.header, "ExtendedOffsetTable")
    lengths = tags.values(file.header, "ExtendedOffsetTableLengths")
    file.stream.seek(element.offset)
    return get_frame(
        cast(BinaryIO, file.stream),
        index,
        number_of_frames=layout.number_of_frames,
        extended_offsets=(offsets[0], lengths[0]) if offsets and lengths else None,
    )


def _decode_compressed(stream: Codestream, *, signed: bool) -> NDArray[Any]:
    if stream.samples not in (1, 3):
        raise Unreadable(f"The compressed frame has {stream.samples} samples a pixel, not 1 or 3")
    allocated = next(bits for bits in (8, 16, 32) if bits >= stream.precision)
    limits.check_frame_size(stream.rows, stream.columns, bits_per_pixel=stream.samples * allocated)
    layout = Layout(
        rows=stream.rows,
        columns=stream.columns,
        number_of_frames=1,
        samples_per_pixel=stream.samples,
        bits_allocated=allocated,
        bits_stored=stream.precision,
        high_bit=stream.precision - 1,
        pixel_representation=int(signed if stream.signed is None else stream.signed),
        planar_configuration=0,
        photometric_interpretation="RGB" if stream.samples == 3 else "MONOCHROME2",
    )
    if stream.unterminated:
        with failing_as(CUT_SHORT):
            samples = _run_codec(stream, layout, 8 * b"\0" + END_OF_IMAGE)
    else:
        if stream.syntax == uid.JPEGLSLossless:
            with suppress(Unreadable), failing_as("Only this codec refuses a short stream"):
                source = encapsulate([stream.data])
                return _as_array(
                    get_decoder(stream.syntax), source, layout, 0, decoding_plugin="pyjpegls"
                )
        samples = _run_codec(stream, layout, b"")
        suspect = stream.syntax == uid.JPEGLSLossless or texture.ends_in_a_pattern(samples)
        if not (stream.is_jpeg and suspect):
            return samples
        stream = without_ending(stream)
    # Codecs make up the rest of a stream that ends early. A whole one ignores what follows it.
    with failing_as(CUT_SHORT):
        if np.array_equal(samples, _run_codec(stream, layout, 8 * b"Z" + END_OF_IMAGE)):
            return samples
    raise Unreadable(CUT_SHORT)


def _run_codec(stream: Codestream, layout: Layout, ending: bytes) -> NDArray[Any]:
    decoder, source = get_decoder(stream.syntax), encapsulate([stream.data + ending])
    *preferred, last = _plugins(stream)
    for plugin in preferred:
        with suppress(Unreadable), failing_as("The next codec may read it"):
            return _as_array(decoder, source, layout, 0, decoding_plugin=plugin)
    return _as_array(decoder, source, layout, 0, decoding_plugin=last)


def _plugins(stream: Codestream) -> tuple[str, ...]:
    """The codecs to try, fastest first. The empty name leaves the choice to pydicom."""
    if stream.syntax == uid.JPEGLSLossless:
        return ("pyjpegls", "pylibjpeg")
    # Pillow converts some colour JPEGs to RGB unasked, and they would be converted twice.
    if stream.syntax == uid.JPEGBaseline8Bit and stream.samples == 1:
        return ("pillow", "pylibjpeg")
    if stream.syntax == uid.JPEG2000:
        return ("pylibjpeg", "pillow")
    return ("",) if stream.syntax == uid.RLELossless else ("pylibjpeg",)


def _as_array(
    decoder: Decoder, source: BinaryIO | bytes, layout: Layout, index: int, **options: Any
) -> NDArray[Any]:
    """The frame with all its bits, and before any colour conversion."""
    options = asdict(layout) | options | {"correct_unused_bits": False}
    return decoder.as_array(source, index=index, raw=True, **options)[0]
