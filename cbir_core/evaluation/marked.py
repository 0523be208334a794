"""Searching for a marked lesion: with nothing saved, with a few findings saved, and with all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from cbir_core.arrays import Features, Mask, Positions, spread
from cbir_core.evaluation.collection import Item
from cbir_core.evaluation.indexed import IndexedCollection
from cbir_core.evaluation.metrics import Estimate, GroundTruth, average_precisions
from cbir_core.evaluation.saved import SavedMarks, empty_library
from cbir_core.index import number_of
from cbir_core.index.library import Library
from cbir_core.pixels.framing import Box
from cbir_core.search import Ranking

MOST_QUERIES = 500
FEW = 20
NO_MARK, NONE_SAVED, FEW_SAVED = "No mark", "Marked", f"Marked, {FEW} findings saved"
ALL_SAVED, LEARNT = "Marked, all saved", "Marked, all saved with labels, Learnt"
SHOWN = 10
_FOLDS, _EXAMPLES, _EXAMPLE_HITS, _CHUNK = 5, 6, 5, 256


@dataclass(frozen=True)
class BoxedHit:
    name: str
    region: Box | None
    is_right: bool
    on_lesion: bool


@dataclass(frozen=True)
class MarkedQuality:
    precision_at_10: Estimate
    on_lesion: Estimate | None
    """The share of the first ten whose box is on their own lesion. No box is a miss."""
    no_box: float
    mean_average_precision: Estimate | None
    """Among saved findings. It is over all marks that can be queries, not only the sample."""


@dataclass(frozen=True)
class MarkedResults:
    queries: int
    searches: dict[str, MarkedQuality]
    examples: dict[str, list[BoxedHit]]
    """Some queries and their hits with nothing saved, by file name."""


def measure_marked(
    indexed: IndexedCollection,
    truth: GroundTruth,
    marks: Mapping[int, Features],
    most_queries: int = MOST_QUERIES,
) -> MarkedResults | None:
    """Each fold in turn asks, and the others' findings are saved. None if no mark is a query."""
    items = indexed.items
    eligible = np.flatnonzero([bool(item.lesion and item.lesion.is_query) for item in items])
    if len(eligible) == 0:
        return None
    queries, folds = eligible[spread(len(eligible), most_queries)], _folds(items, truth)
    with empty_library(items, marks) as few, empty_library(items, marks) as every:
        study = _Study(indexed, truth, marks, few, every)
        for fold in tqdm(np.unique(folds[eligible]).tolist(), "Marks", leave=False, delay=2):
            study.run(folds == fold, queries, eligible)
    searches = {
        name: _quality(truth, pages, study.averages.get(name), has_boxes=name != NO_MARK)
        for name, pages in study.pages.items()
    }
    shown = queries[np.argsort(truth.labels[queries], kind="stable")][
        spread(len(queries), _EXAMPLES)
    ]
    examples = {items[n].name: study.pages[NONE_SAVED][n][:_EXAMPLE_HITS] for n in shown.tolist()}
    return MarkedResults(len(queries), searches, examples)


def _folds(items: Sequence[Item], truth: GroundTruth) -> np.ndarray:
    """Those that are given, or else fifths of the patients."""
    if _has_folds(items):
        return np.array([item.fold for item in items])
    shuffled = np.random.default_rng(0).permutation(truth.patients.max() + 1)
    return np.asarray(shuffled[truth.patients] % _FOLDS)


def _has_folds(items: Sequence[Item]) -> bool:
    return len({item.fold for item in items if item.lesion}) > 1


class _Study:
    """Gathers each search's first pages and average precisions, by the query's place."""

    def __init__(
        self,
        indexed: IndexedCollection,
        truth: GroundTruth,
        marks: Mapping[int, Features],
        few: SavedMarks,
        every: SavedMarks,
    ) -> None:
        self._indexed, self._truth, self._marks = indexed, truth, marks
        self._few, self._every = few, every
        self.pages: dict[str, dict[int, list[BoxedHit]]] = defaultdict(dict)
        self.averages: dict[str, dict[int, float]] = defaultdict(dict)

    def run(self, fold: Mask, queries: Positions, eligible: Positions) -> None:
        queries, eligible = queries[fold[queries]], eligible[fold[eligible]]
        patients, marked = self._truth.patients, np.array(sorted(self._marks))
        asking = np.isin(patients, patients[fold])
        others = marked[~asking[marked]]
        left_out = fold & _has_folds(self._indexed.items)
        self._ask(NO_MARK, queries, left_out)
        self._ask(NONE_SAVED, queries, left_out)

        few = np.random.default_rng(int(eligible[0])).permutation(others)[:FEW]
        self._few.keep_only(few)
        self._ask(
            FEW_SAVED, queries, left_out | np.isin(patients, patients[few]), self._few.library
        )

        self._every.keep_only(others)
        self._ask(ALL_SAVED, queries, asking, self._every.library)
        self._rank(ALL_SAVED, eligible, others)
        self._every.learn()
        self._ask(LEARNT, queries, asking, self._every.library)
        self._rank(LEARNT, eligible, others)

    def _ask(
        self, name: str, queries: Positions, left_out: Mask, library: Library | None = None
    ) -> None:
        indexed = self._indexed
        excluded = {number_of(str(place)) for place in np.flatnonzero(left_out)}
        for place in queries.tolist():
            query, mark = indexed.query(place), None if name == NO_MARK else self._marks[place]
            query = replace(
                query,
                like=[replace(indexed.example(place), mark=mark)],
                excluded_studies=query.excluded_studies | excluded,
                ranking=Ranking.LEARNT,
            )
            hits = indexed.hits(place, query, SHOWN, library)
            self.pages[name][place] = [
                boxed_hit(indexed.items[place], indexed.items[int(hit.instance)], hit.region)
                for hit in hits
            ]

    def _rank(self, name: str, queries: Positions, among: Positions) -> None:
        labels = self._truth.labels
        for at in range(0, len(queries) if len(among) else 0, _CHUNK):
            some = queries[at : at + _CHUNK]
            right = labels[some, None] == labels[among]
            averages = average_precisions(self._every.scores(some, among), right)
            self.averages[name].update(zip(some.tolist(), averages.tolist(), strict=True))


def boxed_hit(query: Item, found: Item, region: Box | None) -> BoxedHit:
    on_lesion = found.lesion is not None and found.lesion.is_under(region)
    return BoxedHit(found.name, region, found.label == query.label, on_lesion)


def _quality(
    truth: GroundTruth,
    pages: Mapping[int, list[BoxedHit]],
    averages: Mapping[int, float] | None,
    *,
    has_boxes: bool,
) -> MarkedQuality:
    def estimate(values: Mapping[int, float]) -> Estimate:
        asked = replace(truth, queries=np.array(list(values)))
        return asked.estimate(np.array(list(values.values())))

    right = {n: sum(hit.is_right for hit in page) / SHOWN for n, page in pages.items()}
    on_lesion = {n: sum(hit.on_lesion for hit in page) / SHOWN for n, page in pages.items()}
    boxes = sum(hit.region is not None for page in pages.values() for hit in page)
    return MarkedQuality(
        estimate(right),
        estimate(on_lesion) if has_boxes else None,
        1 - boxes / (SHOWN * len(pages)),
        estimate(averages) if averages else None,
    )
