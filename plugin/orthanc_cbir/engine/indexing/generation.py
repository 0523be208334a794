"""One index of the whole archive, made by one recipe: its features, codes and queue."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from cbir_core import index
from cbir_core.index import Index, Store, StoreError, Transaction, partition_of
from cbir_core.methods import Method
from orthanc_cbir.engine.errors import explain
from orthanc_cbir.engine.indexing import queue
from orthanc_cbir.engine.indexing.annotations import tables
from orthanc_cbir.engine.indexing.annotations.tracker import AnnotationTracker
from orthanc_cbir.engine.indexing.outcomes import (
    Annotated,
    Encoded,
    Gone,
    Outcome,
    Rejected,
    RetryableFailure,
    SetAside,
)
from orthanc_cbir.engine.indexing.queue import Entry, InstanceQueue, Lane, State, Turn
from orthanc_cbir.engine.indexing.thinning import table as slices
from orthanc_cbir.engine.indexing.thinning.thinner import Thinner
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.resources import Instance

TABLES = (*index.TABLES, *queue.TABLES, *tables.TABLES, *slices.TABLES)
_STEP = "slice step"
_TRIES = 3
"""After this many, an instance counts as failed."""
_LONGEST_RETRY_SECONDS = 3600
_AT_A_TIME = 200


class Generation:
    """Changes the queue and the index together, in one transaction, so that they never disagree.

    Orthanc is never asked under the lock, so each answer may be outdated by the time it is used.
    """

    def __init__(
        self,
        folder: Path,
        method: Method,
        archive: Archive,
        on_changed: Callable[[Iterable[str]], None],
        on_findings_changed: Callable[[Iterable[str]], None] = lambda _: None,
        slice_step_mm: float = 0,
    ) -> None:
        """The callbacks are told of studies that gain or lose an instance, and a finding."""
        self._annotations = AnnotationTracker(on_findings_changed)
        self._on_changed = on_changed
        self.folder = folder
        self.store = Store(folder, TABLES)
        try:
            self.index = Index(self.store, method)
        except BaseException:
            self.store.close()
            raise
        self._archive, self.slice_step_mm = archive, slice_step_mm
        self._thinner = Thinner(slice_step_mm, self.index, self._annotations)
        self._lock = threading.Lock()
        self._claimed: set[str] = set()
        self._changed_since_claim: set[str] = set()
        """Claimed instances that Orthanc has changed since, so what is being encoded may be old."""
        self._changed_since_listing: set[str] | None = None
        """The same of all instances, while a series is being listed."""

    @contextmanager
    def queue(self) -> Iterator[InstanceQueue]:
        with self.store.read() as transaction:
            yield InstanceQueue(transaction)

    def entry(self, instance: str) -> Entry | None:
        with self.queue() as view:
            return view.get(instance)

    def counts(self) -> dict[State, int]:
        with self.queue() as view:
            counts = {state: view.count(state) for state in State}
        if self._annotations.has_untold_changes:
            counts[State.PENDING] = max(counts[State.PENDING], 1)
        return counts

    def is_marking(self, instance: str) -> bool:
        """Whether this is an annotation that has findings, or waits for their images."""
        with self.store.read() as transaction:
            return any(tables.AnnotationTables(transaction).of_source(instance))

    def queued(self) -> int:
        """The pending, and the failed that will be tried again."""
        with self.queue() as view:
            return view.queued()

    def backlog(self, most: int | None = None) -> int:
        """The queued that a walk over the archive found, counted up to `most`."""
        with self.queue() as view:
            return sum(1 for _ in islice(view.queue_after(bytes([Lane.BACKLOG])), most))

    def use_trained(self, method: Method) -> None:
        """Replace the method with its trained self, before the first image is added."""
        self.index.method = method

    def note(self, name: str, value: object) -> None:
        """Store a named value with the queue, such as the position in the change log."""
        self.store.write(lambda transaction: InstanceQueue(transaction).set_note(name, value))

    def enqueue_if_changed(self, instances: Sequence[str], lane: Lane = Lane.ARRIVAL) -> None:
        """Queue those that are new or overwritten. An unchanged instance is left as it is."""
        self._compare_with_archive(instances, lane, deleted=False)

    def backfill(self, turns: Mapping[str, Turn]) -> None:
        """Queue those that are still unknown, each for its turn."""

        def change(transaction: Transaction, instance: str) -> None:
            if (view := InstanceQueue(transaction)).get(instance) is None:
                view.enqueue(instance, Entry(State.PENDING), turns[instance])

        with self._lock:
            self._changed_since_claim |= self._claimed.intersection(turns)
        self._write_each(list(turns), change)

    def remove_if_deleted(self, instances: Sequence[str]) -> None:
        """Remove those that Orthanc no longer holds. Any may have been stored again."""
        self._compare_with_archive(instances, Lane.ARRIVAL, deleted=True)

    def requeue(self, instances: Sequence[str], turns: Mapping[str, Turn] | None = None) -> None:
        """Process these again, though their files have not changed."""

        def change(transaction: Transaction, instance: str) -> None:
            self._enqueue_afresh(transaction, instance, turns[instance] if turns else Lane.BACKLOG)

        self._write_each(instances, change)

    def prioritise(self, instances: Sequence[str]) -> None:
        """Move those that are waiting to the front of the queue."""

        def change(transaction: Transaction, instance: str) -> None:
            view = InstanceQueue(transaction)
            entry = view.get(instance) or Entry(State.PENDING)
            if entry.state is State.PENDING and not (entry.attempts or entry.awaits_neighbour):
                view.enqueue(instance, entry, Lane.ASKED_FOR)

        self._write_each(instances, change)

    @contextmanager
    def adding_slices(self, study: str) -> Iterator[list[Instance]]:
        """Gives a list to fill with queued slices, and then thins them. One thread at a time."""
        found: list[Instance] = []
        changed = self._changed_since_listing = set[str]()

        def change(transaction: Transaction) -> None:
            for stored in found:
                is_doubtful = stored.id in changed or stored.id in self._changed_since_claim
                if not is_doubtful:
                    self._thinner.add(transaction, stored, study)

        try:
            yield found
            with self._lock:
                self._write(change)
        finally:
            self._changed_since_listing = None

    def apply_slice_step(self, stopping: threading.Event) -> None:
        """If the step has changed, choose each series' slices again."""
        with self.queue() as view:
            if view.note(_STEP) == str(float(self.slice_step_mm)):
                return
        self.note(_STEP, "")  # if this is cut short, the series may be at either step
        series: str | None = ""
        while not stopping.is_set():
            with self.store.read() as transaction:
                series = slices.SliceTable(transaction).series_after(series or "")
            if series is None:
                self.note(_STEP, float(self.slice_step_mm))
                return
            self._write(partial(self._thinner.decide, series=series))

    def claim(self, most: int, last_lane: Lane) -> list[str]:
        """Take the next in the queue. They stay in it until committed, so a crash loses none."""
        with self._lock, self.queue() as view:
            claimed = list(islice((i for i in view.due(last_lane) if i not in self._claimed), most))
            self._claimed.update(claimed)
            self._annotations.claimed(claimed)
            return claimed

    def release(self, instances: Iterable[str]) -> None:
        with self._lock:
            for instance in instances:
                self._claimed.discard(instance)
                self._changed_since_claim.discard(instance)

    def commit_results(self, outcomes: Mapping[str, Outcome]) -> None:
        """Record what came of claimed instances, and release them. Outdated ones stay queued."""
        try:
            with self._lock:
                doubtful = self._changed_since_claim.intersection(outcomes)
                self._changed_since_claim -= doubtful
            outdated = {i for i in doubtful if not self._is_current(i, outcomes[i])}
            with self._lock:
                outdated |= self._changed_since_claim
                current = {i: outcome for i, outcome in outcomes.items() if i not in outdated}
                self._on_changed(
                    {o.study for o in current.values() if not isinstance(o, Gone | SetAside)}
                )
                self._commit(current)
        finally:
            self.release(outcomes)

    def _commit(self, outcomes: Mapping[str, Outcome]) -> None:
        """Write the outcomes. One that the index refuses fails alone, and holds up no other."""
        try:
            self._write(lambda transaction: self._write_outcomes(transaction, outcomes))
        except StoreError:
            raise
        except Exception as error:
            for instance, outcome in outcomes.items():
                if len(outcomes) > 1:
                    self._commit({instance: outcome})
                elif isinstance(outcome, Encoded | Annotated):
                    failed = Rejected(outcome.stored, outcome.study, State.FAILED, explain(error))
                    self._commit({instance: failed})
                else:
                    raise

    def _is_current(self, instance: str, outcome: Outcome) -> bool:
        if isinstance(outcome, SetAside):
            return True
        stored = self._archive.instance(instance)
        return stored == (None if isinstance(outcome, Gone) else outcome.stored)

    def _compare_with_archive(self, instances: Sequence[str], lane: Lane, *, deleted: bool) -> None:
        """Queue the instances that are new or changed, and erase those that Orthanc has lost."""
        for start in range(0, len(instances), _AT_A_TIME):
            batch = instances[start : start + _AT_A_TIME]
            with self._lock, self.queue() as view:
                self._changed_since_claim |= self._claimed.intersection(batch)
                if (watched := self._changed_since_listing) is not None:
                    watched.update(batch)
                entries = {instance: view.get(instance) for instance in batch}
            changed = [] if deleted else [i for i, entry in entries.items() if entry is None]
            gone = []
            for instance, entry in entries.items():
                if entry and (entry.version or deleted):
                    stored = self._archive.instance(instance)
                    if stored is None:
                        gone.append(instance)
                    elif entry.version not in ("", stored.version):
                        changed.append(instance)
            self._write_each(changed, partial(self._enqueue_afresh, lane=lane))
            self._write_each(gone, self._erase)
            # One that came back between Orthanc's answer and the write was taken for unchanged.
            returned = [instance for instance in gone if self._archive.instance(instance)]
            self._write_each(returned, partial(self._enqueue_afresh, lane=lane))

    def _write_each(
        self, instances: Sequence[str], change: Callable[[Transaction, str], None]
    ) -> None:
        for start in range(0, len(instances), _AT_A_TIME):

            def write(transaction: Transaction, start: int = start) -> None:
                for instance in instances[start : start + _AT_A_TIME]:
                    change(transaction, instance)

            self._write(write)

    def _write(self, change: Callable[[Transaction], None]) -> None:
        def settled(transaction: Transaction) -> None:
            change(transaction)
            self._thinner.settle(transaction)

        with self._annotations.telling_changes():
            self.store.write(settled)
            while self._thinner.with_spares:
                series = self._thinner.with_spares.pop()
                self.store.write(partial(self._thinner.decide, series=series, drop=True))

    def _enqueue_afresh(self, transaction: Transaction, instance: str, lane: Lane | Turn) -> None:
        self._erase(transaction, instance)
        InstanceQueue(transaction).enqueue(instance, Entry(State.PENDING), lane)

    def _erase(self, transaction: Transaction, instance: str) -> None:
        view = InstanceQueue(transaction)
        if entry := view.get(instance):
            if entry.keys:
                self.index.remove(transaction, entry.keys)
            view.delete(instance)
            self._annotations.forget(transaction, instance)
            self._thinner.forget(transaction, instance)
            if entry.study:
                transaction.on_commit.append(partial(self._on_changed, [entry.study]))

    def _write_outcomes(self, transaction: Transaction, outcomes: Mapping[str, Outcome]) -> None:
        view = InstanceQueue(transaction)
        encoded, annotated = [], []
        for instance, outcome in outcomes.items():
            before = view.get(instance)
            if before is None or not before.place or isinstance(outcome, SetAside):
                continue
            self._thinner.forget(transaction, instance)
            match outcome:
                case Gone():
                    view.delete(instance)
                    self._annotations.forget(transaction, instance)
                case Encoded():
                    encoded.append(outcome)
                case Annotated():
                    annotated.append(outcome)
                case Rejected(stored, study, state, reason):
                    self._annotations.forget(transaction, instance)
                    view.put(instance, Entry(state, reason, stored.version, study))
                case RetryableFailure():
                    _retry_later(view, outcome, before.attempts + 1)
        keys = self.index.add(
            transaction,
            [(e.stored.id, e.stored.series, e.study, e.described) for e in encoded],
        )
        for outcome, given in zip(encoded, keys, strict=True):
            facts = outcome.described.facts
            entry = Entry(
                State.INDEXED,
                version=outcome.stored.version,
                study=outcome.study,
                number=outcome.stored.number,
                partition=partition_of(facts.modality),
                issuer=facts.issuer,
                first_key=given.start,
                frames=tuple(outcome.described.frames),
            )
            view.put(outcome.stored.id, entry)
            uid, space = outcome.stored.uid, outcome.frame_of_reference
            self._annotations.image_indexed(transaction, uid, space)
            self._thinner.image_indexed(transaction, outcome)
        self._thinner.settle(transaction)
        for annotation in annotated:  # last, since their images may be among the above
            self._annotations.record(transaction, annotation)


def _retry_later(view: InstanceQueue, outcome: RetryableFailure, attempts: int) -> None:
    state = State.FAILED if attempts >= _TRIES else State.PENDING
    entry = Entry(state, outcome.reason, outcome.stored.version, outcome.study)
    if state is State.FAILED and outcome.may_crash_again:
        view.put(outcome.stored.id, entry)
    else:
        delay = min(2.0 ** min(attempts - 1, 16), _LONGEST_RETRY_SECONDS)
        view.enqueue(outcome.stored.id, replace(entry, attempts=attempts), Lane.RETRY, delay)
