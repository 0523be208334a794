"""The eight ways to store one picture, written without the code that undoes them."""

import copy
from itertools import product

import numpy as np
from pydicom import uid

WAYS = list(product((False, True), repeat=3))
_OPPOSITES = str.maketrans("LRAPHF", "RLPAFH")


def turned_pixels(pixels, way):
    transposed, mirrored, upended = way
    pixels = pixels.swapaxes(0, 1) if transposed else pixels
    return np.ascontiguousarray(pixels[:: -1 if upended else 1, :: -1 if mirrored else 1])


def turned_box(box, way):
    (x, y, width, height), (transposed, mirrored, upended) = box, way
    if transposed:
        x, y, width, height = y, x, height, width
    return [1 - x - width if mirrored else x, 1 - y - height if upended else y, width, height]


def turned(source, way):
    """The same patient, with pixels and tags turned together."""
    transposed, mirrored, upended = way
    result, pixels = copy.deepcopy(source), turned_pixels(source.pixel_array, way)
    result.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    result.Rows, result.Columns = pixels.shape[:2]
    result.add_new("PixelData", "OW", pixels.tobytes())

    def axes(right, down, reverse):
        right, down = (down, right) if transposed else (right, down)
        return reverse(right) if mirrored else right, reverse(down) if upended else down

    if cosines := source.get("ImageOrientationPatient"):
        right, down = axes(*np.array(cosines, float).reshape(2, 3), np.negative)
        result.ImageOrientationPatient = [round(float(each), 6) for each in (*right, *down)]
    if letters := source.get("PatientOrientation"):
        result.PatientOrientation = list(axes(*letters, lambda each: each.translate(_OPPOSITES)))
    if transposed and "PixelSpacing" in source:
        result.PixelSpacing = list(source.PixelSpacing)[::-1]
    return result
