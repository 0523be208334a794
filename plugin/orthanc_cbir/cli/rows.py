"""Sends rows of diagnoses or findings to the plugin in batches, and says what became of them."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from tqdm import tqdm

from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.waiting import poll

_MOST_CHARACTERS = 1_000_000
_PAGE = 500
_RETRY_SECONDS = 60


@dataclass(frozen=True)
class Row:
    place: str
    """Where it came from, for messages."""
    row: Mapping[str, Any]
    fault: str | None = None


def listed(client: Client, route: str) -> tuple[list[Any], int]:
    """All items of a listing that this user may read, and the number of those they may not."""
    found = list(pages(client, route))
    return [item for page in found for item in page["Items"]], sum(p["Forbidden"] for p in found)


def pages(client: Client, route: str) -> Iterator[dict[str, Any]]:
    after = ""
    while after is not None:
        query = urlencode({"after": after, "limit": _PAGE})
        _, page = _call(client, "GET", f"{route}?{query}")
        if "NextAfter" not in page:
            raise CommandError("The plugin is older than this command. Use the one it came with.")
        yield page
        after = page["NextAfter"]


class Report:
    """Names each row that is refused, withheld or replaces something, and counts all."""

    def __init__(self, title: str, dry_run: bool = False) -> None:
        self._title, self._dry_run = title, dry_run
        self._states: Counter[str] = Counter()
        self._changes: Counter[str | None] = Counter()

    @property
    def has_faults(self) -> bool:
        return bool(self._states["Refused"] or self._states["Conflict"])

    def add(self, entry: Row, written: Mapping[str, Any]) -> None:
        self._states[written["State"]] += 1
        self._changes[written["Change"]] += 1
        if reason := written["Reason"]:
            tqdm.write(f"{entry.place}: {reason.rstrip('.')}.", file=sys.stderr)
        if written["Change"] == "Replaced":
            verb = "would replace" if self._dry_run else "replaced"
            line = f"{entry.place}: {verb} {_described(written)}."
            encoding = sys.stdout.encoding
            tqdm.write(line.encode(encoding, "backslashreplace").decode(encoding))

    def __str__(self) -> str:
        states, changes = self._states, self._changes
        return (
            f"{self._title}: {states['Shown']} shown, "
            f"{states['Waiting']} waiting for their images, "
            f"{states['Conflict']} withheld, {states['Refused']} refused.\n"
            f"Changes: {changes['Added']} added, {changes['Replaced']} replaced, "
            f"{changes['Unchanged']} unchanged."
            + ("\nThis was a dry run: nothing was written." if self._dry_run else "")
        )


def _described(written: Mapping[str, Any]) -> str:
    """Quotes a diagnosis as literals, so that it cannot steer the terminal or forge a line."""
    if "ID" in written:
        return f"the finding {written['ID']}, whose history keeps what it said"
    if (old := written["Replaced"]) is None:
        return "a diagnosis that is hidden while its study is absent"
    return f"labels {old['Labels']!r}, text {old['Text']!r}"


def refusal(reason: str) -> Mapping[str, Any]:
    return {"State": "Refused", "Reason": reason, "Change": None}


def batches(entries: Sequence[Row], most: int) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for entry in entries:
        if batch and (len(batch) == most or size + len(str(entry.row)) > _MOST_CHARACTERS):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(str(entry.row))
    if batch:
        yield batch


def write(
    batch: list[Row], client: Client, route: str, *, dry_run: bool = False
) -> Iterator[tuple[Row, Mapping[str, Any]]]:
    body = {"Rows": [entry.row for entry in batch], **({"DryRun": True} if dry_run else {})}
    status, answer = _call(client, "POST", route, body, (200, 400, 413))
    if status == 200:
        yield from zip(batch, answer["Rows"], strict=True)
    elif len(batch) == 1:
        yield batch[0], refusal(answer.get("Message", f"HTTP {status}").replace("Rows.0.", ""))
    else:
        for entry in batch:
            yield from write([entry], client, route, dry_run=dry_run)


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
