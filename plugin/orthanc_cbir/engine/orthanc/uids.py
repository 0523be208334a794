"""Remembers the UID of each resource that was read, and asks for resources by their UIDs.

On SQLite, the Orthanc that has "extended find" goes through a whole level to find one identifier,
and finds a list of UIDs at once. For earlier ones it is the other way round.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from cbir_core.index import number_of
from orthanc_cbir.engine.database import Database, DatabaseError

TABLE = """
CREATE TABLE uids (  -- the resource and its parent as hashes
    id INTEGER PRIMARY KEY, parent INTEGER NOT NULL, level INTEGER NOT NULL, uid TEXT NOT NULL
);
CREATE INDEX by_parent ON uids (parent)
"""
_LEVELS = (
    ("Study", "StudyInstanceUID", "ParentPatient"),
    ("Series", "SeriesInstanceUID", "ParentStudy"),
    ("Instance", "SOPInstanceUID", "ParentSeries"),
)
_PLAIN = re.compile(r"[0-9A-Za-z._-]{1,128}")
"""Orthanc would read others as a list or a wild card, or normalise them."""
_AT_A_TIME = 100
_NAMESAKES = 2
"""So many resources are asked for with each UID, since patients may share one."""


class Uids:
    """An identifier is a hash of its UIDs, so no row is ever outdated. Any may be missing."""

    def __init__(self) -> None:
        self.database: Database | None = None
        """The study directory's, which lends it."""

    def note(self, answer: Any) -> None:
        """Take in the studies, series and instances of any answer of Orthanc's."""
        rows = [
            (hashed(each["ID"]), hashed(each[parent]), level, uid)
            for each in (answer if isinstance(answer, list) else [answer])
            if isinstance(each, dict) and "MainDicomTags" in each
            for level, (_, tag, parent) in enumerate(_LEVELS)
            if parent in each and _PLAIN.fullmatch(uid := each["MainDicomTags"].get(tag) or "")
        ]
        columns = ", ".join(f"json_extract(value, '$[{n}]')" for n in range(4))
        self._query(f"INSERT OR IGNORE INTO uids SELECT {columns} FROM json_each(?)", rows)

    def forget(self, identifiers: Iterable[str]) -> None:
        """Drop resources, and all that is under them."""
        gone = "SELECT value FROM json_each(?) UNION SELECT u.id FROM uids u, gone ON parent = n"
        statement = f"WITH RECURSIVE gone(n) AS ({gone}) DELETE FROM uids WHERE id IN gone"
        self._query(statement, list(map(hashed, identifiers)))

    def find(self, identifiers: Iterable[str], post: Callable[[str, str], Any]) -> dict[str, Any]:
        """Return the JSON of those that `/tools/find` gives. The others may yet be stored."""
        found: dict[str, Any] = {}
        for level, tag, missing in self._batches(identifiers):
            found |= by_uids(level, tag, missing, post)
        return found

    def _batches(self, identifiers: Iterable[str]) -> Iterator[tuple[str, str, dict[str, str]]]:
        """Yield a level, the tag of its UIDs, and the UIDs of some identifiers."""
        wanted = {hashed(each): each for each in identifiers}
        statement = "SELECT id, level, uid FROM uids WHERE id IN (SELECT value FROM json_each(?))"
        rows = self._query(statement, list(wanted))
        for number, (level, tag, _) in enumerate(_LEVELS):
            known = [(wanted[key], uid) for key, its_level, uid in rows if its_level == number]
            for at in range(0, len(known), _AT_A_TIME):
                yield level, tag, dict(known[at : at + _AT_A_TIME])

    def _query(self, statement: str, values: Sequence[object]) -> list[Any]:
        with suppress(DatabaseError):  # the directory makes a damaged file again
            if values and self.database:
                return self.database.query(statement, json.dumps(values))
        return []


def by_uids(
    level: str, tag: str, wanted: Mapping[str, str], post: Callable[[str, str], Any]
) -> dict[str, Any]:
    """Return the JSON of resources, each given with its own UID or that of one above it."""
    found: dict[str, Any] = {}
    missing = {each: uid for each, uid in wanted.items() if _PLAIN.fullmatch(uid)}
    # `LimitFindResults` cuts an answer short without saying so.
    while missing:
        query = {"Level": level, "Query": {tag: "\\".join(set(missing.values()))}}
        options = {"Expand": True, "Limit": _NAMESAKES * len(missing)}
        answer = post("/tools/find", json.dumps(query | options)) or []
        if not (new := {r["ID"]: r for r in answer if missing.pop(r["ID"], None)}):
            break
        found |= new
    return found


def in_bulk(identifiers: Sequence[str], post: Callable[[str, str], Any]) -> dict[str, Any]:
    """Return the JSON of resources by their identifiers. The absent are left out."""
    query = json.dumps({"Resources": identifiers, "Metadata": False})
    answer = post("/tools/bulk-content", query) if identifiers else None
    return {each["ID"]: each for each in answer or []}


def hashed(value: str) -> int:
    return number_of(value) >> 1  # SQLite's integers are signed
