"""How the header says that the pixel data is laid out."""

from dataclasses import dataclass

from pydicom import Dataset

from . import tags
from .errors import Unreadable

_ONE_SAMPLE = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_THREE_SAMPLES = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


@dataclass(frozen=True)
class Layout:
    """The Image Pixel module (PS3.3 C.7.6.3), under the names of pydicom's decoding options."""

    rows: int
    columns: int
    number_of_frames: int
    samples_per_pixel: int
    bits_allocated: int
    bits_stored: int
    high_bit: int
    pixel_representation: int
    planar_configuration: int
    photometric_interpretation: str

    @property
    def names_colour(self) -> bool:
        """Whether the Photometric Interpretation is one of three samples."""
        return self.photometric_interpretation in _THREE_SAMPLES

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
        high_bit=tags.integer(header, "HighBit"),
        pixel_representation=int(tags.integer(header, "PixelRepresentation") != 0),
        planar_configuration=int(tags.integer(header, "PlanarConfiguration") == 1),
        photometric_interpretation=photometric or ("RGB" if samples == 3 else "MONOCHROME2"),
    )


def check_layout(layout: Layout) -> None:
    if layout.rows < 1 or layout.columns < 1:
        raise Unreadable("Rows (0028,0010) or Columns (0028,0011) is missing or zero")
    if layout.bits_allocated not in (1, 8, 16, 32, 64) or layout.bits_stored < 1:
        raise Unreadable("Bits Allocated (0028,0100) is missing, or is not 1, 8, 16, 32 or 64")
    if layout.photometric_interpretation not in (*_ONE_SAMPLE, *_THREE_SAMPLES):
        raise Unreadable("The Photometric Interpretation (0028,0004) is unknown or retired")
