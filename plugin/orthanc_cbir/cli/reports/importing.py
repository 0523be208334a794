"""Sends the entries of files in batches, and notes how far it has come."""

import contextlib
import hashlib
import itertools
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from cbir_core.files import write_atomically
from cbir_core.text.messages.entries import BadEntry, Entry, Report, Site
from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.reports.files import read_entries
from orthanc_cbir.cli.reports.sending import Outcome, send

BATCH, _BATCH_BYTES = 500, 8 << 20
_PATIENCE = 120
_WORDS: dict[str | None, str] = {
    "Added": "added",
    "Replaced": "replaced",
    "Cancelled": "cancelled",
    "Unchanged": "unchanged",
    None: "stored",
    "Conflict": "withheld",
    "Refused": "refused",
}


class Bookmark:
    """The counts of an import that was interrupted. It holds nothing of the reports."""

    def __init__(self, url: str, files: Sequence[Path], site: Site) -> None:
        states = [(file.resolve(), (s := file.stat()).st_size, s.st_mtime_ns) for file in files]
        name = hashlib.sha256(ascii((url, states, site)).encode()).hexdigest()
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        self._path = Path(state, "orthanc-cbir", "imports", name)

    def load(self) -> Counter[str]:
        with contextlib.suppress(OSError, ValueError):
            return Counter(json.loads(self._path.read_bytes()))
        return Counter()

    def save(self, counts: Counter[str]) -> None:
        with contextlib.suppress(OSError):  # Without one, resuming only takes longer.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, json.dumps(counts).encode())

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()


@dataclass
class _Batch:
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    size: int = 0


def import_files(
    client: Client, files: Sequence[Path], site: Site, bookmark: Bookmark
) -> Counter[str]:
    """Names each fault, and gives the counts. A batch is read while the one before is stored."""
    counts = bookmark.load()
    if done := counts["entries"]:
        advice = "--restart sends them again"
        print(f"Resuming after {done:,} rows or messages ({advice}).", file=sys.stderr)
    entries = itertools.islice(read_entries(files, site), done, None)

    def store(batch: _Batch) -> None:
        outcomes = send(client, batch.reports, patience=_PATIENCE)
        for place, outcome in zip(batch.places, outcomes, strict=True):
            _count(batch, place, outcome)
        for fault in batch.faults:
            tqdm.write("".join(c if c.isprintable() else "?" for c in fault), sys.stderr)
        counts.update(batch.counts)
        bookmark.save(counts)
        progress.update(batch.counts["entries"])

    with (
        tqdm(initial=done, unit=" entries", disable=None) as progress,
        ThreadPoolExecutor(1) as sender,
    ):
        stored: Future[None] = sender.submit(lambda: None)
        for batch in _batches(entries):
            stored.result()
            stored = sender.submit(store, batch)
        stored.result()
    bookmark.remove()
    return counts


def summary(counts: Counter[str]) -> str:
    parts = [f"{counts[word]:,} {word}" for word in _WORDS.values() if counts[word]]
    lines = [f"Reports: {', '.join(parts) or 'none'}."]
    if counts["waiting"]:
        lines.append(f"Waiting for their images: {counts['waiting']:,}.")
    if counts["merged"]:
        lines.append(f"Changes of PatientID: {counts['merged']:,}.")
    if counts["other"]:
        lines.append(f"Messages or resources that hold no report: {counts['other']:,}.")
    return "\n".join(lines)


def _batches(entries: Iterator[Entry]) -> Iterator[_Batch]:
    batch = _Batch()
    for entry in entries:
        batch.counts["entries"] += 1
        try:
            reports = entry.read()
            batch.size += len(json.dumps(reports))
        except (BadEntry, RecursionError) as error:
            _count(batch, entry.place, {"State": "Refused", "Reason": str(error)})
        else:
            batch.counts["other"] += not reports
            batch.reports += reports
            batch.places += [entry.place] * len(reports)
        if max(len(batch.reports), batch.counts["entries"]) >= BATCH or batch.size > _BATCH_BYTES:
            yield batch
            batch = _Batch()
    yield batch


def _count(batch: _Batch, place: str, outcome: Outcome) -> None:
    if (state := outcome["State"]) in ("Conflict", "Refused"):
        batch.counts[_WORDS[state]] += 1
        batch.faults.append(f"{place}: {_WORDS[state]}. {outcome['Reason'].rstrip('.')}.")
    elif outcome.get("Change") == "Merged":
        batch.counts["merged"] += 1
    else:
        batch.counts[_WORDS[outcome.get("Change")]] += 1
        batch.counts["waiting"] += state == "Waiting" and outcome.get("Change") != "Cancelled"
