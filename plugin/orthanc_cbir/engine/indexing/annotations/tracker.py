"""Keeps each annotation's findings in step with it and with the images that it marks."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace

from cbir_core.annotations import LeftOut
from cbir_core.index import Transaction
from orthanc_cbir.engine.indexing.annotations.tables import AnnotationTables
from orthanc_cbir.engine.indexing.outcomes import Annotated, AnnotatedFinding
from orthanc_cbir.engine.indexing.queue import Entry, InstanceQueue, Lane, State

_IS, _CITES, _REPLACES = "is\t", "cites\t", "replaces\t"
_CONCERNS = {_IS: _CITES, _REPLACES: _IS}
"""When an annotation takes up or drops a name under a key, the watchers under its value care."""


class AnnotationTracker:
    """Works inside a generation's transactions, so that findings never disagree with its queue.

    A finding is kept only while its image is indexed. When an image that an annotation watches
    comes or goes, the annotation is queued again.
    """

    def __init__(self, on_changed: Callable[[Iterable[str]], None]) -> None:
        """`on_changed` is told of the studies whose findings have changed, once that is stored."""
        self._on_changed = on_changed
        self._writing = threading.Lock()
        self._changed: set[str] = set()
        self._outdated: set[str] = set()
        """Annotations whose images have come or gone since they were last claimed."""

    @property
    def has_untold_changes(self) -> bool:
        return bool(self._changed)

    @contextmanager
    def telling_changes(self) -> Iterator[None]:
        """To hold around each write."""
        with self._writing:
            try:
                yield
            finally:
                if self._changed:
                    self._on_changed(sorted(self._changed))
                    self._changed.clear()

    def claimed(self, instances: Iterable[str]) -> None:
        self._outdated.difference_update(instances)

    def image_indexed(self, transaction: Transaction, uid: str, frame_of_reference: str) -> None:
        tables = AnnotationTables(transaction)
        for source in tables.watchers(uid, frame_of_reference):
            self._queue_again(transaction, source)

    def forget(self, transaction: Transaction, instance: str) -> None:
        """Drop the findings that were read from this instance, or lie on it."""
        tables = AnnotationTables(transaction)
        self._put(transaction, instance, (), set())
        self._outdated.discard(instance)
        for source in tables.watchers(instance):
            findings, watched = tables.of_source(source)
            others = [finding for finding in findings if finding.instance != instance]
            self._changed |= tables.put(source, others, watched - {instance})
            self._queue_again(transaction, source)

    def record(self, transaction: Transaction, outcome: Annotated) -> None:
        tables, view = AnnotationTables(transaction), InstanceQueue(transaction)
        source = outcome.stored.id
        findings = [each for each in outcome.findings if _is_on_indexed_image(view, each)]
        left_out, missing = (
            outcome.left_out,
            outcome.missing + len(outcome.findings) - len(findings),
        )
        if outcome.name and tables.watchers(_REPLACES + outcome.name):
            findings, left_out, missing = [], {LeftOut.REPLACED}, 0
        for finding in outcome.findings:
            _bring_forward(view, finding.instance)
        # An image that came while the annotation was being read had no watcher to tell yet.
        awaited = {*outcome.awaited, *(_CITES + name for name in outcome.cites)}
        is_newly_watching = not awaited <= tables.of_source(source)[1]
        watched = {*awaited, *(finding.instance for finding in findings)}
        watched |= {_REPLACES + name for name in outcome.replaces}
        self._put(transaction, source, findings, watched | ({_IS + outcome.name} - {_IS}))
        state = State.FAILED if outcome.problem else State.SKIPPED
        reason = outcome.problem or _reason(outcome.reason, len(findings), missing, left_out)
        view.put(source, Entry(state, reason, outcome.stored.version, outcome.study))
        if source in self._outdated or (is_newly_watching and (missing or outcome.is_by_position)):
            self._queue_again(transaction, source)

    def _put(
        self,
        transaction: Transaction,
        source: str,
        findings: Sequence[AnnotatedFinding],
        watched: set[str],
    ) -> None:
        """Store them, and queue the annotations that cite this one or that it replaces."""
        tables = AnnotationTables(transaction)
        changed = watched ^ tables.of_source(source)[1]
        self._changed |= tables.put(source, findings, watched)
        for own, theirs in _CONCERNS.items():
            names = (theirs + name.removeprefix(own) for name in changed if name.startswith(own))
            for other in tables.watchers(*names) - {source}:
                self._queue_again(transaction, other)

    def _queue_again(self, transaction: Transaction, source: str) -> None:
        """Behind the arrivals, so that it is not read again after each image of a series."""
        self._outdated.add(source)
        view = InstanceQueue(transaction)
        if (entry := view.get(source)) and not entry.place:
            view.enqueue(source, replace(entry, state=State.PENDING, reason=""), Lane.RETRY)


def _is_on_indexed_image(view: InstanceQueue, finding: AnnotatedFinding) -> bool:
    entry = view.get(finding.instance)
    return bool(entry and entry.state is State.INDEXED and entry.version == finding.version)


def _bring_forward(view: InstanceQueue, image: str) -> None:
    """A marked image does not wait for its turn in a backfill, since its findings wait for it."""
    entry = view.get(image)
    if entry is None or entry.stage or entry.awaits_neighbour:
        view.enqueue(image, entry or Entry(State.PENDING), Lane.BACKLOG)


def _reason(no_picture: str, findings: int, missing: int, left_out: Set[LeftOut]) -> str:
    parts = [no_picture]
    if findings:
        parts.append(f"Findings read from it: {findings}")
    if missing:
        parts.append(f"Marks whose image is not among this patient's indexed images: {missing}")
    if not (findings or missing):
        parts.append(f"It gives no finding: {'; '.join(sorted(left_out or [LeftOut.NOTHING]))}")
    return ". ".join(parts)
