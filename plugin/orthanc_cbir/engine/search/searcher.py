"""Runs one search, from its request to the page of authorised hits."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from cbir_core.index import number_of
from cbir_core.search import Level, Query, Ranking, SearchResult, StudySet, search
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.learning.estimates import estimates_of
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.records.finding_source import FindingSource
from orthanc_cbir.engine.search.anatomies import anatomies
from orthanc_cbir.engine.search.cards import Card, Cards
from orthanc_cbir.engine.search.describer import ExampleDescriber
from orthanc_cbir.engine.search.differential import Differential, differential
from orthanc_cbir.engine.search.examples import ExampleResolver, ResolvedExample
from orthanc_cbir.engine.search.exclusions import QueryExclusions
from orthanc_cbir.engine.search.freshness import Freshness
from orthanc_cbir.engine.search.hit_filter import HitFilter
from orthanc_cbir.engine.search.nearest import Case, close_from, one_for_each_patient
from orthanc_cbir.engine.search.pictures import PictureChooser
from orthanc_cbir.engine.search.request import Search
from orthanc_cbir.engine.search.second_look import SecondLooks
from orthanc_cbir.engine.search.total import CaseCounter, Total
from orthanc_cbir.engine.search.words import WordSearch
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.text.cases import CaseReader
from orthanc_cbir.engine.text.index import label_key
from orthanc_cbir.engine.text.updater import TextIndexUpdater
from orthanc_cbir.engine.text.words import MOST_MATCHES
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.files import Files

logger = logging.getLogger(__name__)

_CATCH_UP_SECONDS, _BACKLOG_SECONDS = 2, 0.25


@dataclass(frozen=True)
class ResultPage:
    method: str
    ranking: Ranking
    like: list[ResolvedExample]
    unlike: list[ResolvedExample]
    hits: list[Card]
    differential: Differential
    tiles: list[Card]
    """One for each of the differential's."""
    pending: int
    complete: bool
    more: bool
    total: Total | None
    """None with an example, which every case fits more or less."""
    mark_matched: bool | None
    """Whether any hit up to the end of this page has a box. None without a mark."""
    text_matched: bool | None
    """Whether any hit up to the end of this page has the words. None without words."""
    suggestion: str | None
    knows_patient: bool
    reader: CaseReader


