"""Reads a folder of labelled images: one with a labels.csv, or with a sub-folder for each class."""

import csv
import difflib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydicom.misc import is_dicom

PICTURE_SUFFIXES = frozenset(
    {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
DICOM_SUFFIXES = frozenset({".dcm", ".dicom", ".ima"})

_COLUMNS = ("path", "label", "patient", "modality", "text")
_DELIMITERS = ",;\t|"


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


def read_labelled_folder(folder: Path) -> list[LabelledImage]:
    """The images in the order of labels.csv, or else by class and name."""
    if not folder.is_dir():
        raise LabelsError(f"{folder} is not a folder.")
    try:
        table = find_labels_file(folder)
        return _read_table(table) if table else _read_class_folders(folder)
    except OSError as error:
        raise LabelsError(f"Cannot read {error.filename}: {error.strerror}.") from error


def find_labels_file(folder: Path) -> Path | None:
    """The folder's labels.csv, in whatever case it is spelled."""
    return min(
        (file for file in folder.iterdir() if file.name.lower() == "labels.csv"), default=None
    )


def image_name(path: Path, folder: Path) -> str:
    """What tells an image from the others in its folder, wherever that folder lies."""
    return path.relative_to(folder).as_posix()


def _read_class_folders(folder: Path) -> list[LabelledImage]:
    images = [
        LabelledImage(path, subfolder.name, image_name(path, folder), modality="", text="")
        for subfolder in sorted(folder.iterdir())
        if subfolder.is_dir()
        for path in sorted(subfolder.rglob("*"))
        if _is_image(path, folder)
    ]
    if not images:
        raise LabelsError(
            f"{folder} has no labels. Add a labels.csv with the columns {', '.join(_COLUMNS)}, "
            "or put the images of each class in a sub-folder."
        )
    return images


def _is_image(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    if hidden or not path.is_file() or path.name.upper() == "DICOMDIR":
        return False
    return path.suffix.lower() in PICTURE_SUFFIXES | DICOM_SUFFIXES or is_dicom(path)


def _read_table(table: Path) -> list[LabelledImage]:
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LabelsError(f'{table}, line {line}: not UTF-8. Save it as "CSV UTF-8".') from error

    images: list[LabelledImage] = []
    listed_on: dict[Path, int] = {}
    try:
        for line, record in _records(text):
            image = _image(record, table.parent, line)
            if (first := listed_on.setdefault(image.path, line)) != line:
                raise LabelsError(f"line {line}: {record['path']} is already on line {first}.")
            images.append(image)
    except LabelsError as error:
        raise LabelsError(f"{table}, {error}") from None
    if not images:
        raise LabelsError(f"{table} lists no images below its header.")
    return images


def _find_header(lines: list[str]) -> tuple[int, str]:
    """How many lines precede the first that has a `path` column, and that line's delimiter."""
    for skipped, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            if "path" in (
                cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)
            ):
                return skipped, delimiter
    raise LabelsError(
        f"line 1: no header with a 'path' column. Start the file with {','.join(_COLUMNS)} "
        'and save it as "CSV UTF-8".'
    )


def _rows(lines: list[str], skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Rows that hold something, each with the line on which it starts."""
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise LabelsError(f"line {line}: {error}. Check the quotation marks.") from error


def _check_header(names: list[str], line: int) -> None:
    if "path" not in names:
        raise LabelsError(f"line {line}: no 'path' column. Check the quotation marks.")
    others = [name for name in names if name not in _COLUMNS]
    for column in _COLUMNS:
        if names.count(column) > 1:
            raise LabelsError(f"line {line}: there are two '{column}' columns. Remove one.")
        # Ignoring a misspelt `patient` would let a patient's own images pass as good results.
        if column not in names and (near := difflib.get_close_matches(column, others, cutoff=0.8)):
            raise LabelsError(f"line {line}: unknown column '{near[0]}'. Rename it to '{column}'.")


def _records(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    lines = io.StringIO(text).readlines()
    skipped, delimiter = _find_header(lines)
    rows = _rows(lines, skipped, delimiter)
    header_line, header = next(rows)
    names = [cell.lower() for cell in header]
    _check_header(names, header_line)
    width = max(place for place, name in enumerate(names, start=1) if name)
    for line, cells in rows:
        if [cell.lower() for cell in cells] == names:
            continue
        if any(cells[width:]):
            raise LabelsError(
                f"line {line}: more values than the header has columns. "
                f"Put quotation marks around a value that contains {delimiter!r}."
            )
        yield line, dict.fromkeys(_COLUMNS, "") | dict(zip(names, cells, strict=False))


def _image(record: dict[str, str], folder: Path, line: int) -> LabelledImage:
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
    name = image_name(location, root)
    return LabelledImage(
        path=folder / name,
        label=record["label"],
        patient=record["patient"] or name,
        modality=record["modality"].upper(),
        text=record["text"],
    )
