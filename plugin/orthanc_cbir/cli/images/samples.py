"""The sample images that lie inside the pydicom package."""

from functools import partial
from pathlib import Path
from typing import BinaryIO

import pydicom

from orthanc_cbir.cli.images.sources import FoundFiles, ImportSource, as_file

# pydicom's own look-up would download what it lacks.
_FOLDER = Path(pydicom.__file__).parent / "data" / "test_files"

# Each modality has at least two patients, since a search leaves out the example's own.
_NAMES = (
    "693_J2KI.dcm",
    "CT_small.dcm",
    "J2K_pixelrep_mismatch.dcm",
    "MR_small.dcm",
    "examples_overlay.dcm",
    "examples_jpeg2k.dcm",
    "examples_palette.dcm",
    "examples_ybr_color.dcm",
)


def find_samples() -> FoundFiles:
    return FoundFiles(
        [ImportSource(_FOLDER / name, partial(_open, _FOLDER / name)) for name in _NAMES]
    )


def _open(file: Path) -> BinaryIO:
    dataset = pydicom.dcmread(file)
    # Orthanc's own viewer cannot show JPEG 2000.
    if dataset.file_meta.TransferSyntaxUID in pydicom.uid.JPEG2000TransferSyntaxes:
        dataset.decompress(generate_instance_uid=False)
    return as_file(dataset)
