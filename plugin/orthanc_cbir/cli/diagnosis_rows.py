"""Sends diagnoses to the plugin, and fetches them."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from pydicom import dcmread
from tqdm import tqdm

from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.sources import ImportSource
from orthanc_cbir.cli.waiting import poll

_MOST_ROWS, _MOST_CHARACTERS = 200, 1_000_000
_PAGE = 500
_RETRY_SECONDS = 60


@dataclass(frozen=True)
class DiagnosisRow:
    place: str
    """Where it came from, for messages."""
    row: Mapping[str, Any]
    fault: str | None = None


def rows_of(sources: Sequence[ImportSource]) -> list[DiagnosisRow]:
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
        entries.append(
            DiagnosisRow(str(files[0].path), {name: row[name] for name in row if row[name]})
        )
    return entries


def send(entries: Sequence[DiagnosisRow], client: Client, *, dry_run: bool = False) -> bool:
    """Writes the rows, and says what became of them. Returns whether any is bad or a conflict."""
    report = _Report(dry_run)
    good = []
    for entry, foreseen in _look_up(entries, client):
        if dry_run or foreseen["State"] == "Refused":
            report.add(entry, foreseen)
        else:
            good.append(entry)
    with tqdm(desc="Diagnoses", total=len(good), unit="row", delay=2) as bar:
        for batch in _batches(good):
            for entry, written in _write(batch, client):
                report.add(entry, written)
            bar.update(len(batch))
    print(report)
    return bool(report.states["Refused"] or report.states["Conflict"])


def fetch(client: Client) -> tuple[list[Any], int]:
    """All stored diagnoses that this user may read, and the number of those they may not."""
    items, forbidden, after = [], 0, ""
    while after is not None:
        query = urlencode({"after": after, "limit": _PAGE})
        _, page = _call(client, "GET", f"/cbir/admin/diagnoses?{query}")
        if "NextAfter" not in page:
            raise CommandError("The plugin is older than this command. Use the one it came with.")
        items += page["Items"]
        forbidden, after = forbidden + page["Forbidden"], page["NextAfter"]
    return items, forbidden


class _Report:
    """Names each row that is refused, withheld or replaces something, and counts all."""

    def __init__(self, dry_run: bool) -> None:
        self._dry_run = dry_run
        self.states: Counter[str] = Counter()
        self._changes: Counter[str | None] = Counter()

    def add(self, entry: DiagnosisRow, written: Mapping[str, Any]) -> None:
        self.states[written["State"]] += 1
        self._changes[written["Change"]] += 1
        if reason := written["Reason"]:
            tqdm.write(f"{entry.place}: {reason.rstrip('.')}.", file=sys.stderr)
        if written["Change"] == "Replaced":
            verb = "would replace" if self._dry_run else "replaced"
            line = f"{entry.place}: {verb} {_described(written['Replaced'])}."
            encoding = sys.stdout.encoding
            tqdm.write(line.encode(encoding, "backslashreplace").decode(encoding))

    def __str__(self) -> str:
        states, changes = self.states, self._changes
        return (
            f"Diagnoses: {states['Shown']} shown, {states['Waiting']} waiting for their images, "
            f"{states['Conflict']} withheld, {states['Refused']} refused.\n"
            f"Changes: {changes['Added']} added, {changes['Replaced']} replaced, "
            f"{changes['Unchanged']} unchanged."
            + ("\nThis was a dry run: nothing was written." if self._dry_run else "")
        )


def _described(old: Mapping[str, Any] | None) -> str:
    """Quotes a diagnosis as literals, so that it cannot steer the terminal or forge a line."""
    if old is None:
        return "a diagnosis that is hidden while its study is absent"
    return f"labels {old['Labels']!r}, text {old['Text']!r}"


def _look_up(
    entries: Sequence[DiagnosisRow], client: Client
) -> Iterator[tuple[DiagnosisRow, Mapping[str, Any]]]:
    """What would become of each row. Of two for one study, the second is refused."""
    sound = [entry for entry in entries if not entry.fault]
    answers = (w for batch in _batches(sound) for _, w in _write(batch, client, dry_run=True))
    seen: dict[tuple[str, str], DiagnosisRow] = {}
    for entry in entries:
        answer = _refusal(entry.fault) if entry.fault else next(answers)
        if answer["State"] != "Refused":
            whose = "" if answer["State"] == "Shown" else entry.row.get("PatientID", "")
            earlier = seen.setdefault((answer["StudyInstanceUID"], whose), entry)
            if earlier is not entry:
                answer = _refusal(f"The same study is in {earlier.place}")
        yield entry, answer


def _refusal(reason: str) -> Mapping[str, Any]:
    return {"State": "Refused", "Reason": reason, "Change": None}


def _batches(entries: Sequence[DiagnosisRow]) -> Iterator[list[DiagnosisRow]]:
    batch: list[DiagnosisRow] = []
    size = 0
    for entry in entries:
        if batch and (len(batch) == _MOST_ROWS or size + len(str(entry.row)) > _MOST_CHARACTERS):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(str(entry.row))
    if batch:
        yield batch


def _write(
    batch: list[DiagnosisRow], client: Client, *, dry_run: bool = False
) -> Iterator[tuple[DiagnosisRow, Mapping[str, Any]]]:
    body = {"Rows": [entry.row for entry in batch], "DryRun": dry_run}
    status, answer = _call(client, "POST", "/cbir/diagnoses", body, (200, 400, 413))
    if status == 200:
        yield from zip(batch, answer["Rows"], strict=True)
    elif len(batch) == 1:
        yield batch[0], _refusal(answer.get("Message", f"HTTP {status}").replace("Rows.0.", ""))
    else:
        for entry in batch:
            yield from _write([entry], client, dry_run=dry_run)


def _call(
    client: Client, method: str, route: str, body: object = None, expected: Sequence[int] = (200,)
) -> tuple[int, dict[str, Any]]:
    """Sends a request, again while the engine is starting or busy. Raises unless `expected`."""
    status, answer = poll(
        lambda: client.call(method, route, body),
        until=lambda response: response[0] != 503,
        seconds=_RETRY_SECONDS,
    )
    if status not in expected:
        raise CommandError(f"Orthanc answers HTTP {status}: {answer.get('Message', '')}")
    return status, answer
