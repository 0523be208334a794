"""Writes every version of every report to a file that `reports import` reads."""

import json
import os
import tempfile
from pathlib import Path

from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.rows import pages


def export_reports(client: Client, file: Path) -> tuple[int, int]:
    """Returns how many were written, and how many this user may not read."""
    if file.exists():
        raise CommandError(f"{file} exists, and may be the only backup. Export to a new file.")
    written = forbidden = 0
    with tempfile.TemporaryDirectory(".partial", ".", file.parent) as folder:
        (draft := Path(folder, file.name)).touch(0o600)
        with draft.open("w") as lines:
            for page in pages(client, "/cbir/admin/reports"):
                lines.writelines(json.dumps(item["Report"]) + "\n" for item in page["Items"])
                written, forbidden = written + len(page["Items"]), forbidden + page["Forbidden"]
            lines.flush()
            os.fsync(lines.fileno())
        draft.rename(file)
    return written, forbidden
