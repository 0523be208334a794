"""One search, from request to answer."""

import json
import logging
import time

import numpy as np

from cbir_core.search import Example, Level, Query, search
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.indexing.ledger import State
from orthanc_cbir.engine.indexing.pipeline import Pipeline, Site
from orthanc_cbir.engine.searching.answer import SearchAnswer, UsedQuery
from orthanc_cbir.engine.searching.examples import Examples, Resolved
from orthanc_cbir.engine.searching.judge import Judge
from orthanc_cbir.engine.searching.kin import Kin
from orthanc_cbir.engine.searching.presenter import Presenter
from orthanc_cbir.engine.searching.request import SearchRequest
from orthanc_cbir.engine.workers.decoders import Decoders

logger = logging.getLogger(__name__)


def find_similar(
    site: Site, pipeline: Pipeline, decoders: Decoders, caller: Caller, request: SearchRequest
) -> SearchAnswer:
    index, settings = pipeline.generation.index, site.settings
    examples = Examples(site, pipeline, decoders, caller, len(request.Like))
    like = [examples.resolve(specimen) for specimen in request.Like]
    kin = Kin(site.archive, index, [e.origin for e in like], settings.PlaceholderPatientIds)
    query = Query(
        like=[_example(resolved, request) for resolved in like],
        filter=request.Filter.parsed(),
        level=Level(request.Level),
        excluded_studies=kin.own_studies,
    )
    judge = Judge(pipeline, caller, kin, request, time.monotonic() + settings.SearchSeconds)
    end = request.Offset + request.Limit
    outcome = search(index, query, end + 1, judge=judge, spent=judge.spent)
    page = sorted(outcome.hits[request.Offset : end], key=lambda hit: -hit.score)

    presenter = Presenter(caller, settings.PublicUrl)
    used = [presenter.example(r, list(e.partitions)) for r, e in zip(like, query.like, strict=True)]
    answer = SearchAnswer(
        Method=pipeline.method.name,
        Query=UsedQuery.model_validate(dict(request) | {"Like": used}),
        Pending=pipeline.counts()[State.PENDING],
        Complete=outcome.complete or len(outcome.hits) >= end,
        More=len(outcome.hits) > end,
        Results=[presenter.result(hit, judge.cleared[hit.instance]) for hit in page],
    )
    _audit(caller, like, answer)
    return answer


def _example(resolved: Resolved, request: SearchRequest) -> Example:
    images = resolved.images
    partitions = [None if request.Filter.Modality else image.partition for image in images]
    return Example(np.stack([image.features for image in images]), partitions)


def _audit(caller: Caller, like: list[Resolved], answer: SearchAnswer) -> None:
    """Orthanc's identifiers only, which are hashes."""
    line = {
        "User": caller.user,
        "Like": [
            {
                "Study": e.origin.study,
                "Instances": list(dict.fromkeys(i.instance for i in e.images)),
            }
            if e.origin.study
            else "Upload"
            for e in like
        ],
        "Shown": list(dict.fromkeys(result.Study for result in answer.Results)),
    }
    logger.info("Search %s", json.dumps(line))
