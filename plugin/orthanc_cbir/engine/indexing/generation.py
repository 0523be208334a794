"""One index of the whole archive, made by one recipe: its features, codes, ledger and queue."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from cbir_core import index
from cbir_core.index import Index, Store, StoreError, Transaction, partition_of
from cbir_core.methods import Method
from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.background import explain
from orthanc_cbir.engine.indexing import ledger
from orthanc_cbir.engine.indexing.ledger import Entry, Lane, Ledger, State
from orthanc_cbir.engine.indexing.outcomes import Encoded, Gone, Outcome, SetAside, Stumbled

TABLES = (*index.TABLES, *ledger.TABLES)
_TRIES = 3
"""After this many, an instance counts as failed."""
_LONGEST_RETRY_SECONDS = 3600
_AT_A_TIME = 200


class Generation:
    """Every change is one transaction over ledger and index, so the two never disagree."""

    def __init__(
        self,
        folder: Path,
        method: Method,
        archive: Archive,
        on_changed: Callable[[Iterable[str]], None],
    ) -> None:
        """`on_changed` is told of the studies that have gained or lost an instance."""
        self._on_changed = on_changed
        self.folder = folder
        self.store = Store(folder, TABLES)
        try:
            self.index = Index(self.store, method)
        except BaseException:
            self.store.close()
            raise
        self._archive = archive
        self._lock = threading.RLock()
        self._claimed: set[str] = set()
        self._disturbed: set[str] = set()
        """Claimed instances that Orthanc has changed since, so what is being encoded may be old."""

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        with self.store.read() as transaction:
            yield Ledger(transaction)

    def entry(self, instance: str) -> Entry | None:
        with self.ledger() as view:
            return view.get(instance)

    def counts(self) -> dict[State, int]:
        with self.ledger() as view:
            return {state: view.count(state) for state in State}

    def queued(self) -> int:
        """The pending, and the failed that will be tried again."""
        with self.ledger() as view:
            return view.queued()

    def note(self, name: str, value: object) -> None:
        self.store.write(lambda transaction: Ledger(transaction).set_note(name, value))

    def notice(self, instances: Sequence[str], lane: Lane = Lane.ARRIVAL) -> None:
        """These may be new or overwritten. Noticing an unchanged instance does nothing."""
        self._review(instances, lane, deleted=False)

    def notice_deleted(self, instances: Sequence[str]) -> None:
        """Orthanc is asked first, since each may have been stored again."""
        self._review(instances, Lane.ARRIVAL, deleted=True)

    def requeue(self, instances: Sequence[str]) -> None:
        """Look at these again, though their files have not changed."""

        def change(transaction: Transaction, instance: str) -> None:
            self._restart(transaction, instance, Lane.BACKLOG)

        self._write_each(instances, change)

    def hurry(self, instances: Sequence[str]) -> None:
        """Move those that are waiting to the front of the queue."""

        def change(transaction: Transaction, instance: str) -> None:
            view = Ledger(transaction)
            entry = view.get(instance) or Entry(State.PENDING)
            if entry.state is State.PENDING and not entry.attempts:
                view.enqueue(instance, entry, Lane.ASKED_FOR)

        self._write_each(instances, change)

    def claim(self, most: int, last_lane: Lane) -> list[str]:
        """The next in the queue. They stay in it until they are settled, so a crash loses none."""
        with self._lock, self.ledger() as view:
            claimed = list(islice((i for i in view.due(last_lane) if i not in self._claimed), most))
            self._claimed.update(claimed)
            return claimed

    def release(self, instances: Iterable[str]) -> None:
        with self._lock:
            for instance in instances:
                self._claimed.discard(instance)
                self._disturbed.discard(instance)

    def settle(self, outcomes: Mapping[str, Outcome]) -> None:
        """Record what came of claimed instances, and release them."""
        with self._lock:
            try:
                current = {
                    instance: outcome
                    for instance, outcome in outcomes.items()
                    if instance not in self._disturbed or self._still_true(instance, outcome)
                }
                self._on_changed({o.study for o in current.values() if not isinstance(o, Gone)})
                self._commit(current)
            finally:
                self.release(outcomes)

    def _commit(self, outcomes: Mapping[str, Outcome]) -> None:
        """One that the index will not take must not hold up the others for ever."""
        try:
            self.store.write(lambda transaction: self._record(transaction, outcomes))
        except StoreError:
            raise
        except Exception as error:
            for instance, outcome in outcomes.items():
                if len(outcomes) > 1:
                    self._commit({instance: outcome})
                elif isinstance(outcome, Encoded):
                    failed = SetAside(outcome.stored, outcome.study, State.FAILED, explain(error))
                    self._commit({instance: failed})
                else:
                    raise

    def _still_true(self, instance: str, outcome: Outcome) -> bool:
        stored = self._archive.stored(instance)
        return stored == (None if isinstance(outcome, Gone) else outcome.stored)

    def _review(self, instances: Sequence[str], lane: Lane, *, deleted: bool) -> None:
        for start in range(0, len(instances), _AT_A_TIME):
            with self._lock:
                held: dict[str, bool] = {}
                for instance in instances[start : start + _AT_A_TIME]:
                    entry = self.entry(instance)
                    if instance in self._claimed:
                        self._disturbed.add(instance)
                    if entry is None:
                        if not deleted:
                            held[instance] = True
                    elif entry.version or deleted:
                        stored = self._archive.stored(instance)
                        if stored is None or entry.version not in ("", stored.version):
                            held[instance] = stored is not None
                self._apply(held, lane)

    def _apply(self, held: Mapping[str, bool], lane: Lane) -> None:
        def change(transaction: Transaction, instance: str) -> None:
            if held[instance]:
                self._restart(transaction, instance, lane)
            else:
                self._erase(transaction, instance)

        self._write_each(list(held), change)

    def _write_each(
        self, instances: Sequence[str], change: Callable[[Transaction, str], None]
    ) -> None:
        for start in range(0, len(instances), _AT_A_TIME):

            def write(transaction: Transaction, start: int = start) -> None:
                for instance in instances[start : start + _AT_A_TIME]:
                    change(transaction, instance)

            self.store.write(write)

    def _restart(self, transaction: Transaction, instance: str, lane: Lane) -> None:
        self._erase(transaction, instance)
        Ledger(transaction).enqueue(instance, Entry(State.PENDING), lane)

    def _erase(self, transaction: Transaction, instance: str) -> None:
        view = Ledger(transaction)
        if entry := view.get(instance):
            if entry.keys:
                self.index.remove(transaction, entry.keys)
            view.delete(instance)
            self._on_changed(filter(None, [entry.study]))

    def _record(self, transaction: Transaction, outcomes: Mapping[str, Outcome]) -> None:
        view = Ledger(transaction)
        encoded = []
        for instance, outcome in outcomes.items():
            before = view.get(instance)
            if before is None or not before.place:
                continue
            match outcome:
                case Gone():
                    view.delete(instance)
                case Encoded():
                    encoded.append(outcome)
                case SetAside(stored, study, state, reason):
                    view.put(instance, Entry(state, reason, stored.version, study))
                case Stumbled():
                    _stumble(view, outcome, before.attempts + 1)
        keys = self.index.add(
            transaction,
            [(e.stored.instance, e.stored.series, e.study, e.described) for e in encoded],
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
            view.put(outcome.stored.instance, entry)


def _stumble(view: Ledger, outcome: Stumbled, attempts: int) -> None:
    state = State.FAILED if attempts >= _TRIES else State.PENDING
    entry = Entry(state, outcome.reason, outcome.stored.version, outcome.study)
    if state is State.FAILED and outcome.may_be_poison:
        view.put(outcome.stored.instance, entry)
    else:
        delay = min(2.0 ** min(attempts - 1, 16), _LONGEST_RETRY_SECONDS)
        view.enqueue(outcome.stored.instance, replace(entry, attempts=attempts), Lane.RETRY, delay)
