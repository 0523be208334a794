"""The administrator's routes. The host has checked who is calling."""

from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from orthanc_cbir.engine.api.context import TheCaller, TheEngine
from orthanc_cbir.engine.api.status import Status, known_status
from orthanc_cbir.engine.indexing import ledger
from orthanc_cbir.engine.learner import Learning
from orthanc_cbir.engine.searching.answer import Answer

router = APIRouter(prefix="/cbir/admin", tags=["Administration"])

_MOST_LOOKED_AT = 5000


@router.post("/pause")
def pause(engine: TheEngine) -> Status:
    """Stop encoding, until `resume`. Searches are answered and deletions followed meanwhile."""
    engine.set_paused(True)
    return known_status(engine)


@router.post("/resume")
def resume(engine: TheEngine) -> Status:
    engine.set_paused(False)
    return known_status(engine)


@router.post("/reconcile")
def reconcile(engine: TheEngine) -> Status:
    """Begin to compare the index with the whole archive."""
    engine.reconcile()
    return known_status(engine)


@router.post("/reindex")
def reindex(engine: TheEngine) -> Status:
    """Begin to encode everything again, beside the index that answers."""
    engine.keeper.rebuild()
    return known_status(engine)


@router.post("/retry")
def retry(engine: TheEngine) -> Status:
    """Try the failed instances again."""
    for pipeline in engine.keeper.pipelines:
        with pipeline.generation.ledger() as view:
            failed = list(view.problems(ledger.State.FAILED))
        pipeline.generation.requeue(failed)
    return known_status(engine)


@router.post("/learn")
def learn(engine: TheEngine) -> Learning:
    """Learn from the labels, and answer when the result is in force."""
    return engine.learner.learn()


@router.post("/unlearn")
def unlearn(engine: TheEngine) -> Learning:
    """Go back to visual similarity, and do not learn again until `learn` is called."""
    return engine.learner.undo()


@router.get("/learning")
def learning(engine: TheEngine) -> Learning:
    """What was learnt last."""
    return engine.learner.report()


class Problem(Answer):
    Instance: str
    State: ledger.State
    Reason: str


class Problems(Answer):
    Items: list[Problem]
    Next: int | None
    """The `since` of the next page, or null after the last."""


@router.get("/problems")
def problems(
    engine: TheEngine,
    caller: TheCaller,
    state: Literal["Failed", "Skipped"] | None = None,
    since: Annotated[int, Query(ge=0, lt=2**40)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Problems:
    """The failed and then the skipped instances that the caller may read, with the reasons."""
    generation = engine.keeper.live.generation
    states = [ledger.State(name) for name in ([state] if state else ["Failed", "Skipped"])]
    with generation.ledger() as view:
        listed = list(
            islice(chain(*map(view.problems, states)), since, since + _MOST_LOOKED_AT + 1)
        )
    items: list[Problem] = []
    for place, instance in enumerate(listed):
        if len(items) == limit or place == _MOST_LOOKED_AT:
            return Problems(Items=items, Next=since + place)
        if (entry := generation.entry(instance)) and caller.instance(instance):
            items.append(Problem(Instance=instance, State=entry.state, Reason=entry.reason))
    return Problems(Items=items, Next=None)
