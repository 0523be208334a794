"""How far indexing has come."""

import contextlib

from fastapi import APIRouter

from cbir_core.index import StoreError
from orthanc_cbir.engine.api.context import TheCaller, TheEngine
from orthanc_cbir.engine.background import Trouble
from orthanc_cbir.engine.engine import Engine
from orthanc_cbir.engine.indexing.ledger import State
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.searching.answer import Answer

router = APIRouter(tags=["Status"])

_CATCH_UP_SECONDS = 0.5


class Progress(Answer):
    """Counted in instances."""

    Method: str
    Runtime: str | None
    Indexed: int
    Pending: int
    """0 only when all that is stored so far is searchable, or has been skipped or has failed."""
    Skipped: int
    Failed: int
    Rate: float
    """Instances a second, over the last minute of work."""
    SecondsLeft: int | None
    Reconciling: bool
    Problem: str | None
    """What holds indexing up."""


class Status(Progress):
    Ready: bool
    """Whether every kind of search can be answered."""
    Paused: bool
    PendingText: int
    """Studies whose words and labels may not be found yet."""
    Rebuild: Progress | None
    """The index that is being built beside the one that answers."""


@router.get("/cbir/status")
def status(engine: TheEngine, _: TheCaller) -> Status:
    caught_up = False
    with contextlib.suppress(Trouble, StoreError):  # the follower reports these as its problem
        caught_up = engine.keeper.live.follower.catch_up(_CATCH_UP_SECONDS)
    engine.site.librarian.catch_up(_CATCH_UP_SECONDS)
    known = known_status(engine)
    return known if caught_up else known.model_copy(update={"Pending": max(known.Pending, 1)})


def known_status(engine: Engine) -> Status:
    """As of the last changes taken in."""
    live, *following = engine.keeper.pipelines
    progress = _progress(live)
    progress.Problem = progress.Problem or engine.keeper.loop.problem
    return Status(
        **dict(progress),
        Ready=live.encoder.problem is None and not live.lost,
        Paused=engine.site.paused(),
        PendingText=engine.site.librarian.pending,
        Rebuild=_progress(following[0]) if following else None,
    )


def _progress(pipeline: Pipeline) -> Progress:
    counts, rate = pipeline.counts(), pipeline.indexer.rate
    pending = counts[State.PENDING]
    return Progress(
        Method=pipeline.method.name,
        Runtime=pipeline.runtime,
        Indexed=counts[State.INDEXED],
        Pending=pending,
        Skipped=counts[State.SKIPPED],
        Failed=counts[State.FAILED],
        Rate=round(rate, 1),
        SecondsLeft=round(pending / rate) if rate else None if pending else 0,
        Reconciling=pipeline.reconciler.in_doubt,
        Problem=pipeline.problem,
    )
