"""The findings of annotations, and the images that each waits for, in a generation's database."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace

from cbir_core.index import Transaction
from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.indexing.outcomes import AnnotatedFinding

_SOURCES, _FINDINGS, _OF_STUDY, _WATCHERS = TABLES = (
    "annotations",
    "annotated findings",
    "annotated studies",
    "annotation watchers",
)


class AnnotationTables:
    """Reads and writes within one transaction.

    An annotation watches names: the UIDs of images and frames of reference, the identifiers of
    the instances that it marks, and the names by which annotations cite and replace each other.
    """

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def get(self, finding: str) -> AnnotatedFinding | None:
        if not (finding.isascii() and 0 < len(finding) <= 64):
            return None
        if (stored := self._transaction.get(_FINDINGS, finding.encode())) is None:
            return None
        found = AnnotatedFinding(**json.loads(stored))
        size = found.size_mm and (found.size_mm[0], found.size_mm[1])
        return replace(found, region=Box(*found.region), size_mm=size, labels=tuple(found.labels))

    def of_study(self, study: str) -> list[AnnotatedFinding]:
        prefix = _hashed(study)
        keys = [key for key, _ in self._transaction.scan(_OF_STUDY, prefix)]
        return self._all(key.removeprefix(prefix).decode() for key in keys)

    def studies(self) -> set[str]:
        return {study.decode() for _, study in self._transaction.scan(_OF_STUDY)}

    def of_source(self, source: str) -> tuple[list[AnnotatedFinding], set[str]]:
        """An annotation's findings, and the names that it watches."""
        stored = self._transaction.get(_SOURCES, source.encode())
        findings, watched = json.loads(stored) if stored else ((), ())
        return self._all(findings), set(watched)

    def watchers(self, *names: str) -> set[str]:
        prefixes = map(_hashed, filter(None, names))
        return {each.decode() for p in prefixes for _, each in self._transaction.scan(_WATCHERS, p)}

    def put(
        self, source: str, findings: Sequence[AnnotatedFinding] = (), watched: Collection[str] = ()
    ) -> set[str]:
        """Replace all that is kept of an annotation. Returns the studies whose findings changed."""
        before, watched_before = self.of_source(source)
        for table, key, _ in _records(source, before, watched_before):
            self._transaction.delete(table, key)
        for table, key, value in _records(source, findings, watched):
            self._transaction.put(table, key, value)
        return {finding.study for finding in set(before) ^ set(findings)}

    def _all(self, findings: Iterable[str]) -> list[AnnotatedFinding]:
        return list(filter(None, map(self.get, findings)))


def _records(
    source: str, findings: Sequence[AnnotatedFinding], watched: Collection[str]
) -> Iterator[tuple[str, bytes, bytes]]:
    if findings or watched:
        listed = [finding.id for finding in findings], sorted(watched)
        yield _SOURCES, source.encode(), json.dumps(listed).encode()
    for finding in findings:
        yield _FINDINGS, finding.id.encode(), json.dumps(asdict(finding)).encode()
        yield _OF_STUDY, _hashed(finding.study) + finding.id.encode(), finding.study.encode()
    for name in watched:
        yield _WATCHERS, _hashed(name) + source.encode(), source.encode()


def _hashed(name: str) -> bytes:
    return hashlib.blake2b(name.encode(errors="replace"), digest_size=16).digest()
