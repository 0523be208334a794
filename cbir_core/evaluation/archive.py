"""A collection in a real index, searched by the product's own search."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cbir_core.arrays import Features, Floats, Mask, Positions
from cbir_core.evaluation.collection import Item
from cbir_core.index import TABLES, Described, Index, Store, fitting, number_of, partition_of
from cbir_core.methods import Method
from cbir_core.search import Example, Filter, Hit, Query, StudySet, Verdict, search
from cbir_core.search.comparison import Comparison

PAGE = 20


class Archive:
    """Each image is a study of its own, as `import` makes it, and is named by its position."""

    def __init__(self, index: Index, items: Sequence[Item], features: Features) -> None:
        self.index, self.items, self.features = index, items, features
        self.searches, self.seconds = 0, 0.0
        self.partitions = np.array([partition_of(item.facts.modality) for item in items])
        self._studies_of: dict[str, set[int]] = {}
        instances = []
        for place, item in enumerate(items):
            self._studies_of.setdefault(item.patient, set()).add(number_of(name := str(place)))
            described = Described(item.facts, [0], [item.digest], features[place : place + 1])
            instances.append((name, name, name, described))
        index.store.write(lambda transaction: index.add(transaction, instances))
        for partition in index.partitions.values():
            fitting.fit(index, partition)

    def example(self, place: int) -> Example:
        return Example(self.features[place : place + 1], [str(self.partitions[place])])

    def query(self, place: int) -> Query:
        own = frozenset(self._studies_of[self.items[place].patient])
        return Query([self.example(place)], excluded_studies=own)

    def page(self, place: int, query: Query | None = None, size: int = PAGE) -> list[int]:
        """What the image finds: no image of its own patient, and no copy of itself."""

        def judge(hit: Hit) -> Verdict:
            return Verdict.DROP_IMAGE if hit.digest == self.items[place].digest else Verdict.TAKE

        began = time.perf_counter()
        hits = search(self.index, query or self.query(place), size, judge=judge).hits
        self.searches, self.seconds = self.searches + 1, self.seconds + time.perf_counter() - began
        return [int(hit.instance) for hit in hits]

    def ranking(self, queries: Positions, among: Mask | None = None) -> Floats:
        """The first page as searched, and below it all the rest by the same scores."""
        every = Example(self.features[queries], self.partitions[queries].tolist())
        comparison = Comparison(self.index, Query([every]))
        scores = np.full((len(queries), len(self.items)), -np.inf, np.float32)
        for number, partition in enumerate(comparison.partitions):
            columns = np.flatnonzero(self.partitions == partition.name)
            sources = np.full(len(columns), number)
            scores[:, columns] = comparison.compare(self.features[columns], sources)[1]
        digests = np.array([item.digest.hex() for item in self.items])
        scores[digests[queries, None] == digests] = -np.inf
        allowed = Filter()
        if among is not None:
            allowed = Filter(studies=StudySet(number_of(str(n)) for n in np.flatnonzero(among)))
        for row, place in enumerate(tqdm(queries.tolist(), "Searching", leave=False, delay=2)):
            found = self.page(place, replace(self.query(place), filter=allowed))
            scores[row, found] = 10 + PAGE - np.arange(len(found))
        return scores


@contextmanager
def archive_of(method: Method, items: Sequence[Item], features: Features) -> Iterator[Archive]:
    with tempfile.TemporaryDirectory(prefix="orthanc-cbir-") as folder:
        store = Store(Path(folder), TABLES)
        try:
            yield Archive(Index(store, method), items, features)
        finally:
            store.close()
