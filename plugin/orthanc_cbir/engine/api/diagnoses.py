"""The routes that read and write diagnoses. The host has checked who may write at all."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from orthanc_cbir.engine.api.context import Limit, Since, TheCaller
from orthanc_cbir.engine.api.reports import shown
from orthanc_cbir.engine.api.schemas import diagnoses as schemas
from orthanc_cbir.engine.api.versions import (
    IfMatch,
    StudyUid,
    etag,
    masked,
    past_version,
    revisions,
)
from orthanc_cbir.engine.cases.reading import DiagnosisReader, Placement
from orthanc_cbir.engine.cases.writing import DiagnosisWriter, Receipt, Submission
from orthanc_cbir.engine.errors import ApiError

_ONE = "/cbir/diagnoses/{StudyInstanceUID}"


def routes(reader: DiagnosisReader, writer: DiagnosisWriter) -> APIRouter:
    router = APIRouter(tags=["Diagnoses"])

    @router.get(_ONE)
    def get_diagnosis(uid: StudyUid, caller: TheCaller, response: Response) -> schemas.Record:
        """The diagnosis of a study that is stored, and that the caller may read."""
        opened = reader.open(caller, uid)
        diagnosis, hide, tag = opened.diagnosis, opened.anonymise, etag(opened.revision)
        if not (diagnosis.labels or diagnosis.text or diagnosis.codes):
            headers = tag if diagnosis.given else None
            raise ApiError(404, "NoDiagnosis", "The study has no diagnosis.", headers)
        own = None
        if given := diagnosis.given:
            hidden = dict(masked(given.labels, given.text, hide))
            own = schemas.Diagnosis.model_construct(**hidden, PatientID=given.patient_id or None)
        response.headers.update(tag)
        return schemas.Record(
            **dict(masked(diagnosis.labels, diagnosis.text, hide)),
            Masked=masked(diagnosis.labels, diagnosis.text, opened.mask),
            Reports=[shown(each, hide) for each in diagnosis.all_reports],
            MaskedReports=[shown(each, opened.mask) for each in diagnosis.all_reports],
            MaskedNote=opened.mask(given.text) if given else "",
            Sources=schemas.BySource(
                Given=own,
                Reports=hide("\n\n".join(diagnosis.report_texts)),
                OrthancLabels=diagnosis.orthanc_labels,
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
        submission = Submission(uid, body.Labels, body.Text, body.PatientID or "")
        placement, revision = writer.put(caller, submission, revisions(if_match))
        response.headers.update(etag(revision))
        return _written(placement)

    @router.delete(_ONE)
    def delete_diagnosis(
        uid: StudyUid, caller: TheCaller, if_match: IfMatch = None
    ) -> dict[str, str]:
        """Erase what was given, with all its earlier versions. The other sources stay."""
        writer.erase(caller, uid, revisions(if_match))
        return {}

    @router.get(f"{_ONE}/history")
    def diagnosis_history(uid: StudyUid, caller: TheCaller) -> schemas.History:
        """Every version of what was given, with who wrote it and when."""
        opened = reader.open(caller, uid)
        versions = [
            past_version(version, place == 0, opened.mask, opened.anonymise)
            for place, version in enumerate(opened.versions)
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
        placement, revision = writer.restore(caller, uid, body.Revision, revisions(if_match))
        response.headers.update(etag(revision))
        return _written(placement)

    @router.post("/cbir/diagnoses")
    def put_diagnoses(batch: schemas.Batch, caller: TheCaller) -> schemas.WrittenRows:
        """Many at once, by UID or accession number. A refused row stops no other."""
        rows = [row.parsed(caller.user) for row in batch.Rows]
        results = writer.patch_all(caller, rows, dry_run=batch.DryRun)
        return schemas.WrittenRows(Rows=list(map(_written_row, results)))

    @router.get("/cbir/admin/diagnoses")
    def list_diagnoses(
        caller: TheCaller,
        state: Literal["Conflict"] | None = None,
        after: Annotated[str, Query(max_length=256)] = "",
        since: Since = 0,
        limit: Limit = 100,
    ) -> schemas.Listing:
        """All that was given, also for absent studies; or only what is withheld."""
        uids = reader.uids(after, since, limit, conflicts=bool(state))
        found = [reader.records(caller, uid) for uid in uids]
        items = [_listed(placement) for placements in found for placement in placements or []]
        return schemas.Listing(
            Items=[item for item in items if state in (None, item.State)],
            Forbidden=found.count(None),
            Next=since + limit if len(uids) == limit else None,
            NextAfter=uids[-1] if len(uids) == limit else None,
        )

    return router


def _written(placement: Placement) -> schemas.Written:
    return schemas.Written(
        StudyInstanceUID=placement.record.study_uid,
        State="Conflict" if placement.conflict else "Shown" if placement.is_stored else "Waiting",
        Reason=placement.conflict,
    )


def _written_row(result: Receipt | ApiError) -> schemas.WrittenRow:
    if isinstance(result, ApiError):
        reason = str(result).rstrip(".")
        return schemas.WrittenRow(StudyInstanceUID=None, State="Refused", Reason=reason)
    row = schemas.WrittenRow(**dict(_written(result.placement)), Change="Added")
    if before := result.before:
        row.Change = "Unchanged" if before.says_the_same(result.placement.record) else "Replaced"
        if row.Change == "Replaced" and result.anonymise:
            row.Replaced = masked(before.labels, before.text, result.anonymise)
    return row


def _listed(placement: Placement) -> schemas.Listed:
    record = placement.record
    return schemas.Listed(
        **dict(_written(placement)),
        Labels=list(record.labels),
        Text=record.text,
        PatientID=record.patient_id or None,
        Author=record.signature.author,
        Time=record.signature.time,
    )
