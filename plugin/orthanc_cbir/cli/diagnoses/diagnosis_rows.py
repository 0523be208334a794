"""Sends diagnoses to the plugin, and fetches them."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydicom import dcmread
from tqdm import tqdm

from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.images.sources import ImportSource
from orthanc_cbir.cli.rows import Report, Row, batches, listed, refusal, write

_ROUTE, _MOST_ROWS = "/cbir/diagnoses", 200


def rows_of(sources: Sequence[ImportSource]) -> list[Row]:
    """Makes one row for each study, with the labels and texts of all its files."""
    studies: dict[str, list[ImportSource]] = {}
    for source in tqdm([s for s in sources if s.label or s.text], "Reading", leave=False, delay=2):
        # A file that cannot be opened has been reported by the upload.
        with contextlib.suppress(CommandError, OSError), source.open() as file:
            header = dcmread(file, force=True, specific_tags=["StudyInstanceUID"])
            studies.setdefault(str(header.get("StudyInstanceUID", "")), []).append(source)
    entries = []
    for uid, files in studies.items():
        labels = list(dict.fromkeys(file.label for file in files if file.label))
        text = "\n".join(dict.fromkeys(file.text for file in files if file.text))
        # What is empty is not mentioned, so that what is stored for it stays.
        row = {"StudyInstanceUID": uid, "Labels": labels, "Text": text}
        entries.append(Row(str(files[0].path), {name: row[name] for name in row if row[name]}))
    return entries


def send(entries: Sequence[Row], client: Client, *, dry_run: bool = False) -> bool:
    """Writes the rows, and says what became of them. Returns whether any is bad or a conflict."""
    report = Report("Diagnoses", dry_run)
    good = []
    for entry, foreseen in _look_up(entries, client):
        if dry_run or foreseen["State"] == "Refused":
            report.add(entry, foreseen)
        else:
            good.append(entry)
    with tqdm(desc="Diagnoses", total=len(good), unit="row", delay=2) as bar:
        for batch in batches(good, _MOST_ROWS):
            for entry, written in write(batch, client, _ROUTE):
                report.add(entry, written)
            bar.update(len(batch))
    print(report)
    return report.has_faults


def fetch(client: Client) -> tuple[list[Any], int]:
    """All stored diagnoses that this user may read, and the number of those they may not."""
    return listed(client, "/cbir/admin/diagnoses")


def _look_up(entries: Sequence[Row], client: Client) -> Iterator[tuple[Row, Mapping[str, Any]]]:
    """What would become of each row. Of two for one study, the second is refused."""
    sound = [entry for entry in entries if not entry.fault]
    answers = (
        w
        for batch in batches(sound, _MOST_ROWS)
        for _, w in write(batch, client, _ROUTE, dry_run=True)
    )
    seen: dict[tuple[str, str], Row] = {}
    for entry in entries:
        answer = refusal(entry.fault) if entry.fault else next(answers)
        if answer["State"] != "Refused":
            whose = "" if answer["State"] == "Shown" else entry.row.get("PatientID", "")
            earlier = seen.setdefault((answer["StudyInstanceUID"], whose), entry)
            if earlier is not entry:
                answer = refusal(f"The same study is in {earlier.place}")
        yield entry, answer
