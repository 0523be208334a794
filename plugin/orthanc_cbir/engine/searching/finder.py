"""One search, from request to answer."""

import json
import logging
from itertools import islice

import numpy as np

from cbir_core.index import number_of
from cbir_core.search import Example, Level, Query, Ranking, StudySet, search
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.diagnoses.catalogue import MOST_MATCHES, Catalogue
from orthanc_cbir.engine.indexing.ledger import State
from orthanc_cbir.engine.indexing.pipeline import Pipeline, Site
from orthanc_cbir.engine.searching.answer import SearchAnswer, UsedQuery
from orthanc_cbir.engine.searching.examples import Examples, Resolved
from orthanc_cbir.engine.searching.judge import Judge
from orthanc_cbir.engine.searching.kin import Kin
from orthanc_cbir.engine.searching.links import find_links
from orthanc_cbir.engine.searching.presenter import Presenter
from orthanc_cbir.engine.searching.request import SearchFilter, SearchRequest
from orthanc_cbir.engine.workers.decoders import Decoders

logger = logging.getLogger(__name__)

_LOOKS_FOR_BEST = 2000
_CATCH_UP_SECONDS = 2


def find_similar(
    site: Site, pipeline: Pipeline, decoders: Decoders, caller: Caller, request: SearchRequest
) -> SearchAnswer:
    by_words = (request.Text or "").strip() or request.Filter.Labels or request.Filter.Diagnosed
    words_are_current = not by_words or site.librarian.catch_up(_CATCH_UP_SECONDS)
    index, catalogue = pipeline.generation.index, site.librarian.catalogue
    disliked = [specimen.model_copy(update={"Feedback": True}) for specimen in request.Unlike]
    examples = Examples(site, pipeline, decoders, caller, len(request.Like) + len(disliked))
    like, unlike = (list(map(examples.resolve, given)) for given in (request.Like, disliked))
    kin = Kin(
        site.archive, index, [each.origin for each in like + unlike], site.settings.identifies
    )
    query = Query(
        like=[_example(each, pipeline, request) for each in like],
        unlike=[_example(each, pipeline, request) for each in unlike],
        relevance=_relevance(catalogue, caller, request.Text or ""),
        filter=request.Filter.parsed(_diagnosed(catalogue, request.Filter)),
        level=Level(request.Level),
        excluded_studies=kin.own_studies,
        ranking=Ranking(request.Ranking),
    )
    judge = Judge(site, pipeline, caller, kin, request)
    end = request.Offset + request.Limit
    outcome = search(
        index,
        query,
        end + 1,
        judge=judge,
        labels=lambda hit: judge.cleared[hit.instance].diagnosis.labels,
        spent=judge.spent,
    )
    page = sorted(outcome.hits[request.Offset : end], key=lambda hit: -hit.score)
    saw_all = outcome.complete and len(query.relevance or ()) < MOST_MATCHES

    presenter = Presenter(
        caller, find_links(site.archive, site.settings), request.Text, site.librarian.masker
    )
    used = {
        "Like": list(map(presenter.example, like, query.like)),
        "Unlike": list(map(presenter.example, unlike, query.unlike)),
    }
    answer = SearchAnswer(
        Method=pipeline.method.name,
        Ranking=outcome.ranking.value,
        Query=UsedQuery.model_validate(dict(request) | used),
        Pending=pipeline.counts()[State.PENDING],
        Complete=words_are_current and (saw_all or len(outcome.hits) >= end),
        More=len(outcome.hits) > end,
        Results=[presenter.result(hit, judge.cleared[hit.instance]) for hit in page],
    )
    _audit(caller, answer)
    return answer


def _example(resolved: Resolved, pipeline: Pipeline, request: SearchRequest) -> Example:
    images = resolved.images
    return Example(
        np.stack([image.features for image in images]),
        [None if request.Filter.Modality else image.partition for image in images],
        resolved.region if pipeline.method.has_regions else None,
        [image.partition for image in images],
    )


def _relevance(catalogue: Catalogue, caller: Caller, text: str) -> dict[int, float] | None:
    """BM25 as a share of the best that the caller may read, so that no score tells of a better."""
    if not text.strip():
        return None
    matches = catalogue.matching(text)
    readable = (score for study, score in islice(matches, _LOOKS_FOR_BEST) if caller.study(study))
    best = next(readable, None) or min((score for _, score in matches), default=1.0)
    return {number_of(study): min(score / best, 1.0) for study, score in matches}


def _diagnosed(catalogue: Catalogue, wanted: SearchFilter) -> StudySet | None:
    if not (wanted.Labels or wanted.Diagnosed):
        return None
    return StudySet(catalogue.diagnosed(wanted.Labels or []))


def _audit(caller: Caller, answer: SearchAnswer) -> None:
    """Orthanc's identifiers only, which are hashes. What was typed might be a name."""
    line: dict[str, object] = {"User": caller.user}
    for name, examples in ("Like", answer.Query.Like), ("Unlike", answer.Query.Unlike):
        if examples:
            line[name] = [
                {"Study": e.Study, "Instances": list(dict.fromkeys(i.Instance for i in e.Images))}
                if e.Study
                else "Upload"
                for e in examples
            ]
    if answer.Query.Text:
        line["Text"] = True
    line["Shown"] = list(dict.fromkeys(result.Study for result in answer.Results))
    logger.info("Search %s", json.dumps(line))
