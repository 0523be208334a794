"""Finds out, a series at a time, which queued slices need not be fetched."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from cbir_core.pixels import thinning
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.rules import InclusionRules
from orthanc_cbir.engine.indexing.thinning.table import Slice
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance, Series

_REMEMBERED = 8
_LISTED_PER_ARRIVAL = 16
"""A series of n slices is listed again after n / 16 more, or one that trickles in would cost n²."""


@dataclass
class _Listing:
    instances: dict[str, Instance] = field(default_factory=dict)
    arrivals: int = 0


class SliceScreen:
    """Hands a generation the slices of each series that it meets, on many threads at once."""

    def __init__(self, generation: Generation, archive: Archive, rules: InclusionRules) -> None:
        self._generation, self._archive, self._rules = generation, archive, rules
        self._listings: OrderedDict[str, _Listing] = OrderedDict()
        self._lock = threading.Lock()

    def is_set_aside(self, instance: str) -> bool:
        """Whether a claimed instance has left the queue, since another is to stand for it."""
        entry = self._generation.entry(instance)
        return entry is not None and not entry.place

    def listed(self, instance: str) -> Instance | None:
        """The instance as its series was listed, unless it is known to have changed since."""
        entry = self._generation.entry(instance)
        for listing in list(self._listings.values()):
            if entry and (stored := listing.instances.get(instance)):
                return stored if stored.version == entry.version else None
        return None

    def look_at(self, stored: Instance, series: Series) -> None:
        """Have the generation decide about this slice, and others of its series that it lacks."""
        is_slice = series.modality.upper() in thinning.MODALITIES and Slice.of(stored)
        if not (is_slice and self._generation.slice_step_mm):
            return
        with self._lock:
            if not self._is_unread(stored.id):
                return
            listing = self._listings.setdefault(series.id, _Listing())
            self._listings.move_to_end(series.id)
            if len(self._listings) > _REMEMBERED:
                self._listings.popitem(last=False)
            listing.arrivals += 1
            with self._generation.adding_slices(series.study) as slices:
                found = [stored]
                if listing.arrivals * _LISTED_PER_ARRIVAL >= len(listing.instances):
                    found = self._archive.instances_of_series(series.id)
                    listing.instances, listing.arrivals = {each.id: each for each in found}, 0
                slices += (x for x in found if self._is_unread(x.id) and self._is_admitted(x.id))

    def _is_unread(self, instance: str) -> bool:
        entry = self._generation.entry(instance)
        return entry is not None and entry.is_unread

    def _is_admitted(self, instance: str) -> bool:
        try:
            return self._rules.admit(instance)
        except FileUnreadable:
            return False
