"""Rounds of ever wider shortlists, each compared in full and ranked into cases."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cbir_core.index import Index
from cbir_core.search.cases import CaseQueue, ScoredCandidates
from cbir_core.search.comparison import Comparison
from cbir_core.search.filters import RowFilter, StudySet
from cbir_core.search.full import full_among
from cbir_core.search.query import Level, Query
from cbir_core.search.shortlist import Candidates, PartitionScanner, Visited, joined

SHORTLIST = 1600
"""Images compared at the start of the first round. About half as many follow for the leaders."""
_MARKED_SHORTLIST = 6400
"""What is in memory tells a lesion less well than it tells a whole picture."""
_WIDENING = 4
_LARGEST_SHORTLIST = 150_000
_RELIABLE = 3
"""Of a partial shortlist at most the best third of the cases is offered: images that the codes
left out may be better than its tail."""
_SAMPLE_OF_CASE = 16
_CHUNK = 256


class ShortlistRounds:
    def __init__(
        self, index: Index, query: Query, comparison: Comparison, visited: Visited
    ) -> None:
        self._index, self._query, self._visited = index, query, visited
        self.comparison = comparison
        row_filter = RowFilter(query.filter, index.vocabulary)
        self._scanners = [
            PartitionScanner(
                n, partition.table.columns, self.comparison.probes(n), row_filter, query.level
            )
            for n, partition in enumerate(self.comparison.partitions)
        ]
        # Relevant studies get a shortlist of their own, however unlike the examples they look.
        relevant = query.relevance and row_filter.within(StudySet(query.relevance))
        self._extra = [
            replace(source, row_filter=relevant) for source in self._scanners if relevant
        ]

    def __iter__(self) -> Iterator[tuple[CaseQueue, int, bool]]:
        """Each round's unvisited cases, how many are in reliable order, and if they are all."""
        size = _MARKED_SHORTLIST if self._query.is_marked else SHORTLIST
        while size <= _LARGEST_SHORTLIST:
            yield self._round(size)
            size *= _WIDENING

    def _round(self, size: int) -> tuple[CaseQueue, int, bool]:
        lists = [s.shortlist(size, self._visited) for s in [*self._scanners, *self._extra]]
        whole = all(found.whole for found in lists)
        compared = self._compare(joined(found.first for found in lists))
        cases = self._cases(compared, compared.candidates[:0])
        as_sets = self.comparison.has_sets and self._query.level is not Level.INSTANCE
        if whole and not as_sets:
            return cases, len(cases), whole

        # The leading cases are looked at more closely, as many as the budget allows.
        leaders, found_cases = cases.order, len(cases)
        every_case = all(found.every_case for found in lists)
        further = np.concatenate([compared.candidates[:0], *(found.further for found in lists)])
        further = self._unseen(joined([further[np.isin(further["case"], leaders)]]), compared)
        if not whole:
            by_case = np.sort(further["case"])
            costs = np.searchsorted(by_case, leaders, "right") - np.searchsorted(by_case, leaders)
            out_of_budget = np.cumsum(costs + (_SAMPLE_OF_CASE // 2 if as_sets else 0))
            leaders = leaders[: np.searchsorted(out_of_budget, size if as_sets else size // 2) + 1]
        compared = compared.only(np.isin(compared.candidates["case"], leaders))
        sample = compared.candidates[:0]
        if as_sets:
            # A shortlist holds only a case's nearest images. Scoring it whole needs others.
            studies = compared.candidates["study"].tolist()
            sample = joined(
                s.samples(studies, _SAMPLE_OF_CASE, self._visited) for s in self._scanners
            )
            sample = sample[np.isin(sample["case"], leaders)]
            sample = sample[full_among(self._index, sample["key"].tolist(), sample["case"])]
        added = self._unseen(joined([further, sample]), compared)
        added = added[np.isin(added["case"], leaders)]
        cases = self._cases(ScoredCandidates.joined([compared, self._compare(added)]), sample)
        # The last of the leaders may yet be passed by cases that were not looked at closely.
        reliable = len(cases) if len(leaders) == found_cases else -(-len(cases) * 3 // 4)
        return cases, reliable if every_case else min(reliable, -(-found_cases // _RELIABLE)), whole

    def _cases(self, compared: ScoredCandidates, sample: Candidates) -> CaseQueue:
        sampled = np.isin(compared.candidates["key"], sample["key"])
        return CaseQueue(compared, self.comparison.parts, sampled, self._query.relevance)

    @staticmethod
    def _unseen(candidates: Candidates, compared: ScoredCandidates) -> Candidates:
        return candidates[~np.isin(candidates["key"], compared.candidates["key"])]

    def _compare(self, candidates: Candidates) -> ScoredCandidates:
        """Those that are still held, a few at a time so that they stay in the processor's cache."""
        nothing = np.empty((self.comparison.parts[-1].images.stop, 0), np.float32)
        parts = [ScoredCandidates(candidates[:0], nothing, nothing)]
        for start in range(0, len(candidates), _CHUNK):
            chunk = candidates[start : start + _CHUNK]
            features, held = self.comparison.load(chunk)
            if held.any():
                sources = chunk["source"][held].astype(np.int64)
                parts.append(
                    ScoredCandidates(chunk[held], *self.comparison.compare(features, sources))
                )
        return ScoredCandidates.joined(parts)
