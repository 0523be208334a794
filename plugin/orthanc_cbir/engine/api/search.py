"""The routes that search."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import BeforeValidator

from orthanc_cbir.engine.api.context import OrthancId, TheCaller, TheEngine
from orthanc_cbir.engine.searching.answer import SearchAnswer
from orthanc_cbir.engine.searching.finder import find_similar
from orthanc_cbir.engine.searching.request import (
    MAX_RESULTS,
    LevelName,
    RankingName,
    SearchRequest,
    Specimen,
)

router = APIRouter(tags=["Search"])


@router.post("/cbir/search")
def search(request: SearchRequest, engine: TheEngine, caller: TheCaller) -> SearchAnswer:
    """Find the cases most like the examples, among those that the caller may read."""
    began = time.monotonic()
    answer = find_similar(engine.site, engine.keeper.live, engine.query_decoders, caller, request)
    engine.tallies.update(searches=1, search_milliseconds=round(1000 * (time.monotonic() - began)))
    return answer


class Shortcut:
    """A search by one stored example, with defaults."""

    def __init__(
        self,
        engine: TheEngine,
        caller: TheCaller,
        limit: Annotated[int, Query(ge=1, le=MAX_RESULTS)] = 20,
        level: Annotated[LevelName, BeforeValidator(str.capitalize), Query()] = "Study",
        ranking: Annotated[RankingName, BeforeValidator(str.capitalize), Query()] = "Balanced",
    ) -> None:
        self._engine, self._caller, self._limit, self._level = engine, caller, limit, level
        self._ranking = ranking

    def run(self, specimen: Specimen) -> SearchAnswer:
        request = SearchRequest(
            Like=[specimen], Limit=self._limit, Level=self._level, Ranking=self._ranking
        )
        return search(request, self._engine, self._caller)


TheShortcut = Annotated[Shortcut, Depends()]


@router.get("/instances/{id}/similar")
def similar_to_instance(instance: OrthancId, shortcut: TheShortcut) -> SearchAnswer:
    return shortcut.run(Specimen(Instance=instance))


@router.get("/series/{id}/similar")
def similar_to_series(series: OrthancId, shortcut: TheShortcut) -> SearchAnswer:
    return shortcut.run(Specimen(Series=series))


@router.get("/studies/{id}/similar")
def similar_to_study(study: OrthancId, shortcut: TheShortcut) -> SearchAnswer:
    return shortcut.run(Specimen(Study=study))
