"""The lesion library: an index whose entries are saved findings."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cbir_core.index import index
from cbir_core.index.index import EncodedInstance, Index
from cbir_core.index.store import Store, Transaction
from cbir_core.methods.findings import Findings
from cbir_core.pixels.framing import Box

_ENTRIES, _KEYS, _BY_STUDY = "findings", "finding keys", "findings by study"
TABLES = (*index.TABLES, _ENTRIES, _KEYS, _BY_STUDY)


@dataclass(frozen=True)
class LibraryEntry:
    finding: str
    study: str
    region: Box
    """In the stored picture."""


class Library:
    """Holds the description of each finding. It holds no labels or text, and can be rebuilt.

    It keeps the shipped codec. A fitted one ranks no better, and its scores would not compare with
    those of unmarked images.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.index = Index(store, Findings())

    def put(
        self,
        finding: str,
        instance: str,
        series: str,
        study: str,
        version: str,
        region: Box,
        encoded: EncodedInstance,
    ) -> None:
        """Add or replace a finding. `encoded` is its one frame, with the mark's features.

        `version` is the caller's own, by which it tells when to describe the finding again.
        """

        encoded = replace(encoded, features=encoded.features[:, : Findings.feature_bytes])

        def write(transaction: Transaction) -> None:
            self._remove(transaction, finding)
            [[key]] = self.index.add(transaction, [(instance, series, study, encoded)])
            entry = {"finding": finding, "study": study, "region": list(region)}
            transaction.put(_ENTRIES, key.to_bytes(4), json.dumps(entry).encode())
            transaction.put(_KEYS, finding.encode(), key.to_bytes(4))
            transaction.put(_BY_STUDY, f"{study}\0{finding}".encode(), version.encode())

        self.store.write(write)

    def remove(self, findings: Iterable[str]) -> None:
        gone = list(findings)

        def write(transaction: Transaction) -> None:
            for finding in gone:
                self._remove(transaction, finding)

        if gone:
            self.store.write(write)

    def of_study(self, study: str) -> dict[str, str]:
        """The version of each of its findings."""
        prefix = f"{study}\0".encode()
        with self.store.read() as transaction:
            rows = transaction.scan(_BY_STUDY, prefix)
            return {name.removeprefix(prefix).decode(): version.decode() for name, version in rows}

    def studies(self) -> set[str]:
        with self.store.read() as transaction:
            return {name.partition(b"\0")[0].decode() for name, _ in transaction.scan(_BY_STUDY)}

    def key_of(self, finding: str) -> int | None:
        with self.store.read() as transaction:
            key = transaction.get(_KEYS, finding.encode())
        return None if key is None else int.from_bytes(key)

    def entry(self, key: int) -> LibraryEntry | None:
        with self.store.read() as transaction:
            return _entry(transaction, key.to_bytes(4))

    def _remove(self, transaction: Transaction, finding: str) -> None:
        key = transaction.get(_KEYS, finding.encode())
        if key is not None and (entry := _entry(transaction, key)):
            self.index.remove(transaction, [int.from_bytes(key)])
            transaction.delete(_ENTRIES, key)
            transaction.delete(_KEYS, finding.encode())
            transaction.delete(_BY_STUDY, f"{entry.study}\0{finding}".encode())


def _entry(transaction: Transaction, key: bytes) -> LibraryEntry | None:
    if (stored := transaction.get(_ENTRIES, key)) is None:
        return None
    entry = json.loads(stored)
    return LibraryEntry(entry["finding"], entry["study"], Box(*entry["region"]))
