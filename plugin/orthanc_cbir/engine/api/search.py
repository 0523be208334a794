"""The routes that search."""

import time
from collections import Counter
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BeforeValidator

from orthanc_cbir.engine.api.context import Limit, OrthancId, TheCaller
from orthanc_cbir.engine.api.presenter import Presenter
from orthanc_cbir.engine.api.schemas.search_answer import SearchAnswer
from orthanc_cbir.engine.api.schemas.search_request import LevelName, RankingName, SearchRequest
from orthanc_cbir.engine.search.searcher import Searcher


def _options(
    limit: Limit = 20,
    level: Annotated[LevelName, BeforeValidator(str.capitalize), Query()] = "Study",
    ranking: Annotated[RankingName, BeforeValidator(str.capitalize), Query()] = "Balanced",
) -> dict[str, Any]:
    return {"Limit": limit, "Level": level, "Ranking": ranking}


Options = Annotated[dict[str, Any], Depends(_options)]


def routes(searcher: Searcher, presenter: Presenter, metrics: Counter[str]) -> APIRouter:
    router = APIRouter(tags=["Search"])

    @router.post("/cbir/search")
    def search(request: SearchRequest, caller: TheCaller) -> SearchAnswer:
        """Find the cases most like the examples, among those that the caller may read."""
        began = time.monotonic()
        page = searcher.search(caller, request.parsed(), request.CountUpTo)
        answer = presenter.answer(request, page, caller.viewers)
        metrics.update(searches=1, search_milliseconds=round(1000 * (time.monotonic() - began)))
        return answer

    def by_example(key: str, identifier: str, options: Options, caller: TheCaller) -> SearchAnswer:
        return search(
            SearchRequest.model_validate({"Like": [{key: identifier}], **options}), caller
        )

    @router.get("/instances/{id}/similar")
    def similar_to_instance(
        instance: OrthancId, options: Options, caller: TheCaller
    ) -> SearchAnswer:
        return by_example("Instance", instance, options, caller)

    @router.get("/series/{id}/similar")
    def similar_to_series(series: OrthancId, options: Options, caller: TheCaller) -> SearchAnswer:
        return by_example("Series", series, options, caller)

    @router.get("/studies/{id}/similar")
    def similar_to_study(study: OrthancId, options: Options, caller: TheCaller) -> SearchAnswer:
        return by_example("Study", study, options, caller)

    return router
