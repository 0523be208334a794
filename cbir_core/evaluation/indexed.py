"""A collection in a real index, searched by the product's own search."""

import tempfile
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cbir_core.arrays import Features, Floats, Mask, Positions
from cbir_core.evaluation.collection import Item
from cbir_core.index import TABLES, EncodedInstance, Index, Store, fitting, number_of, partition_of
from cbir_core.index.library import Library
from cbir_core.methods import Method
from cbir_core.search import Example, Filter, Hit, HitDecision, Query, Ranking, StudySet, search
from cbir_core.search.comparison import Comparison

PAGE = 20


class IndexedCollection:
    """Indexes a collection and searches it.

    Each image is a study of its own, as `import` makes it, and is named by its position.
    """

    def __init__(self, index: Index, items: Sequence[Item], features: Features) -> None:
        self.index, self.items, self.features = index, items, features
        self.searches, self.seconds = 0, 0.0
        self.labelled: Container[int] = ()
        """The images whose labels a search can see."""
        self.partitions = np.array([partition_of(item.facts.modality) for item in items])
        self._studies_of: dict[str, set[int]] = {}
        instances = []
        for place, item in enumerate(items):
            self._studies_of.setdefault(item.patient, set()).add(number_of(name := str(place)))
            instances.append((name, name, name, encoded(item, features[place])))
        index.store.write(lambda transaction: index.add(transaction, instances))
        for partition in index.partitions.values():
            fitting.fit(index, partition)

    def example(self, place: int) -> Example:
        return Example(self.features[place : place + 1], [str(self.partitions[place])])

    def query(self, place: int) -> Query:
        own = frozenset(self._studies_of[self.items[place].patient])
        return Query([self.example(place)], excluded_studies=own)

    def page(self, place: int, query: Query | None = None, size: int = PAGE) -> list[int]:
        return [int(hit.instance) for hit in self.hits(place, query or self.query(place), size)]

    def hits(
        self, place: int, query: Query, size: int, library: Library | None = None
    ) -> list[Hit]:
        """What the image finds: no image of its own patient, and no copy of itself."""

        def hit_filter(hit: Hit) -> HitDecision:
            return (
                HitDecision.DROP_IMAGE
                if hit.digest == self.items[place].digest
                else HitDecision.TAKE
            )

        def labels(hit: Hit) -> list[str]:
            found = int(hit.instance)
            return [self.items[found].label] if found in self.labelled else []

        began = time.perf_counter()
        hits = search(
            self.index, query, size, library=library, hit_filter=hit_filter, labels=labels
        ).hits
        self.searches, self.seconds = self.searches + 1, self.seconds + time.perf_counter() - began
        return hits

    def only(self, among: Mask) -> Filter:
        return Filter(studies=StudySet(number_of(str(n)) for n in np.flatnonzero(among)))

    def ranking(self, queries: Positions, among: Mask | None = None) -> Floats:
        """The first page as searched, and below it all the rest by the same scores.

        A model in force counts fully, as with `Ranking.LEARNT`.
        """
        scores = every_score(self.index, self.features, self.partitions, queries)
        digests = np.array([item.digest.hex() for item in self.items])
        scores[digests[queries, None] == digests] = -np.inf
        allowed = Filter() if among is None else self.only(among)
        for row, place in enumerate(tqdm(queries.tolist(), "Searching", leave=False, delay=2)):
            found = self.page(
                place, replace(self.query(place), filter=allowed, ranking=Ranking.LEARNT)
            )
            scores[row, found] = 10 + PAGE - np.arange(len(found))
        return scores


def encoded(item: Item, row: Features) -> EncodedInstance:
    return EncodedInstance(item.facts, [0], [item.digest], row[None], [item.shown])


def every_score(index: Index, rows: Features, partitions: np.ndarray, queries: Positions) -> Floats:
    """(queries, rows), as `Ranking.LEARNT` scores them. `partitions` names each row's."""
    scores = np.full((len(queries), len(rows)), -np.inf, np.float32)
    for name, partition in index.partitions.items():
        own, columns = partitions[queries] == name, partitions == name
        # A model counts for all of an example or for none, so other images go apart.
        model, vectors = partition.model, index.method.vectors
        known = model.applies_to(vectors(rows[queries])) if model else own
        for some in filter(np.any, (own & known, own & ~known)):
            every = Example(rows[queries[some]], [name] * int(some.sum()))
            comparison = Comparison(index, Query([every], ranking=Ranking.LEARNT))
            if comparison.partitions:
                sources = np.zeros(columns.sum(), np.int64)
                scores[np.ix_(some, columns)] = comparison.compare(rows[columns], sources)[1]
    return scores


@contextmanager
def index_collection(
    method: Method, items: Sequence[Item], features: Features
) -> Iterator[IndexedCollection]:
    with tempfile.TemporaryDirectory(prefix="orthanc-cbir-") as folder:
        store = Store(Path(folder), TABLES)
        try:
            yield IndexedCollection(Index(store, method), items, features)
        finally:
            store.close()
