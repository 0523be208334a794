"""Synthetic DICOM and picture files, and short ways to see what becomes of them."""

import io

import numpy as np
import PIL.Image
from pydicom import Dataset, dcmwrite, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from cbir_core.pixels import open_image

ROWS, COLUMNS = 48, 64


def ramp(low=0, high=4000, dtype=np.uint16):
    """Every pixel differs from its neighbours, and no turn or mirror gives the same picture."""
    return np.linspace(low, high, ROWS * COLUMNS).round().reshape(ROWS, COLUMNS).astype(dtype)


def colours():
    grey = ramp(0, 255, np.uint8)
    across = np.broadcast_to(np.arange(COLUMNS, dtype=np.uint8) * 4, grey.shape)
    return np.dstack([grey, 255 - grey, across])


def item(**attributes):
    """A value given as a tuple is (VR, value)."""
    result = Dataset()
    for keyword, value in attributes.items():
        if isinstance(value, tuple):
            result.add_new(keyword, *value)
        else:
            setattr(result, keyword, value)
    return result


def lut(entries, first=0, bits=16):
    return item(
        LUTDescriptor=("SS" if first < 0 else "US", [len(entries) % 2**16, first, bits]),
        LUTData=("OW", np.asarray(entries, "<u2").tobytes()),
    )


def dataset(pixels=None, *, colour=False, syntax=uid.ExplicitVRLittleEndian, **attributes):
    """A secondary capture. Pixels are ([frames,] rows, columns), with a last axis for colour."""
    result = item(SOPClassUID=uid.SecondaryCaptureImageStorage, SOPInstanceUID="1.2.3.4")
    result.file_meta = FileMetaDataset()
    result.file_meta.TransferSyntaxUID = syntax
    if pixels is not None:
        shape = pixels.shape[:-1] if colour else pixels.shape
        result.Rows, result.Columns = shape[-2:]
        if len(shape) == 3:
            result.NumberOfFrames = shape[0]
        result.SamplesPerPixel = 3 if colour else 1
        result.PhotometricInterpretation = "RGB" if colour else "MONOCHROME2"
        if colour:
            result.PlanarConfiguration = 0
        result.BitsAllocated = 8 * pixels.itemsize
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        data = pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()
        if pixels.dtype.kind == "f":
            result.FloatPixelData = data
        else:
            result.BitsStored = attributes.get("BitsStored", result.BitsAllocated)
            result.HighBit = result.BitsStored - 1
            result.PixelRepresentation = int(pixels.dtype.kind == "i")
            result.add_new("PixelData", "OB" if pixels.itemsize == 1 else "OW", data)
    result.update(item(**attributes))
    return result


def ct(hounsfield, **attributes):
    stated = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    return dataset((hounsfield + 1024).astype(np.int16), **stated | attributes)


def compressed(source, syntax, **changes):
    """Encoded by pydicom; `changes` are made to the header afterwards."""
    source.compress(syntax, generate_instance_uid=False)
    source.update(item(**changes))
    return source


def with_codestreams(source, syntax, frames, **options):
    source.file_meta.TransferSyntaxUID = syntax
    source.add_new("PixelData", "OB", encapsulate(frames, **options))
    source["PixelData"].is_undefined_length = True
    return source


def encode(source):
    if isinstance(source, bytes):
        return source
    file = io.BytesIO()
    dcmwrite(file, source, enforce_file_format=True)
    return file.getvalue()


def picture_file(picture, file_format="PNG", **options):
    if isinstance(picture, np.ndarray):
        picture = PIL.Image.fromarray(picture)
    file = io.BytesIO()
    picture.save(file, file_format, **options)
    return file.getvalue()


def opened(source):
    return open_image(io.BytesIO(encode(source)))


def frame(source, index=0):
    return opened(source).frame(index)


def features(source, index=0):
    """At the frame's own size, so that single pixels can be compared."""
    decoded = frame(source, index)
    return decoded.for_features(decoded.columns, decoded.rows)


def display(source, index=0):
    return frame(source, index).for_display(10_000)


def assert_near(actual, expected, tolerance=1):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(float) - expected).max() <= tolerance


def assert_twins(awkward, plain, *, index=0, tolerance=0):
    assert np.ptp(features(plain)) > 100, "two empty pictures would prove nothing"
    assert_near(features(awkward, index), features(plain), tolerance)
    assert_near(display(awkward, index), display(plain), tolerance)
