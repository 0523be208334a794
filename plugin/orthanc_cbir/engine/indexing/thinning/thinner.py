"""Gives each slice its role, whenever its series gains or loses one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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
        if AnnotationTables(transaction).watchers(stored.uid):  # whose findings wait for it
            row = row._replace(role=Role.CHOSEN)
        elif entry.stage is Stage.FIRST_PASS:
            row = row._replace(role=Role.PREFERRED)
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
            kept, needed = self._choose(list(stack.values()))
            if needed != kept and not drop:
                self.with_spares.add(series)
            for instance, (role, stand_in) in self._roles(stack, needed if drop else kept).items():
                if role != (row := stack[instance]).role:
                    table.put(series, instance, row._replace(role=role))
                    self._change_entry(transaction, instance, role, stand_in)
                    if stand_in:
                        space = stack[stand_in].frame_of_reference
                        self._annotations.image_indexed(transaction, row.uid, space)

    def _choose(self, stack: Sequence[Slice]) -> tuple[set[int], set[int]]:
        """The places of the slices to have encoded, and the same without those that are spare."""
        step, depths = self.step_mm, [row.depth for row in stack]
        if not (step and thinning.is_one_pass(depths)):
            return set(range(len(stack))), set(range(len(stack)))
        encoded, queued = _places(stack, Role.ENCODED), _places(stack, Role.CHOSEN)
        kept = thinning.chosen(depths, step, encoded | queued, _places(stack, Role.PREFERRED))
        return kept, thinning.chosen(depths, step, set(), encoded) if kept == encoded else kept

    def _roles(self, stack: Mapping[str, Slice], kept: set[int]) -> dict[str, tuple[Role, str]]:
        """Each slice's role and, if it is passed over, the one that stands for it."""
        instances, step = list(stack), self.step_mm
        encoded = kept & _places(stack.values(), Role.ENCODED)
        slabs = [thinning.slab_of(row.depth, step) if step else 0 for row in stack.values()]
        stand_ins = {slabs[place]: instances[place] for place in encoded}

        def role(place: int) -> tuple[Role, str]:
            if place in kept:
                return Role.ENCODED if place in encoded else Role.CHOSEN, ""
            stand_in = stand_ins.get(slabs[place], "")
            return Role.PASSED_OVER if stand_in else Role.WAITING, stand_in

        return {instance: role(place) for place, instance in enumerate(instances)}

    def _change_entry(
        self, transaction: Transaction, instance: str, role: Role, stand_in: str
    ) -> None:
        view = InstanceQueue(transaction)
        before = view.get(instance)
        assert before
        if before.keys:
            self._index.remove(transaction, before.keys)
        entry = Entry(State.PENDING, "", before.version, before.study, before.number)
        if stand_in and (other := view.get(stand_in)):
            shared = replace(entry, partition=other.partition, issuer=other.issuer)
            view.put(instance, replace(shared, state=State.INDEXED, reason=PASSED_OVER))
        elif role is Role.WAITING:
            view.put(instance, entry)
        elif not before.place:
            view.enqueue(instance, entry, Lane.RETRY)


def _places(stack: Iterable[Slice], role: Role) -> set[int]:
    return {place for place, row in enumerate(stack) if row.role == role}
