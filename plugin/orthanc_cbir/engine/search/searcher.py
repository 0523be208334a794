"""Runs one search, from its request to the page of authorised hits."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

from cbir_core.index import number_of
from cbir_core.search import Hit, Query, Ranking, StudySet, search
from orthanc_cbir.engine.cases.reading import DiagnosisReader
from orthanc_cbir.engine.cases.text_index import MOST_MATCHES
from orthanc_cbir.engine.cases.text_updater import TextIndexUpdater
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.search.examples import ExampleResolver, ResolvedExample
from orthanc_cbir.engine.search.exclusions import QueryExclusions
from orthanc_cbir.engine.search.hit_filter import AuthorisedHit, HitFilter
from orthanc_cbir.engine.search.request import Search
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.files import Files

logger = logging.getLogger(__name__)

_CHECKS_FOR_BEST = 2000
_CATCH_UP_SECONDS, _BACKLOG_SECONDS = 2, 0.25


@dataclass(frozen=True)
class ResultPage:
    method: str
    ranking: Ranking
    like: list[ResolvedExample]
    unlike: list[ResolvedExample]
    hits: list[tuple[Hit, AuthorisedHit]]
    pending: int
    complete: bool
    more: bool


class Searcher:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        files: Files,
        decoders: Decoders,
        live: Callable[[], Pipeline],
        diagnoses: DiagnosisReader,
        texts: TextIndexUpdater,
    ) -> None:
        """`live` gives the pipeline whose index answers."""
        self._settings, self._archive, self._files = settings, archive, files
        self._decoders, self._live, self._diagnoses, self._texts = decoders, live, diagnoses, texts

    def search(self, caller: Caller, request: Search) -> ResultPage:
        by_words = request.text or request.labels or request.diagnosed
        words_are_current = not by_words or (
            self._texts.catch_up(_CATCH_UP_SECONDS)
            and self._texts.catch_up(_BACKLOG_SECONDS, and_backlog=True)
        )
        pipeline = self._live()
        index = pipeline.generation.index
        if pipeline.generation.is_format_1 and (request.filter.planes or request.filter.weightings):
            message = "Plane and Weighting can be used once the index has been rebuilt."
            raise ApiError(503, "Unavailable", f"{message} That is under way.")
        resolver = ExampleResolver(
            self._archive, self._files, self._decoders, pipeline, caller, request
        )
        like, unlike = (
            list(map(resolver.resolve, refs)) for refs in (request.like, request.unlike)
        )
        origins = [example.origin for example in like + unlike]
        exclusions = QueryExclusions(self._archive, index, origins, self._settings.identifies)
        query = Query(
            like=[each.example for each in like],
            unlike=[each.example for each in unlike],
            relevance=self._relevance(caller, request.text),
            filter=replace(request.filter, studies=self._diagnosed_studies(request)),
            level=request.level,
            excluded_studies=exclusions.own_studies,
            ranking=request.ranking,
            fold_copies=not request.include_copies,
        )
        hit_filter = HitFilter(
            *(request, caller, pipeline.generation, exclusions, self._diagnoses, self._texts.index),
            on_stale=lambda instance: pipeline.changes.report_events([], [instance]),
            seconds=self._settings.SearchSeconds,
        )
        end = request.offset + request.limit
        result = search(
            index,
            query,
            end + 1,
            hit_filter=hit_filter,
            labels=lambda hit: hit_filter.authorised[hit.instance].diagnosis.labels,
            is_diagnosed=hit_filter.is_diagnosed,
            out_of_budget=hit_filter.is_budget_spent,
        )
        hits = sorted(result.hits[request.offset : end], key=lambda hit: -hit.score)
        saw_all = result.complete and len(query.relevance or ()) < MOST_MATCHES
        page = ResultPage(
            *(pipeline.method.name, result.ranking, like, unlike),
            hits=[(hit, hit_filter.authorised[hit.instance]) for hit in hits],
            pending=pipeline.reconciler.counts()[State.PENDING],
            complete=words_are_current and (saw_all or len(result.hits) >= end),
            more=len(result.hits) > end,
        )
        _audit(caller, request, page)
        return page

    def _relevance(self, caller: Caller, text: str) -> dict[int, float] | None:
        """Each matching study's BM25, as a share of the best that the caller may read.

        A share of the overall best would reveal that a forbidden study matches better.
        """
        if not text:
            return None
        matches = self._texts.index.matching(text)
        readable = (s for study, s in islice(matches, _CHECKS_FOR_BEST) if caller.study(study))
        best = next(readable, None) or min((score for _, score in matches), default=1.0)
        return {number_of(study): min(score / best, 1.0) for study, score in matches}

    def _diagnosed_studies(self, request: Search) -> StudySet | None:
        wanted = request.labels or request.diagnosed
        return StudySet(self._texts.index.diagnosed(request.labels)) if wanted else None


def _audit(caller: Caller, request: Search, page: ResultPage) -> None:
    """Log the search, by Orthanc's identifiers only. What was typed might be a name."""
    line: dict[str, object] = {"User": caller.user}
    for name, examples in ("Like", page.like), ("Unlike", page.unlike):
        if examples:
            line[name] = [
                {
                    "Study": e.study.id,
                    "Instances": list(dict.fromkeys(i.instance for i in e.images)),
                }
                if e.study
                else "Upload"
                for e in examples
            ]
    if request.text:
        line["Text"] = True
    line["Shown"] = list(dict.fromkeys(authorised.study.id for _, authorised in page.hits))
    logger.info("Search %s", json.dumps(line))
