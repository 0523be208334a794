"""Whole series in a real index, searched and pictured by the product's own code."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from cbir_core.arrays import Features, spread
from cbir_core.evaluation.collection import Item
from cbir_core.evaluation.indexed import encoded
from cbir_core.evaluation.saved import empty_library
from cbir_core.index import TABLES, Index, Store, fitting, number_of, partition_of
from cbir_core.index.library import Library
from cbir_core.methods import Encoder, Method
from cbir_core.pixels.framing import Box
from cbir_core.search import Example, Filter, Hit, HitDecision, Query, search
from cbir_core.search.full import full_among
from cbir_core.search.second_look import Pixels
from cbir_core.showing.kinship import broader_names
from cbir_core.showing.lessons import Estimates, Known, SavedFinding, Studies
from cbir_core.showing.overview import overview
from cbir_core.showing.stacks import stacks_of
from cbir_core.text.reading import Lexicon

_IMAGES_PER_EXAMPLE = 16


@dataclass(frozen=True)
class Case:
    """A study. Its slices are named by their places in the collection."""

    name: str
    patient: str
    places: list[int]
    labels: list[str]
    key_slice: int | None
    """The slice with the largest region, which a user would mark."""


@dataclass(frozen=True)
class Picture:
    place: int
    shows: str
    """As in the answer of a search."""
    region: Box | None = None


def cases_of(items: Sequence[Item]) -> list[Case]:
    studies: dict[str, list[int]] = defaultdict(list)
    for place, item in enumerate(items):
        studies[item.study].append(place)
    cases = []
    for name, places in studies.items():
        labels = {label for place in places for label in labels_of(items[place])}
        lesions = {place: lesion for place in places if (lesion := items[place].lesion)}
        areas = {n: x.region.width * x.region.height for n, x in lesions.items() if x.is_query}
        key_slice = max(areas, key=areas.__getitem__, default=None)
        cases.append(Case(name, items[places[0]].patient, places, sorted(labels), key_slice))
    return cases


def labels_of(item: Item) -> list[str]:
    return [label.strip().casefold() for label in item.label.split(";") if label.strip()]


class SeriesArchive:
    """Knows at first nothing but the pixels. Each image's key in the index is its place."""

    def __init__(
        self,
        index: Index,
        library: Library,
        items: Sequence[Item],
        features: Features,
        marks: Mapping[int, Features],
        lexicon: Lexicon,
    ) -> None:
        self.items, self.cases = items, cases_of(items)
        self._index, self._library, self._features, self._marks = index, library, features, marks
        self._by_number = {number_of(case.name): case for case in self.cases}
        self._lexicon = lexicon
        self._teachers: Sequence[Case] = ()
        self.know(labels=False)
        instances = [
            (str(place), item.series, item.study, encoded(item, features[place]))
            for place, item in enumerate(items)
        ]
        index.store.write(lambda transaction: index.add(transaction, instances))
        for partition in index.partitions.values():
            fitting.fit(index, partition)

    def know(self, *, labels: bool, teachers: Sequence[Case] = ()) -> None:
        """Gives the studies their labels or none, and each of `teachers` a saved finding.

        A study without a label is then known to be normal. The teachers' patients are never hits.
        """
        self._library.remove(case.name for case in self._teachers)
        self._teachers, findings = teachers, defaultdict(list)
        self._labels = {n: case.labels for n, case in self._by_number.items() if labels}
        self._normal = np.array([n for n, own in self._labels.items() if not own], np.uint64)
        for case in teachers:
            assert case.key_slice is not None
            item, mark = self.items[case.key_slice], self._marks[case.key_slice]
            assert item.lesion
            names = case.name, str(case.key_slice), item.series, item.study
            self._library.put(*names, "", item.lesion.region, encoded(item, mark))
            findings[frozenset(labels_of(item))].append(
                SavedFinding(case.name, number_of(case.name))
            )
        known = Known(findings, self._labelled, lambda: self._normal)
        self._estimates = Estimates(self._index, self._library, known, self._lexicon)

    def findable(self, query: Case | None = None) -> list[Case]:
        hidden = {case.patient for case in (*self._teachers, query) if case}
        return [case for case in self.cases if case.patient not in hidden]

    def by_study(self, query: Case, size: int) -> list[Picture]:
        full = list(compress(query.places, full_among(self._index, query.places)))
        places = [full[at] for at in spread(len(full), _IMAGES_PER_EXAMPLE)]
        rows = self._features[places, : self._index.method.feature_bytes]
        hits = self._hits(query, Example(rows, self._partitions(places)), size)
        return [self._picture(self._case(hit), self.items[hit.key].series) for hit in hits]

    def by_label(self, label: str) -> list[Picture]:
        """All its cases, since nothing but their dates would order them."""
        return [
            self._picture(case, label=label) for case in self.findable() if label in case.labels
        ]

    def by_mark(self, query: Case, size: int, encoder: Encoder) -> list[Picture]:
        """`encoder` takes the second look."""
        place, view = query.key_slice, self._index.method.view
        assert place is not None and encoder.patches
        example = Example(self._features[[place]], self._partitions([place]), self._marks[place])
        pixels = Pixels(
            view.of(self.items[place].frame()),
            example.partitions[0] == "CT",
            lambda hits: [(hit, view.of(self.items[hit.key].frame())) for hit in hits],
            encoder.patches,
        )
        hits = self._hits(query, example, size, pixels)
        return [Picture(hit.key, "Match", hit.region) for hit in hits]

    def _labelled(self, label: str) -> Studies:
        """The studies that have the label, or a narrower one."""
        fitting = [
            study
            for study, own in self._labels.items()
            if any(label in broader_names(each, self._lexicon) for each in own)
        ]
        return np.array(fitting, np.uint64)

    def _partitions(self, places: Sequence[int]) -> list[str]:
        return [partition_of(self.items[place].facts.modality) for place in places]

    def _case(self, hit: Hit) -> Case:
        return self._by_number[number_of(self.items[hit.key].study)]

    def _hits(
        self, query: Case, example: Example, size: int, pixels: Pixels | None = None
    ) -> list[Hit]:
        findable = {number_of(case.name) for case in self.findable(query)}
        normal = set(self._normal.tolist())
        copies = {self.items[place].digest for place in query.places}
        return search(
            self._index,
            Query(
                [example],
                excluded_studies=frozenset(self._by_number.keys() - findable),
                normal_studies=self._normal,
            ),
            size,
            hit_filter=lambda x: HitDecision.DROP_IMAGE if x.digest in copies else HitDecision.TAKE,
            is_normal=lambda hit: number_of(self._case(hit).name) in normal,
            second_look=pixels,
        ).hits

    def _picture(self, case: Case, series: str = "", label: str = "") -> Picture:
        """The series that was matched comes first, and else the longest."""
        study = number_of(case.name)
        stacks = stacks_of(self._index, [study], Filter(), lambda x: int(x.instance))[study]
        stacks.sort(key=lambda stack: stack.series != number_of(series, 4))
        for each in [label] if label else self._labels.get(study, ()):
            if estimate := self._estimates.of(each, study, stacks):
                key, box = estimate
                return Picture(
                    key, "Estimate", box and self.items[key].shown.framing.to_stored(box)
                )
        keys, slices = stacks[0].features
        return Picture(keys[overview(slices, self._index.method)[0]], "Overview")


@contextmanager
def series_archive(
    method: Method,
    items: Sequence[Item],
    features: Features,
    marks: Mapping[int, Features],
    lexicon: Lexicon,
) -> Iterator[SeriesArchive]:
    with (
        tempfile.TemporaryDirectory(prefix="orthanc-cbir-") as folder,
        closing(Store(Path(folder), TABLES)) as store,
        empty_library(items, marks) as saved,
    ):
        yield SeriesArchive(Index(store, method), saved.library, items, features, marks, lexicon)
