"""A collection's marks in a real library, saved and taken out again as a measure needs them."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cbir_core.arrays import Features, Floats, Positions
from cbir_core.evaluation.collection import Item
from cbir_core.evaluation.indexed import encoded, every_score
from cbir_core.index import Store, partition_of
from cbir_core.index.library import TABLES, Library
from cbir_core.learning.training import learn
from cbir_core.learning.training_set import LabelledStudy, training_set_of_findings


class SavedMarks:
    """Each finding is named by its image's position."""

    def __init__(
        self, library: Library, items: Sequence[Item], marks: Mapping[int, Features]
    ) -> None:
        self.library, self._items, self._marks = library, items, marks
        self._places: set[int] = set()

    def keep_only(self, places: Positions) -> None:
        """Makes the library hold these images' findings, with nothing learnt."""
        wanted, index = set(places.tolist()), self.library.index
        self.library.remove(map(str, self._places - wanted))
        for place in sorted(wanted - self._places):
            item, name = self._items[place], str(place)
            assert item.lesion
            described = encoded(item, self._marks[place])
            self.library.put(name, name, name, name, "", item.lesion.region, described)
        self._places = wanted
        for name, partition in index.partitions.items():
            if partition.model:
                index.recode(name, model=None)

    def learn(self) -> None:
        """Learns from the findings' labels as the engine does."""
        items = self._items
        labelled = {
            str(n): LabelledStudy(n, items[n].patient, [items[n].label]) for n in self._places
        }
        for name, partition in self.library.index.partitions.items():
            training_set = training_set_of_findings(self.library, partition, labelled)
            if training_set and (model := learn(training_set).model):
                self.library.index.recode(name, model=model)

    def scores(self, queries: Positions, among: Positions) -> Floats:
        """(queries, among): the scores that the search ranks these findings by."""
        places = [*queries.tolist(), *among.tolist()]
        rows = np.stack([self._marks[place] for place in places])
        names = np.array([partition_of(self._items[place].facts.modality) for place in places])
        scores = every_score(self.library.index, rows, names, np.arange(len(queries)))
        digests = np.array([self._items[place].digest.hex() for place in places])
        scores[digests[: len(queries), None] == digests] = -np.inf
        return scores[:, len(queries) :]


@contextmanager
def empty_library(items: Sequence[Item], marks: Mapping[int, Features]) -> Iterator[SavedMarks]:
    with tempfile.TemporaryDirectory(prefix="orthanc-cbir-") as folder:
        store = Store(Path(folder), TABLES)
        try:
            yield SavedMarks(Library(store), items, marks)
        finally:
            store.close()
