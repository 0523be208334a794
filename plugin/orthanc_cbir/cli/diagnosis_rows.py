"""Sends diagnoses to the plugin, and fetches them."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydicom import dcmread
from tqdm import tqdm

from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.sources import Source

_MOST_ROWS, _MOST_CHARACTERS = 200, 1_000_000
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Entry:
    place: str
    """Where it came from, for messages."""
    row: Mapping[str, Any]
    fault: str | None = None


def rows_of(sources: Sequence[Source]) -> list[Entry]:
    """One for each study, with the labels and texts of all its files."""
    studies: dict[str, list[Source]] = {}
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
        entries.append(Entry(str(files[0].path), {name: row[name] for name in row if row[name]}))
    return entries


def send(entries: Sequence[Entry], client: Client) -> bool:
    """Names each bad row and conflict, and carries on. Returns whether there were any."""
    states: Counter[str] = Counter()

    def tell(entry: Entry, state: str, reason: str | None) -> None:
        states[state] += 1
        if reason:
            tqdm.write(f"{entry.place}: {reason.rstrip('.')}.", file=sys.stderr)

    # The studies are looked up first, or two rows for one of them would go unnoticed.
    sound = [entry for entry in entries if not entry.fault]
    looked_up = {e.place: w for b in _batches(sound) for e, w in _write(b, client, dry_run=True)}
    good, seen = [], dict[tuple[str, str], str]()
    for entry in entries:
        named = looked_up.get(entry.place, {})
        fault = entry.fault or (named["Reason"] if named.get("State") == "Refused" else None)
        if not fault:
            whose = "" if named["State"] == "Shown" else entry.row.get("PatientID", "")
            key = named["StudyInstanceUID"], whose
            if (earlier := seen.setdefault(key, entry.place)) != entry.place:
                fault = f"The same study is in {earlier}"
        if fault:
            tell(entry, "Refused", fault)
        else:
            good.append(entry)
    with tqdm(desc="Diagnoses", total=len(good), unit="row", delay=2) as bar:
        for batch in _batches(good):
            for entry, written in _write(batch, client):
                tell(entry, written["State"], written["Reason"])
            bar.update(len(batch))
    print(
        f"Diagnoses: {states['Shown']} shown, {states['Waiting']} waiting for their images, "
        f"{states['Conflict']} withheld, {states['Refused']} refused."
    )
    return bool(states["Refused"] or states["Conflict"])


def fetch(client: Client) -> tuple[list[Any], int]:
    """All that was given, and how many more this user may not read."""
    items, forbidden, since = [], 0, 0
    while since is not None:
        _, page = _call(client, "GET", f"/cbir/admin/diagnoses?since={since}&limit=500")
        items += page["Items"]
        forbidden, since = forbidden + page["Forbidden"], page["Next"]
    return items, forbidden


def _batches(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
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
    batch: list[Entry], client: Client, *, dry_run: bool = False
) -> Iterator[tuple[Entry, Mapping[str, Any]]]:
    body = {"Rows": [entry.row for entry in batch], "DryRun": dry_run}
    status, answer = _call(client, "POST", "/cbir/diagnoses", body, (200, 400, 413))
    if status == 200:
        yield from zip(batch, answer["Rows"], strict=True)
    elif len(batch) == 1:
        yield batch[0], {"State": "Refused", "Reason": answer["Message"].replace("Rows.0.", "")}
    else:
        for entry in batch:
            yield from _write([entry], client, dry_run=dry_run)


def _call(
    client: Client, method: str, route: str, body: object = None, expected: Sequence[int] = (200,)
) -> tuple[int, dict[str, Any]]:
    """Waits out an engine that is starting or busy."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (answer := client.call(method, route, body))[0] == 503 and time.monotonic() < deadline:
        time.sleep(1)
    if answer[0] not in expected:
        raise CommandError(f"Orthanc answers HTTP {answer[0]}: {answer[1].get('Message', '')}")
    return answer
