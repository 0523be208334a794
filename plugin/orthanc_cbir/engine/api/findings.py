"""The routes that read and write findings. The host has checked who may write at all."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response

from orthanc_cbir.engine.api.context import Limit, OrthancId, TheCaller
from orthanc_cbir.engine.api.schemas import findings as schemas
from orthanc_cbir.engine.api.schemas.diagnoses import Restoration
from orthanc_cbir.engine.api.versions import IfMatch, etag, masked, past_version, revisions
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records import findings
from orthanc_cbir.engine.records.access import Access, Records
from orthanc_cbir.engine.records.finding_source import Finding
from orthanc_cbir.engine.records.record import Record
from orthanc_cbir.engine.records.subject import reason

FindingId = Annotated[str, Path(alias="id", max_length=128, description="The finding's ID")]
_ONE = "/cbir/findings/{id}"


def routes(records: Records) -> APIRouter:
    router = APIRouter(tags=["Findings"])

    @router.post("/cbir/findings")
    def save_finding(
        body: schemas.NewFinding, caller: TheCaller, response: Response
    ) -> schemas.WrittenFinding:
        """Save a region of a stored frame, with labels and text if there are any."""
        return _answer(findings.save(Access(records, caller), body.parsed()), response)

    @router.post("/cbir/findings/rows")
    def save_findings(batch: schemas.FindingRows, caller: TheCaller) -> schemas.WrittenFindingRows:
        """Many at once. A row for a region that is saved already changes that finding."""
        return _rows(
            findings.patch_all(Access(records, caller), [row.parsed() for row in batch.Rows])
        )

    @router.get(_ONE)
    def get_finding(
        finding: FindingId, caller: TheCaller, response: Response
    ) -> schemas.FindingRecord:
        """A finding on an image that is stored, and that the caller may read."""
        found, record = findings.open_finding(access := Access(records, caller), finding)
        response.headers.update(etag(record))
        return _record(access, found, record)

    @router.get("/studies/{id}/cbir/findings")
    def findings_of_study(study: OrthancId, caller: TheCaller) -> list[schemas.FindingRecord]:
        """Those that people saved, oldest first, and then those read from annotations."""
        access = Access(records, caller)
        return [_record(access, *each) for each in findings.of_study(access, study)]

    @router.put(_ONE)
    def put_finding(
        finding: FindingId,
        body: schemas.FindingChange,
        caller: TheCaller,
        response: Response,
        if_match: IfMatch = None,
    ) -> schemas.WrittenFinding:
        """Replace a saved finding's labels and text, and its region if one is given."""
        return _answer(
            findings.put(Access(records, caller), finding, body.parsed(), revisions(if_match)),
            response,
        )

    @router.delete(_ONE)
    def delete_finding(
        finding: FindingId, caller: TheCaller, if_match: IfMatch = None
    ) -> dict[str, str]:
        """Erase a saved finding, with all its earlier versions."""
        findings.erase(Access(records, caller), finding, revisions(if_match))
        return {}

    @router.get(f"{_ONE}/history")
    def finding_history(finding: FindingId, caller: TheCaller) -> schemas.FindingHistory:
        """Every version of a saved finding, with who wrote it and when."""
        found, record = findings.open_finding(access := Access(records, caller), finding)
        study = caller.require_study(found.study)
        versions = [
            schemas.PastFinding(
                **dict(
                    past_version(
                        version, place == 0, access.masker(study), access.anonymiser(study)
                    )
                ),
                Region=list(version.region or ()),
            )
            for place, version in enumerate(records.store.history(record) if record else ())
        ]
        return schemas.FindingHistory(Versions=versions)

    @router.post(f"{_ONE}/restore")
    def restore_finding(
        finding: FindingId,
        body: Restoration,
        caller: TheCaller,
        response: Response,
        if_match: IfMatch = None,
    ) -> schemas.WrittenFinding:
        """Undo an overwrite, by writing an earlier version again."""
        record = findings.restore(
            Access(records, caller), finding, body.Revision, revisions(if_match)
        )
        return _answer(record, response)

    @router.get("/cbir/admin/findings")
    def list_findings(
        caller: TheCaller,
        state: Literal["Waiting", "Conflict"] | None = None,
        after: Annotated[str, Query(max_length=128)] = "",
        limit: Limit = 100,
    ) -> schemas.FindingListing:
        """All that people saved, also on absent images."""
        access, page = Access(records, caller), records.store.findings(after, limit, state)
        items = [_listed(record) for record in page if not access.is_forbidden(record)]
        return schemas.FindingListing(
            Items=items,
            Forbidden=len(page) - len(items),
            NextAfter=page[-1].id if len(page) == limit else None,
        )

    @router.post("/cbir/admin/findings")
    def import_findings(
        batch: schemas.ExportedFindings, caller: TheCaller
    ) -> schemas.WrittenFindingRows:
        """Put back findings as they were listed, before or after their images arrive."""
        rows = [row.parsed(caller.user) for row in batch.Rows]
        return _rows(findings.import_all(Access(records, caller), rows, dry_run=batch.DryRun))

    return router


def _record(access: Access, finding: Finding, record: Record | None) -> schemas.FindingRecord:
    study, version = access.caller.require_study(finding.study), record.version if record else None
    return schemas.FindingRecord(
        ID=finding.id,
        Study=finding.study,
        Instance=finding.instance,
        Frame=finding.frame,
        Region=list(finding.region),
        SizeMm=[round(side, 1) for side in finding.size_mm] if finding.size_mm else None,
        **dict(masked(finding.labels, finding.text, access.anonymiser(study))),
        Masked=masked(finding.labels, finding.text, access.masker(study)),
        Source=finding.source,
        Revision=version.revision if version else None,
        Author=version.signature.author if version else None,
        Time=version.signature.time if version else None,
    )


def _written(record: Record) -> schemas.WrittenFinding:
    why = reason(record.kind, record.placement.conflict)
    return schemas.WrittenFinding(ID=record.id, State=record.placement.state, Reason=why)


def _answer(record: Record, response: Response) -> schemas.WrittenFinding:
    response.headers.update(etag(record))
    return _written(record)


def _rows(outcomes: list[findings.Outcome]) -> schemas.WrittenFindingRows:
    rows = [
        schemas.WrittenFindingRow(ID=None, State="Refused", Reason=str(each).rstrip("."))
        if isinstance(each, ApiError)
        else schemas.WrittenFindingRow(**dict(_written(each[0])), Change=each[1])
        for each in outcomes
    ]
    return schemas.WrittenFindingRows(Rows=rows)


def _listed(record: Record) -> schemas.ListedFinding:
    written, exported = _written(record), schemas.ExportedFinding.of(record)
    return schemas.ListedFinding(Finding=exported, State=written.State, Reason=written.Reason)
