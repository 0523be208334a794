"""Finds what there is to import under a path, and opens each item as a DICOM file."""

import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, dcmread
from pydicom.uid import (
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from cbir_core.evaluation.labels import (
    LabelsError,
    find_labels_file,
    image_name,
    is_hidden,
    read_labelled_folder,
)
from cbir_core.pixels import FileKind, PixelError, file_kind, read_picture
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.images.pictures import picture_to_dataset


@dataclass(frozen=True)
class ImportSource:
    """One file to upload. `open` raises `CommandError` or `OSError` if the file is bad."""

    path: Path
    open: Callable[[], BinaryIO]
    label: str = ""
    text: str = ""
    region: str = ""


@dataclass
class FoundFiles:
    sources: list[ImportSource] = field(default_factory=list)
    passed_over: list[tuple[Path, str]] = field(default_factory=list)
    failures: list[tuple[Path, str]] = field(default_factory=list)


def find_sources(path: Path, *, labelled: bool = False) -> FoundFiles:
    """The files that a labels.csv lists; or else all DICOM files; or else all pictures.

    If `labelled`, a folder without a labels.csv has one sub-folder for each class.
    """
    if path.is_dir() and (labelled or find_labels_file(path)):
        return _listed(path)
    found = FoundFiles()
    folder = path if path.is_dir() else path.parent
    kinds = {}
    for file in _walk(path, found):
        try:
            kinds[file] = FileKind.OTHER if is_hidden(file, folder) else _kind(file)
        except (CommandError, OSError) as error:
            found.failures.append((file, str(error)))
    # Beside DICOM files, pictures are a disc's previews and icons.
    wanted = {FileKind.DICOM, FileKind.BARE_DICOM} & set(kinds.values()) or {FileKind.PICTURE}
    found.sources = [_source(file, kind, folder) for file, kind in kinds.items() if kind in wanted]
    found.passed_over = [
        (file, _why_passed_over(file, kind, folder))
        for file, kind in kinds.items()
        if kind not in wanted
    ]
    return found


def as_file(dataset: Dataset) -> BinaryIO:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    file.seek(0)
    return file


def _why_passed_over(file: Path, kind: FileKind, folder: Path) -> str:
    if is_hidden(file, folder):
        return "It is hidden."
    if kind is FileKind.PICTURE:
        return "It is a picture beside DICOM files."
    return "It is neither a DICOM instance nor a picture."


def _listed(folder: Path) -> FoundFiles:
    try:
        images = read_labelled_folder(folder)
    except LabelsError as error:
        raise CommandError(str(error)) from error
    found = FoundFiles()
    for image in images:
        patient = "" if image.patient == image_name(image.path, folder) else image.patient
        try:
            source = _source(image.path, _kind(image.path), folder, patient, image.modality)
        except (CommandError, OSError) as error:
            found.failures.append((image.path, str(error)))
        else:
            marked = replace(source, label=image.label, text=image.text, region=image.region)
            found.sources.append(marked)
    return found


def _walk(path: Path, found: FoundFiles) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        found.failures.append((Path(error.filename), str(error)))

    if not path.is_dir():
        yield path
        return
    visited = set()
    for parent, folders, files in os.walk(path, onerror=unreadable, followlinks=True):
        # Links can form a loop.
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in sorted(files))


def _kind(file: Path) -> FileKind:
    if (kind := file_kind(file)) is FileKind.MISNAMED_AS_DICOM:
        raise CommandError("It is named as DICOM, but does not hold DICOM.")
    return kind


def _source(
    file: Path, kind: FileKind, folder: Path, patient: str = "", modality: str = ""
) -> ImportSource:
    if kind is FileKind.DICOM:
        return ImportSource(file, lambda: file.open("rb"))
    if kind is FileKind.BARE_DICOM:
        return ImportSource(file, partial(_open_bare, file))
    return ImportSource(file, partial(_open_picture, file, folder, patient, modality))


def _open_bare(file: Path) -> BinaryIO:
    """Adds the header of PS3.10, without which most viewers refuse the stored file."""
    try:
        dataset = dcmread(io.BytesIO(file.read_bytes().removeprefix(b"DICM")), force=True)
        del dataset[0x00000000:0x00010000]  # a file holds no command set
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit, little_endian = dataset.original_encoding
            explicit = ExplicitVRLittleEndian if little_endian else ExplicitVRBigEndian
            dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else explicit
        return as_file(dataset)
    except Exception as error:
        raise CommandError(f"It is damaged DICOM: {error}") from error


def _open_picture(file: Path, folder: Path, patient: str, modality: str) -> BinaryIO:
    try:
        with file.open("rb") as stream:
            pixels = read_picture(stream)
    except PixelError as error:
        raise CommandError(str(error)) from error
    dataset = picture_to_dataset(
        pixels,
        collection=folder.resolve().name,
        name=image_name(file, folder),
        patient=patient,
        modality=modality,
    )
    return as_file(dataset)