class Searcher:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        files: Files,
        decoders: Decoders,
        live: Callable[[], Pipeline],
        reader: Callable[[Caller], CaseReader],
        texts: TextIndexUpdater,
        findings: FindingSource,
    ) -> None:
        """`live` gives the pipeline whose index answers."""
        self._settings, self._archive, self._live = settings, archive, live
        self._reader, self._texts, self._findings = reader, texts, findings
        self._describer = ExampleDescriber(files, decoders)
        self._second_looks = SecondLooks(files, decoders)
        self._diagnosed: tuple[object, StudySet | None] = None, None
        """The text index's last list and its set, which is slow to make for a large archive."""

    def chooser(self, caller: Caller) -> PictureChooser:
        return self._chooser(self._live(), self._reader(caller))

    def _chooser(self, pipeline: Pipeline, reader: CaseReader) -> PictureChooser:
        estimates = estimates_of(pipeline, self._texts.index)
        return PictureChooser(pipeline.generation, estimates, reader, self._settings.lexicon)

    def search(self, caller: Caller, request: Search, count_up_to: int = 0) -> ResultPage:
        by_words = request.names_a_diagnosis or request.diagnosed
        words_are_current = not by_words or (
            self._texts.catch_up(_CATCH_UP_SECONDS)
            and self._texts.catch_up(_BACKLOG_SECONDS, and_backlog=True)
        )
        pipeline, reader = self._live(), self._reader(caller)
        index = pipeline.generation.index
        _require_filters(pipeline, request)
        chooser = self._chooser(pipeline, reader)
        resolver = ExampleResolver(
            reader.access.studies,
            self._describer,
            self._findings,
            *(chooser, pipeline, caller, request, self._settings.identifies),
        )
        examples = resolver.resolve_all([*request.like, *request.unlike])
        like, unlike = examples[: len(request.like)], examples[len(request.like) :]
        liked, unliked = ([p for each in side for p in each.parts] for side in (like, unlike))
        is_marked = any(each.example.mark is not None for each in liked)
        updater = pipeline.findings if is_marked or request.filter.marked else None
        if updater:  # or a finding that was just erased would still stand for its image
            updater.catch_up(_BACKLOG_SECONDS)
        origins = [origin for example in like + unlike for origin in example.origins]
        exclusions = QueryExclusions(self._archive, index, origins, self._settings.identifies)
        words = WordSearch(request.text, caller, self._texts.index, reader)
        query = Query(
            like=[each.example for each in liked],
            unlike=[each.example for each in unliked],
            relevance=words.relevance(),
            level=request.level,
            excluded_studies=exclusions.own_studies,
            ranking=request.ranking,
            fold_copies=not request.include_copies,
            normal_studies=self._texts.index.normal() if is_marked else (),
            guarded_studies=frozenset(
                map(number_of, updater.backlog.annotated() if updater else ())
            ),
        )
        freshness = Freshness(
            pipeline.generation,
            lambda instance: pipeline.changes.report_events([], [instance]),
            self._findings,
            updater,
        )
        deadline = time.monotonic() + self._settings.SearchSeconds
        counter = CaseCounter(count_up_to)

        def run(request: Search, query: Query, wanted: int) -> tuple[SearchResult, HitFilter]:
            hit_filter = HitFilter(
                *(request, caller, freshness, exclusions, reader),
                seconds=deadline - time.monotonic(),
            )
            studies = self._studies(request, exclusions, bool(updater))
            result = search(
                index,
                replace(query, filter=replace(request.filter, studies=studies)),
                wanted,
                hit_filter=hit_filter,
                look_ahead=hit_filter.look_ahead,
                library=updater.library if updater else None,
                # A model knows labels by their keys.
                labels=lambda hit: map(label_key, hit_filter.authorised(hit).counted_labels.names),
                are_read=lambda hit: hit_filter.authorised(hit).counted_labels.are_read,
                is_diagnosed=lambda hit: hit_filter.authorised(hit).is_diagnosed,
                is_normal=lambda hit: reader.is_normal(hit_filter.authorised(hit).study),
                second_look=self._second_looks.of(pipeline, liked, hit_filter),
                out_of_budget=lambda: hit_filter.is_budget_spent() or counter.is_out_of_time(),
            )
            return result, hit_filter

        end = request.offset + request.limit
        result, hit_filter = run(request, query, end + 1)
        hits = sorted(result.hits[request.offset : end], key=lambda hit: -hit.score)
        cases = [Case(hit, hit_filter.authorised(hit)) for hit in hits]
        suggestion = words.suggestion(hit_filter.is_budget_spent)
        nearest: list[Case] = []
        generation, patient_of = pipeline.generation, reader.access.studies.patient_of
        if like:
            plain, taken = result, hit_filter
            if not result.by_looks or request.names_a_diagnosis or request.level is not Level.STUDY:
                # Words and labels would put the diagnosis that they name at the top of the tally.
                by_looks = replace(query, relevance=None, level=Level.STUDY, ranking=Ranking.LOOKS)
                plain, taken = run(replace(request, text="", labels=(), normal=False), by_looks, 0)
            found = (Case(hit, taken.authorised(hit)) for hit in plain.by_looks or ())
            nearest = one_for_each_patient(found, patient_of)
            least = close_from(generation, self._archive, query, nearest, self._settings.identifies)
            cases, nearest = ([case.judged(least) for case in each] for each in (cases, nearest))
        peers = partial(anatomies, generation, self._texts.index, query, request, patient_of)
        has_every_match = len(query.relevance or ()) < MOST_MATCHES
        saw_all = result.complete and has_every_match
        tally = differential(nearest, reader, peers)
        shown = [*cases, *(tile.cases[0] for tile in tally.tiles)]
        cards = Cards(generation, chooser, request, like, shown)
        tasks = [partial(cards.of_result, each) for each in cases]
        for each in tally.tiles:
            label = None if each is tally.normal else each.label
            tasks.append(partial(cards.of_tile, each.cases[0], label))
        chosen = caller.together(tasks)
        total = None if like else counter.count(result, end + 1, hit_filter.is_budget_spent)
        if total and not (words_are_current and has_every_match):
            total = replace(total, is_exact=False)
        page = ResultPage(
            *(pipeline.method.name, result.ranking, like, unlike),
            hits=chosen[: len(cases)],
            differential=tally,
            tiles=chosen[len(cases) :],
            pending=pipeline.reconciler.counts()[State.PENDING]
            + pipeline.finding_counts()[State.PENDING],
            complete=words_are_current and (saw_all or len(result.hits) >= end),
            more=len(result.hits) > end,
            total=total,
            mark_matched=any(hit.region for hit in result.hits[:end]) if is_marked else None,
            text_matched=words.are_in_any(
                hit_filter.authorised(hit).study.id for hit in result.hits[:end]
            ),
            suggestion=suggestion,
            knows_patient=exclusions.knows_patient,
            reader=reader,
        )
        _audit(caller, request, page)
        return page

    def _studies(
        self, request: Search, exclusions: QueryExclusions, among_findings: bool
    ) -> StudySet | None:
        """The only studies that the hit filter might take. None if that is any."""
        if request.only_same_patient:
            return StudySet(exclusions.patient_studies())
        if request.normal:
            numbers = self._texts.index.normal()
        elif request.labels or request.diagnosed:
            numbers = self._texts.index.diagnosed(request.labels, or_noted=among_findings)
        else:
            return None
        if (known := self._diagnosed)[0] is not numbers:
            known = self._diagnosed = numbers, StudySet(numbers)
        return known[1]


def _require_filters(pipeline: Pipeline, request: Search) -> None:
    """Refuse a filter that the index that answers knows nothing of."""
    if request.filter.marked and not pipeline.findings:
        message = f"Filter.Marked cannot be used: {pipeline.method.name} does not search findings."
        raise ApiError(400, "BadRequest", message)


def _audit(caller: Caller, request: Search, page: ResultPage) -> None:
    """Log the search, by Orthanc's identifiers only. What was typed might be a name."""
    line = caller.audited
    for name, examples in ("Like", page.like), ("Unlike", page.unlike):
        if examples:
            line[name] = [
                {
                    "Study": e.studies[0].id,
                    "Instances": list(dict.fromkeys(i.instance for p in e.parts for i in p.images)),
                }
                if e.studies
                else "Upload"
                for e in examples
            ]
    if request.text:
        line["Text"] = True
    shown = [card.case for card in (*page.hits, *page.tiles)]
    line["Shown"] = list(dict.fromkeys(case.authorised.study.id for case in shown))
    logger.info("Search %s", json.dumps(line))
