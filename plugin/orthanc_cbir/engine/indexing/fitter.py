"""Fits each partition's codec to its own images, as they accumulate."""

from collections.abc import Callable

from cbir_core.index import Index, fitting
from orthanc_cbir.engine.background import Loop


class CodecFitter:
    def __init__(
        self, index: Index, at_rest: Callable[[], bool], require_room: Callable[[], None]
    ) -> None:
        self._index, self._at_rest, self._require_room = index, at_rest, require_room
        self._tried: dict[str, object] = {}
        self.loop = Loop("codec fitter", self.step)

    def step(self) -> float:
        at_rest = self._at_rest()
        for partition in self._index.partitions.values():
            state = len(partition.table), partition.table.columns["key"][-1:].tobytes()
            # One of many images but few series stays due, and is not sampled again unchanged.
            changed = state != self._tried.get(partition.name)
            if changed and fitting.is_due(partition, at_rest=at_rest):
                self._require_room()
                fitting.fit(self._index, partition)
                self._tried[partition.name] = state
        return 1.0
