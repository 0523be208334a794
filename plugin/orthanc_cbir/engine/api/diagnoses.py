"""The routes that read and write diagnoses. The host has checked who may write at all."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from orthanc_cbir.engine.api.context import Limit, Since, TheCaller
from orthanc_cbir.engine.api.reports import shown
from orthanc_cbir.engine.api.schemas import diagnoses as schemas
from orthanc_cbir.engine.api.versions import (
    IfMatch,
    StudyUid,
    WhosePatient,
    etag,
    masked,
    past_version,
    revisions,
)
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records import notes
from orthanc_cbir.engine.records.access import Access, Records
from orthanc_cbir.engine.records.record import Record
from orthanc_cbir.engine.records.subject import reason

_ONE = "/cbir/diagnoses/{StudyInstanceUID}"


def routes(records: Records) -> APIRouter:
    router = APIRouter(tags=["Diagnoses"])

    @router.get(_ONE)
    def get_diagnosis(uid: StudyUid, caller: TheCaller, response: Response) -> schemas.Record:
        """The diagnosis of a study that is stored, and that the caller may read."""
        access = Access(records, caller)
        tag = etag(notes.newest(access, uid))  # first, so that a write in between makes it stale
        case = notes.open_case(access, uid)
        mask, hide = access.masker(case.study), access.anonymiser(case.study)
        if not (case.labels or case.texts or case.codes):
            raise ApiError(
                404, "NoDiagnosis", "The study has no diagnosis.", tag if case.notes else None
            )
        own, text = None, "\n\n".join(case.texts)
        if case.notes:
            hidden = dict(masked(case.note.labels, case.note.text, hide))
            check = case.notes[0].subject.patient_id
            own = schemas.Diagnosis.model_construct(**hidden, PatientID=check or None)
        response.headers.update(tag)
        return schemas.Record(
            **dict(masked(case.labels, text, hide)),
            Masked=masked(case.labels, text, mask),
            Reports=[shown(each, hide) for each in case.reports],
            MaskedReports=[shown(each, mask) for each in case.reports],
            MaskedNote=mask(case.note.text),
            Sources=schemas.BySource(
                Given=own,
                Reports=hide("\n\n".join(case.report_texts)),
                OrthancLabels=list(case.orthanc_labels),
            ),
        )

    @router.put(_ONE)
    def put_diagnosis(
        uid: StudyUid,
        body: schemas.Diagnosis,
        caller: TheCaller,
        response: Response,
        if_match: IfMatch = None,
    ) -> schemas.Written:
        """Replace what was given for a study, before or after its images arrive."""
        access = Access(records, caller)
        sent = notes.Submission(uid, body.Labels, body.Text, body.PatientID or "")
        return _answer(access, notes.put(access, sent, revisions(if_match)), response)

    @router.delete(_ONE)
    def delete_diagnosis(
        uid: StudyUid, caller: TheCaller, whose: WhosePatient = None, if_match: IfMatch = None
    ) -> dict[str, str]:
        """Erase what was given for one patient, with its history. The other sources stay."""
        notes.erase(Access(records, caller), uid, whose, revisions(if_match))
        return {}

    @router.get(f"{_ONE}/history")
    def diagnosis_history(uid: StudyUid, caller: TheCaller) -> schemas.History:
        """Every version of what was given, with who wrote it and when."""
        case = notes.open_case(access := Access(records, caller), uid)
        maskers = access.masker(case.study), access.anonymiser(case.study)
        versions = [
            past_version(version, place == 0, *maskers)
            for place, version in enumerate(notes.history(access, case))
        ]
        return schemas.History(Versions=versions)

    @router.post(f"{_ONE}/restore")
    def restore_diagnosis(
        uid: StudyUid,
        body: schemas.Restoration,
        caller: TheCaller,
        response: Response,
        if_match: IfMatch = None,
    ) -> schemas.Written:
        """Undo an overwrite, by writing an earlier version again."""
        access = Access(records, caller)
        return _answer(
            access, notes.restore(access, uid, body.Revision, revisions(if_match)), response
        )

    @router.post("/cbir/diagnoses")
    def put_diagnoses(batch: schemas.Batch, caller: TheCaller) -> schemas.WrittenRows:
        """Many at once, by UID or accession number. A refused row stops no other."""
        rows = [row.parsed(caller.user) for row in batch.Rows]
        results = notes.patch_all(access := Access(records, caller), rows, dry_run=batch.DryRun)
        return schemas.WrittenRows(Rows=[_written_row(access, each) for each in results])

    @router.get("/cbir/admin/diagnoses")
    def list_diagnoses(
        caller: TheCaller,
        state: Literal["Conflict"] | None = None,
        after: Annotated[str, Query(max_length=256)] = "",
        since: Since = 0,
        limit: Limit = 100,
    ) -> schemas.Listing:
        """All that was given, also for absent studies; or only what is withheld."""
        access, uids = Access(records, caller), records.store.note_uids(after, since, limit, state)
        found = [notes.exported(access, uid) for uid in uids]
        items = [_listed(note) for each in found for note in each or []]
        return schemas.Listing(
            Items=[item for item in items if state in (None, item.State)],
            Forbidden=found.count(None),
            Next=since + limit if len(uids) == limit else None,
            NextAfter=uids[-1] if len(uids) == limit else None,
        )

    return router


def _written(note: Record) -> schemas.Written:
    return schemas.Written(
        StudyInstanceUID=note.subject.study_uid,
        State=note.placement.state,
        Reason=reason(note.kind, note.placement.conflict),
    )


def _answer(access: Access, note: Record, response: Response) -> schemas.Written:
    response.headers.update(etag(notes.newest(access, note.subject.study_uid)))
    return _written(note)


def _written_row(
    access: Access, result: tuple[Record, Record | None] | ApiError
) -> schemas.WrittenRow:
    if isinstance(result, ApiError):
        return schemas.WrittenRow(
            StudyInstanceUID=None, State="Refused", Reason=str(result).rstrip(".")
        )
    note, before = result
    row = schemas.WrittenRow(**dict(_written(note)), Change="Added")
    if before:
        row.Change = "Unchanged" if before.version.says_the_same(note.version) else "Replaced"
        for study in filter(None, map(access.studies.study, note.placement.shown)):
            if row.Change == "Replaced":
                row.Replaced = masked(
                    before.version.labels, before.version.text, access.anonymiser(study)
                )
    return row


def _listed(note: Record) -> schemas.Listed:
    return schemas.Listed(
        **dict(_written(note)),
        Labels=list(note.version.labels),
        Text=note.version.text,
        PatientID=note.subject.patient_id or None,
        Author=note.version.signature.author,
        Time=note.version.signature.time,
    )
