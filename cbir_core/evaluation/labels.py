"""Reads a folder of labelled images: one with a labels.csv, or with a sub-folder for each class."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cbir_core.pixels import FileKind, file_kind
from cbir_core.pixels.framing import Box
from cbir_core.spreadsheet import UNICODE_TEXT, Sheet, TableError

_COLUMNS = ("path", "label", "patient", "modality", "text")
_EXTRAS = ("region", "fold", "diameter_mm", "slice")
_MODALITY = re.compile(r"(?!MRI$|XRAY$|PET$)[A-Z0-9_ ]{0,16}")
"""A code string (PS3.5 6.2), but not the everyday names of MR, DX and PT."""


class LabelsError(Exception):
    """The folder's labels cannot be read. The message names the place and the cause."""


@dataclass(frozen=True)
class LabelledImage:
    """A picture or DICOM file. What is not given is empty, except for `patient`.

    An image with no patient is its own: `patient` is then its `image_name`.
    """

    path: Path
    label: str
    patient: str
    modality: str
    text: str
    region: str = ""
    """As it is written, for `parse_region`."""
    fold: str = ""
    diameter_mm: str = ""
    slice: str = ""
    line: int = field(default=0, compare=False)
    """In labels.csv."""


def read_labelled_folder(folder: Path) -> list[LabelledImage]:
    """The images in the order of labels.csv, or else by class and name."""
    if not folder.is_dir():
        raise LabelsError(f"{folder} is not a folder.")
    try:
        table = find_labels_file(folder)
        return _read_table(table) if table else _read_class_folders(folder)
    except OSError as error:
        raise LabelsError(f"Cannot read {error.filename}: {error.strerror}.") from error


def parse_region(cell: str) -> Box:
    """Read four fractions with spaces between. A decimal comma is as good as a point."""
    words = [word.rstrip(",").replace(",", ".") for word in cell.strip("[]() ").split()]
    try:
        box = Box(*map(float, words))
    except (TypeError, ValueError):
        advice = "Write x, y, width and height with spaces between, as in 0.4 0.5 0.1 0.1"
        raise LabelsError(f"The region {cell!r} is not four numbers. {advice}.") from None
    if min(box.width, box.height) <= 0:
        raise LabelsError(f"The region {cell!r} has no area.")
    if not (min(box) >= 0 and box.x + box.width <= 1.001 and box.y + box.height <= 1.001):
        advice = "Give fractions of the picture, not pixels"
        raise LabelsError(f"The region {cell!r} lies outside the picture. {advice}.")
    return box


def find_labels_file(folder: Path) -> Path | None:
    """The folder's labels.csv, or else its labels.txt or labels.xlsx, in whatever case."""
    return min(filter(_is_table, folder.iterdir()), key=lambda f: f.name.lower(), default=None)


def image_name(path: Path, folder: Path) -> str:
    """What tells an image from the others in its folder, wherever that folder lies."""
    return path.relative_to(folder).as_posix()


def is_hidden(path: Path, folder: Path) -> bool:
    """Whether the file, or a folder between it and `folder`, has a name that begins with a dot."""
    return any(part.startswith(".") for part in path.relative_to(folder).parts)


def _is_table(file: Path) -> bool:
    """A labels.txt counts only as Excel's Unicode text: data sets list their classes in one."""
    if file.name.lower() == "labels.txt" and file.is_file():
        with file.open("rb") as content:
            return content.read(2) in UNICODE_TEXT
    return file.name.lower() in ("labels.csv", "labels.xlsx")


def _read_class_folders(folder: Path) -> list[LabelledImage]:
    images = [
        LabelledImage(path, subfolder.name, image_name(path, folder), modality="", text="")
        for subfolder in sorted(folder.iterdir())
        if subfolder.is_dir()
        for path in sorted(subfolder.rglob("*"))
        if path.is_file() and not is_hidden(path, folder) and file_kind(path) is not FileKind.OTHER
    ]
    if not images:
        raise LabelsError(
            f"{folder} has no labels. Add a labels.csv with the columns {', '.join(_COLUMNS)}, "
            "or put the images of each class in a sub-folder."
        )
    return images


def _read_table(table: Path) -> list[LabelledImage]:
    images: list[LabelledImage] = []
    listed_on: dict[Path, int] = {}
    try:
        for line, record in Sheet(table, _COLUMNS, ["path"], _EXTRAS).records():
            if isinstance(record, str):
                raise LabelsError(f"line {line}: {record}")
            image = _image(record, table.parent, line)
            if (first := listed_on.setdefault(image.path, line)) != line:
                raise LabelsError(f"line {line}: {record['path']} is already on line {first}.")
            images.append(image)
    except (LabelsError, TableError) as error:
        raise LabelsError(f"{table}, {error}") from None
    if not images:
        raise LabelsError(f"{table} lists no images below its header.")
    return images


def _image(record: Mapping[str, str], folder: Path, line: int) -> LabelledImage:
    written = record["path"]
    if not written or "\0" in written:
        raise LabelsError(f"line {line}: there is no path.")
    root = folder.resolve()
    location = Path(os.path.normpath(root / written.replace("\\", "/")))
    if not (location.is_relative_to(root) and location.resolve().is_relative_to(root)):
        raise LabelsError(f"line {line}: {written} leads out of the folder. Copy the file into it.")
    if not location.is_file():
        raise LabelsError(
            f"line {line}: there is no file {written}. Paths start from the folder of labels.csv."
        )
    modality = record["modality"].upper()
    if not _MODALITY.fullmatch(modality):
        advice = "Use a code such as DX, CT, MR or OT"
        raise LabelsError(f"line {line}: '{modality}' is no DICOM modality. {advice}.")
    name = image_name(location, root)
    return LabelledImage(
        path=folder / name,
        label=record["label"],
        patient=record["patient"] or name,
        modality=modality,
        text=record["text"],
        region=record["region"],
        fold=record["fold"],
        diameter_mm=record["diameter_mm"],
        slice=record["slice"],
        line=line,
    )
