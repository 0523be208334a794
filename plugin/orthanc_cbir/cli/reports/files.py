"""Tells a file's format by how it begins, and gives the entries of all files in turn."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cbir_core.spreadsheet import TableError
from cbir_core.text.messages.entries import BadEntry, Entry, Site
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.reports.hl7_file import hl7_entries
from orthanc_cbir.cli.reports.json_file import BulkExport, json_entries
from orthanc_cbir.cli.reports.table import table_entries

_HL7 = re.compile(rb"(?:\A\xef\xbb\xbf|^|[\r\x0b])\s*(?:MSH|[BF]HS)[^\w\s]{4}", re.MULTILINE)
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\]]|\{\s*["}])')


def list_files(paths: Sequence[Path]) -> list[Path]:
    """The files, and those in the folders at any depth, apart from hidden ones."""
    files = []
    for path in paths:
        if path.is_dir():
            inside = (file for file in sorted(path.rglob("*")) if file.is_file())
            files += [file for file in inside if "/." not in f"/{file.relative_to(path)}"]
        elif path.is_file():
            files.append(path)
        else:
            raise CommandError(f"{path} cannot be read twice. Save it to a file first.")
    return files


def read_entries(files: Sequence[Path], site: Site) -> Iterator[Entry]:
    """A file that cannot be read on ends with a bad entry, and stops no other."""
    with closing(BulkExport(site.issuer)) as export:
        for path in files:
            if _is_json(path):
                export.add(path)
        for path in files:
            try:
                for entry in _entries(path, site, export):
                    yield replace(entry, place=f"{path}, {entry.place}")
            except TableError as error:
                line, _, cause = str(error).partition(": ")
                yield Entry.bad(f"{path}, {line}", f"{cause} The rest of the file is not read")
            except (BadEntry, OSError) as error:
                yield Entry.bad(str(path), str(error))
        yield from export.pages.missing()


def _entries(path: Path, site: Site, export: BulkExport) -> Iterator[Entry]:
    with path.open("rb") as file:
        if _is_json(path):
            yield from json_entries(path, export)
        elif _HL7.search(file.read(4096)):
            file.seek(0)
            yield from hl7_entries(file, site)
        else:
            yield from table_entries(path, site)


def _is_json(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError:
        return False
    return path.suffix.lower() in (".json", ".ndjson", ".jsonl") or bool(_JSON.match(start))
