"""Gives each slice its role, whenever its series gains or loses one."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from cbir_core.index import Index, Transaction
from cbir_core.pixels import thinning
from orthanc_cbir.engine.indexing.annotations.tables import AnnotationTables
from orthanc_cbir.engine.indexing.annotations.tracker import AnnotationTracker
from orthanc_cbir.engine.indexing.outcomes import Encoded
from orthanc_cbir.engine.indexing.queue import Entry, InstanceQueue, Lane, Stage, State
from orthanc_cbir.engine.indexing.thinning.table import Role, Slice, SliceTable
from orthanc_cbir.engine.orthanc.resources import Instance

PASSED_OVER = "Passed over: a neighbouring thin slice stands for it in searches"


class Thinner:
    """Works inside a generation's transactions, each of which ends with `settle`.

    So a slice is passed over only while its slab has an encoded one, whatever comes or goes.
    """

    def __init__(self, step_mm: float, index: Index, annotations: AnnotationTracker) -> None:
        self.step_mm, self._index, self._annotations = step_mm, index, annotations
        self._unsettled: set[str] = set()
        self.with_spares: set[str] = set()
        """Series with more encoded slices than they need, as after a piecemeal arrival."""

    def add(self, transaction: Transaction, stored: Instance, study: str) -> None:
        """Take in a slice that waits in the queue. Any other instance is left as it is."""
        view, table = InstanceQueue(transaction), SliceTable(transaction)
        entry = view.get(stored.id)
        if not (entry and entry.is_unread and (row := Slice.of(stored))):
            return
        if AnnotationTables(transaction).watchers(stored.uid):
            row = row._replace(role=Role.WAITING)  # but still queued, since findings wait for it
        view.put(stored.id, replace(entry, version=stored.version, study=study, number=row.number))
        table.put(stored.series, stored.id, row)
        self._unsettled.add(stored.series)

    def image_indexed(self, transaction: Transaction, image: Encoded) -> None:
        if image.described.facts.modality in thinning.MODALITIES and (
            row := Slice.of(image.stored)
        ):
            row = row._replace(role=Role.ENCODED, frame_of_reference=image.frame_of_reference)
            SliceTable(transaction).put(image.stored.series, image.stored.id, row)
            self._unsettled.add(image.stored.series)

    def forget(self, transaction: Transaction, instance: str) -> None:
        """Note that the instance has gone, or cannot be encoded."""
        if series := (table := SliceTable(transaction)).series_of(instance):
            table.delete(series, instance)
            self._unsettled.add(series)

    def settle(self, transaction: Transaction) -> None:
        while self._unsettled:
            self.decide(transaction, self._unsettled.pop())

    def decide(self, transaction: Transaction, series: str, *, drop: bool = False) -> None:
        """Choose among a series' slices.

        To `drop` spare ones takes a transaction of its own: none can remove what it has added.
        """
        table, stacks = SliceTable(transaction), defaultdict[str, dict[str, Slice]](dict)
        slices = table.of_series(series).items()
        for instance, row in sorted(slices, key=lambda each: (each[1].number, each[1].depth)):
            stacks[row.stack][instance] = row
        for stack in stacks.values():
            kept = thinning.chosen([row.depth for row in stack.values()], self.step_mm)
            encoded = {at for at, row in enumerate(stack.values()) if row.role == Role.ENCODED}
            if kept < encoded and not drop:
                self.with_spares.add(series)
            if kept < encoded and drop:
                encoded = kept
            for instance, (role, stand_in) in self._roles(stack, kept, encoded).items():
                if role != (row := stack[instance]).role:
                    table.put(series, instance, row._replace(role=role))
                    self._change_entry(transaction, instance, role, stand_in)
                    if role is Role.PASSED_OVER:
                        space = stack[stand_in].frame_of_reference
                        self._annotations.image_indexed(transaction, row.uid, space)

    def _roles(
        self, stack: Mapping[str, Slice], kept: set[int], encoded: set[int]
    ) -> dict[str, tuple[Role, str]]:
        """Each slice's role, and the one of its slab that stands for it, or will."""
        instances, step = list(stack), self.step_mm
        slabs = [thinning.slab_of(row.depth, step) if step else 0 for row in stack.values()]
        stand_ins = {slabs[place]: place for place in (*kept, *encoded)}

        def role(place: int) -> Role:
            if place in encoded or place in kept:
                return Role.ENCODED if place in encoded else Role.CHOSEN
            return Role.PASSED_OVER if stand_ins[slabs[place]] in encoded else Role.WAITING

        return {i: (role(at), instances[stand_ins[slabs[at]]]) for at, i in enumerate(instances)}

    def _change_entry(
        self, transaction: Transaction, instance: str, role: Role, stand_in: str
    ) -> None:
        view = InstanceQueue(transaction)
        before, other = view.get(instance), view.get(stand_in)
        assert before and other
        if before.keys:
            self._index.remove(transaction, before.keys)
        entry = Entry(State.PENDING, "", before.version, before.study, before.number)
        if role is Role.PASSED_OVER:
            shared = replace(entry, partition=other.partition, issuer=other.issuer)
            view.put(instance, replace(shared, state=State.INDEXED, reason=PASSED_OVER))
        elif role is Role.WAITING:
            view.put(instance, entry)
            if before.stage is Stage.FIRST_PASS and other.stage is Stage.FILL_IN:
                view.put(stand_in, replace(other, place=before.place))
        elif not before.place:
            view.enqueue(instance, entry, Lane.RETRY)
