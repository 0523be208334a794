"""Reading and writing diagnoses. The host has checked who may write."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Path, Query, Response
from pydantic import Field

from orthanc_cbir.engine.api.context import TheCaller, TheEngine
from orthanc_cbir.engine.diagnoses import retention
from orthanc_cbir.engine.diagnoses.desk import Desk
from orthanc_cbir.engine.diagnoses.forms import (
    UID_PATTERN,
    Diagnosis,
    History,
    Listed,
    Record,
    Restoration,
    Row,
    Written,
    WrittenRow,
)
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.searching.answer import Answer
from orthanc_cbir.engine.searching.request import Body

router = APIRouter(tags=["Diagnoses"])

MOST_ROWS = 500
_CATCH_UP_SECONDS = 60

StudyUid = Annotated[str, Path(alias="StudyInstanceUID", pattern=UID_PATTERN)]
IfMatch = Annotated[str | None, Header(description="The ETag that the record must still have")]
Since = Annotated[int, Query(ge=0, lt=2**40)]
Limit = Annotated[int, Query(ge=1, le=1000)]


@router.get("/cbir/diagnoses/{StudyInstanceUID}")
def get_diagnosis(
    uid: StudyUid, engine: TheEngine, caller: TheCaller, response: Response
) -> Record:
    """The diagnosis of a study that is stored, and that the caller may read."""
    record, response.headers["ETag"] = Desk(engine.site, caller).read(uid)
    return record


@router.put("/cbir/diagnoses/{StudyInstanceUID}")
def put_diagnosis(
    uid: StudyUid,
    diagnosis: Diagnosis,
    engine: TheEngine,
    caller: TheCaller,
    response: Response,
    if_match: IfMatch = None,
) -> Written:
    """Replace what was given for a study, before or after its images arrive."""
    written, response.headers["ETag"] = Desk(engine.site, caller).write(uid, diagnosis, if_match)
    return written


@router.delete("/cbir/diagnoses/{StudyInstanceUID}")
def delete_diagnosis(
    uid: StudyUid, engine: TheEngine, caller: TheCaller, if_match: IfMatch = None
) -> dict[str, str]:
    """Erase what was given, with all its earlier versions. Reports and Orthanc's labels stay."""
    Desk(engine.site, caller).erase(uid, if_match)
    return {}


@router.get("/cbir/diagnoses/{StudyInstanceUID}/history")
def diagnosis_history(uid: StudyUid, engine: TheEngine, caller: TheCaller) -> History:
    """Every version of what was given, with who wrote it and when."""
    return Desk(engine.site, caller).history(uid)


@router.post("/cbir/diagnoses/{StudyInstanceUID}/restore")
def restore_diagnosis(
    uid: StudyUid,
    wanted: Restoration,
    engine: TheEngine,
    caller: TheCaller,
    response: Response,
    if_match: IfMatch = None,
) -> Written:
    """Undo an overwrite, by writing an earlier version again."""
    desk = Desk(engine.site, caller)
    written, response.headers["ETag"] = desk.restore(uid, wanted.Revision, if_match)
    return written


class Batch(Body):
    Rows: Annotated[list[Row], Field(max_length=MOST_ROWS)]
    DryRun: bool = False
    """Only say what would become of each row."""


class Receipt(Answer):
    Rows: list[WrittenRow]


@router.post("/cbir/diagnoses")
def put_diagnoses(batch: Batch, engine: TheEngine, caller: TheCaller) -> Receipt:
    """Many at once, by UID or accession number. A refused row stops no other."""
    return Receipt(Rows=Desk(engine.site, caller).write_rows(batch.Rows, dry_run=batch.DryRun))


class Listing(Answer):
    Items: list[Listed]
    Forbidden: int
    """How many were left out because the caller may not read their studies."""
    Next: int | None
    NextAfter: str | None
    """The `after` of the next page. Unlike `since`, it skips nothing when others are erased."""


@router.get("/cbir/admin/diagnoses")
def list_diagnoses(
    engine: TheEngine,
    caller: TheCaller,
    state: Literal["Conflict"] | None = None,
    after: Annotated[str, Query(max_length=256)] = "",
    since: Since = 0,
    limit: Limit = 100,
) -> Listing:
    """All that was given, also for absent studies; or only what is withheld."""
    librarian, desk = engine.site.librarian, Desk(engine.site, caller)
    uids = (librarian.catalogue.conflicts if state else librarian.store.page)(after, since, limit)
    found = list(map(desk.listed, uids))
    items = [item for listed in found for item in listed or [] if state in (None, item.State)]
    more = len(uids) == limit
    return Listing(
        Items=items,
        Forbidden=found.count(None),
        Next=since + limit if more else None,
        NextAfter=uids[-1] if more else None,
    )


class Purge(Body):
    AbsentDays: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    """Only those whose study has been absent for so long."""


class Purged(Answer):
    Erased: int


@router.post("/cbir/admin/purge")
def purge(engine: TheEngine, options: Purge | None = None) -> Purged:
    """Erase for good the diagnoses whose studies Orthanc does not hold."""
    # A study that has been given new UIDs must have been seen, or it would count as absent.
    librarian = engine.site.librarian
    caught_up = engine.keeper.live.follower.catch_up(_CATCH_UP_SECONDS)
    if not (caught_up and librarian.catch_up(_CATCH_UP_SECONDS, and_walk=True)):
        raise ApiError(503, "Busy", "The archive's changes are still being read. Try again later.")
    return Purged(
        Erased=retention.purge(engine.site.librarian, options.AbsentDays if options else 0)
    )
