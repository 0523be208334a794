"""Filter, shortlist, re-rank, group into cases, and widen until the page is full."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from cbir_core.arrays import Floats
from cbir_core.codes.codec import Codec
from cbir_core.index import Index
from cbir_core.search.cases import Cases
from cbir_core.search.filters import Matcher
from cbir_core.search.query import Hit, Level, Query, Verdict
from cbir_core.search.shortlist import CANDIDATE, Candidates, Settled, Source, distinct

SHORTLIST = 2000
"""Images compared in full in the first round."""
_WIDENING = 4
_LARGEST_SHORTLIST = 200_000
_TRUSTED = 3
"""Of a partial shortlist only the best third of the cases is offered: its tail has rivals that
the codes left out."""
_SAMPLE_OF_CASE = 16
_CHUNK = 1024


@dataclass(frozen=True)
class Outcome:
    hits: list[Hit]
    """In the order found, which does not depend on how many were wanted, so pages never overlap."""
    complete: bool
    """False if the search ended with hits still wanted and images still unseen."""


def search(
    index: Index,
    query: Query,
    wanted: int,
    *,
    judge: Callable[[Hit], Verdict] = lambda _: Verdict.TAKE,
    spent: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Offer hits to `judge`, best first, until it has taken `wanted` or the budget is `spent`."""
    return _Search(index, query).run(wanted, judge, spent)


class _Search:
    def __init__(self, index: Index, query: Query) -> None:
        self._index = index
        self._level = query.level
        self._images = np.concatenate([example.features for example in query.like])
        bounds = accumulate((len(example.features) for example in query.like), initial=0)
        self._examples = [slice(*pair) for pair in pairwise(bounds)]
        self._settled = Settled()
        self._settled.studies |= query.excluded_studies
        self._sources: list[Source] = []

        targets = [name for example in query.like for name in example.partitions]
        matcher = Matcher(query.filter, index.vocabulary)
        codecs: list[Codec] = []
        reaches = []
        for name, partition in sorted(index.partitions.items()):
            reach = np.array([target in (None, name) for target in targets])
            if reach.any() and len(partition.table):
                probes = partition.codec.probes(self._images[reach])
                columns = partition.table.columns
                self._sources.append(Source(len(codecs), columns, probes, matcher, query.level))
                codecs.append(partition.codec)
                reaches.append(reach)
        self._reach = np.array(reaches).T  # (query images, sources)
        # Scores under different means cannot be compared, so several partitions share one.
        self._codec = index.method.default_codec if len(codecs) > 1 else next(iter(codecs), None)

    def run(
        self, wanted: int, judge: Callable[[Hit], Verdict], spent: Callable[[], bool]
    ) -> Outcome:
        hits: list[Hit] = []
        instances: set[str] = set()
        settled, size = self._settled, SHORTLIST
        while size <= _LARGEST_SHORTLIST:
            cases, saw_all = self._round(size)
            leave = 0 if saw_all else len(cases) - -(-len(cases) // _TRUSTED)
            while len(cases) > leave and len(hits) < wanted:
                best = cases.best()
                if best.study in settled.studies:
                    cases.drop_case()
                    continue
                if spent():
                    return Outcome(hits, complete=False)
                verdict = Verdict.DROP_IMAGE
                # At the instance level, each frame is ranked alone and the first stands for all.
                if (record := self._index.record(best.key)) and record.instance not in instances:
                    hit = Hit(
                        best.score,
                        min(max(best.similarity, 0.0), 1.0),
                        best.key,
                        record.instance,
                        record.frame,
                        record.digest,
                        record.age,
                    )
                    verdict = judge(hit)
                if verdict is Verdict.TAKE:
                    hits.append(hit)
                    instances.add(hit.instance)
                    settled.cases.add(best.case)
                    cases.drop_case()
                elif verdict is Verdict.DROP_STUDY:
                    settled.studies.add(best.study)
                else:
                    settled.keys.add(best.key)
                    cases.drop_image()
            if saw_all or len(hits) >= wanted:
                return Outcome(hits, complete=True)
            if spent():
                break
            size *= _WIDENING
        return Outcome(hits, complete=False)

    def _round(self, size: int) -> tuple[Cases, bool]:
        lists = [source.shortlist(size, self._settled) for source in self._sources]
        saw_all = all(whole for _, whole in lists)
        candidates, similarity = self._compare(_joined([found for found, _ in lists]))
        cases = Cases(candidates, similarity, self._examples, np.zeros(len(candidates), np.bool_))
        if len(self._images) == len(self._examples) or self._level is Level.INSTANCE:
            return cases, saw_all

        # A shortlist holds only a case's nearest images. To be judged whole, it needs the others.
        if not saw_all:
            leading = cases.cases[np.argsort(-cases.scores)[: size // _SAMPLE_OF_CASE]]
            chosen = np.isin(candidates["case"], leading)
            candidates, similarity = candidates[chosen], similarity[:, chosen]
        sample = _joined(
            [source.samples(candidates, _SAMPLE_OF_CASE, self._settled) for source in self._sources]
        )
        added, more = self._compare(sample[~np.isin(sample["key"], candidates["key"])])
        candidates = np.concatenate([candidates, added])
        sampled = np.isin(candidates["key"], sample["key"])
        return Cases(candidates, np.hstack([similarity, more]), self._examples, sampled), saw_all

    def _compare(self, candidates: Candidates) -> tuple[Candidates, Floats]:
        """The candidates that are still held, and their similarity to each query image."""
        kept = [candidates[:0]]
        similarities = [np.empty((len(self._images), 0), np.float32)]
        for start in range(0, len(candidates), _CHUNK):
            chunk = candidates[start : start + _CHUNK]
            features, held = self._index.features(chunk["key"].tolist())
            kept.append(chunk[held])
            assert self._codec, "there are no candidates without a source"
            similarity = self._codec.similarity(self._images, features)
            similarity[~self._reach[:, kept[-1]["source"]]] = -np.inf
            similarities.append(similarity)
        return np.concatenate(kept), np.hstack(similarities)


def _joined(lists: list[Candidates]) -> Candidates:
    return distinct(np.concatenate([np.empty(0, CANDIDATE), *lists]))
