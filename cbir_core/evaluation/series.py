"""How often a card shows its case's lesion, in searches by study, by label and by mark."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cbir_core.arrays import spread
from cbir_core.evaluation.collection import Collection, Item
from cbir_core.evaluation.feature_cache import FeatureCache
from cbir_core.evaluation.series_archive import (
    Case,
    Picture,
    SeriesArchive,
    cases_of,
    series_archive,
)
from cbir_core.evaluation.shown import DRAWS, FINDINGS, FIRST, Card, Shares, shares
from cbir_core.features.network import Compute
from cbir_core.methods import Encoder, Method
from cbir_core.pixels.framing import Box
from cbir_core.text.reading import Lexicon

_MOST_QUERIES, _EXAMPLES, _EXAMPLE_CARDS = 100, 2, 5
T = TypeVar("T")


@dataclass(frozen=True)
class ExampleCard:
    name: str
    shows: str
    region: Box | None


@dataclass(frozen=True)
class ExamplePage:
    label: str
    query: str | None
    """The name of a slice with the query's lesion. None in a search by label."""
    cards: list[ExampleCard]


@dataclass(frozen=True)
class SeriesSearch:
    queries: int
    cards: int
    shares: Shares
    examples: list[ExamplePage]


@dataclass(frozen=True)
class SeriesResult:
    name: str
    images: int
    studies: int
    with_lesion: int
    """Of the studies."""
    has_regions: bool
    left_out: dict[str, str]
    methods: dict[str, dict[str, SeriesSearch]]


@dataclass(frozen=True)
class _Page:
    search: str
    query: Case | str
    pictures: list[Picture]
    places: int
    """How many cards it should have."""


def evaluate_series(
    collection: Collection,
    methods: Sequence[Method],
    feature_cache: FeatureCache,
    compute: Compute,
    lexicon: Lexicon,
) -> SeriesResult:
    """Measures each method on a collection of whole series."""
    items, found = collection.items, {}
    cases = cases_of(items)
    keys = {case.key_slice for case in cases} - {None}
    marked = [item if n in keys else replace(item, lesion=None) for n, item in enumerate(items)]
    for method in methods:
        described, marks = feature_cache.describe(method, collection), {}
        if method.has_regions:
            marks = feature_cache.describe_marks(method, replace(collection, items=marked))
        encoder = method.encoder(compute) if marks else None
        pages: dict[str, list[_Page]] = defaultdict(list)
        with (
            threadpool_limits(1),
            series_archive(described.method, items, described.features, marks, lexicon) as archive,
        ):
            asked = _pages(archive, encoder)
            for page in tqdm(asked, "Searching", unit="search", leave=False, delay=2):
                pages[page.search].append(page)
        found[method.name] = {name: _scored(items, pages[name]) for name in sorted(pages)}
    sizes = len(items), len(cases), sum(bool(case.labels) for case in cases)
    return SeriesResult(collection.name, *sizes, bool(keys), collection.left_out, found)


def _pages(archive: SeriesArchive, encoder: Encoder | None) -> Iterator[_Page]:
    """Without an `encoder`, nothing is marked or saved."""
    cases = [case for case in archive.cases if case.labels]
    marked = [case for case in cases if encoder and case.key_slice is not None]
    queries = _sample(cases, _MOST_QUERIES)
    labels = _sample(sorted({label for case in cases for label in case.labels}), _MOST_QUERIES)

    def page(search: str, query: Case, pictures: list[Picture]) -> _Page:
        return _Page(search, query, pictures, min(FIRST, len(archive.findable(query))))

    def by_label(search: str) -> Iterator[_Page]:
        for label in labels:
            if pictures := archive.by_label(label):
                yield _Page(search, label, pictures, len(pictures))

    for known in "", ", with labels":
        archive.know(labels=bool(known))
        for query in queries:
            yield page(f"By study{known}", query, archive.by_study(query, FIRST))
        for query in _sample(marked, _MOST_QUERIES):
            assert encoder
            yield page(f"By mark{known}", query, archive.by_mark(query, FIRST, encoder))
    yield from by_label("By label")

    known = f", with labels and {FINDINGS} findings"
    for draw in range(DRAWS):
        asking = queries[draw::DRAWS]
        patients = {case.patient for case in asking}
        others = [case for case in marked if case.patient not in patients]
        if len(others) > FINDINGS:
            drawn = np.random.default_rng(draw).permutation(len(others))[:FINDINGS]
            archive.know(labels=True, teachers=[others[place] for place in drawn])
            for query in asking:
                yield page(f"By study{known}", query, archive.by_study(query, FIRST))
            yield from by_label(f"By label{known}")


def _scored(items: Sequence[Item], pages: Sequence[_Page]) -> SeriesSearch:
    lesions: dict[str, list[bool]] = defaultdict(list)
    within = []
    for item in items:
        within.append(len(lesions[item.series]))
        lesions[item.series].append(bool(item.label))

    def card(picture: Picture) -> Card:
        item = items[picture.place]
        on_lesion = item.lesion is not None and item.lesion.is_under(picture.region)
        return Card(lesions[item.series], within[picture.place], on_lesion)

    cards = [card(picture) for page in pages for picture in page.pictures]
    places = sum(page.places for page in pages)
    examples = [_example(items, page) for page in _sample(pages, _EXAMPLES)]
    return SeriesSearch(len(pages), places, shares(cards, places), examples)


def _example(items: Sequence[Item], page: _Page) -> ExamplePage:
    first = page.pictures[:_EXAMPLE_CARDS]
    cards = [ExampleCard(items[each.place].name, each.shows, each.region) for each in first]
    if isinstance(query := page.query, str):
        return ExamplePage(query, None, cards)
    (middle,) = _sample([place for place in query.places if items[place].label], 1)
    item = items[middle if query.key_slice is None else query.key_slice]
    return ExamplePage(item.label, item.name, cards)


def _sample(among: Sequence[T], most: int) -> list[T]:
    return [among[place] for place in spread(len(among), most)]
