"""The routes that take in, list and erase reports. The host has checked who may write at all."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query

from cbir_core.text.masking import Masker
from cbir_core.text.reports import Report
from orthanc_cbir.engine.api.context import Limit, TheCaller
from orthanc_cbir.engine.api.report_intake import Refusal, read_reports
from orthanc_cbir.engine.api.schemas import reports as schemas
from orthanc_cbir.engine.api.versions import StudyUid, WhosePatient
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records import reports
from orthanc_cbir.engine.records.access import Access, Records
from orthanc_cbir.engine.records.record import Kind
from orthanc_cbir.engine.records.reports import Intake, Receipt, SentReport
from orthanc_cbir.engine.records.subject import reason
from orthanc_cbir.engine.workers.documents import Documents

_ONE = {
    "anyOf": [
        {"$ref": "#/components/schemas/Report"},
        {
            "type": "object",
            "title": "FHIR R4",
            "required": ["resourceType"],
            "properties": {"resourceType": {"enum": ["DiagnosticReport", "Bundle"]}},
        },
    ]
}
_BODY = {"anyOf": [_ONE, {"type": "array", "items": _ONE, "maxItems": schemas.MOST_REPORTS}]}


def routes(records: Records, intake: Intake, documents: Documents) -> APIRouter:
    router = APIRouter(tags=["Reports"])

    @router.post(
        "/cbir/reports",
        openapi_extra={"requestBody": {"content": {"application/json": {"schema": _BODY}}}},
    )
    def post_reports(body: Annotated[Any, Body()], caller: TheCaller) -> schemas.Outcomes:
        """One report or a list, as our JSON or FHIR. A refused one stops no other."""
        read = read_reports(body, documents)
        receipts = iter(intake.write(caller, [r for r in read if isinstance(r, SentReport)]))
        outcomes = [
            schemas.Outcome(ReportID=each.report_id, State="Refused", Reason=each.reason)
            if isinstance(each, Refusal)
            else _outcome(each.report.id or None, next(receipts))
            for each in read
        ]
        return schemas.Outcomes(Reports=outcomes)

    @router.post("/cbir/reports/merge-patient")
    def merge_patient(body: schemas.MergedPatient, caller: TheCaller) -> dict[str, str]:
        """Say that a PatientID was corrected or merged, before or after Orthanc's is changed."""
        reports.merge_patient(Access(records, caller), body.FormerPatientID, body.PatientID)
        return {}

    @router.delete("/cbir/reports/{StudyInstanceUID}")
    def delete_reports(
        uid: StudyUid, caller: TheCaller, whose: WhosePatient = None
    ) -> dict[str, str]:
        """Erase every version of the reports that were sent for a stored study."""
        reports.erase(Access(records, caller), uid, whose)
        return {}

    @router.get("/cbir/admin/reports")
    def list_reports(
        caller: TheCaller,
        after: Annotated[str, Query(pattern="^[0-9]{0,18}$")] = "",
        limit: Limit = 100,
    ) -> schemas.ReportListing:
        """Every version that was sent, also for absent studies, in order of arrival."""
        access, page = (
            Access(records, caller),
            records.store.page(Kind.REPORT, int(after or 0), limit),
        )
        items = [
            schemas.ListedReport(
                Report=_as_sent(sent), State=at.state, Reason=reason(Kind.REPORT, at.conflict)
            )
            for sent, at in (
                reports.exported(access, r) for r in page if not access.is_forbidden(r)
            )
        ]
        return schemas.ReportListing(
            Items=items,
            Forbidden=len(page) - len(items),
            NextAfter=str(page[-1].serial) if len(page) == limit else None,
        )

    return router


def shown(report: Report, mask: Masker) -> schemas.ShownReport:
    return schemas.ShownReport(
        Source=report.source,
        ReportID=mask.accession_number(report.id) or None,
        Status=report.status.value if report.status else None,
        Issued=report.issued,
        Author=report.author and mask(report.author),
        Text=mask(report.text),
        Codes=[
            schemas.Code.model_construct(
                System=mask.label(c.system), Code=mask.label(c.code), Meaning=mask(c.meaning)
            )
            for c in report.codes
        ],
    )


def _outcome(report_id: str | None, receipt: Receipt | ApiError) -> schemas.Outcome:
    if isinstance(receipt, ApiError):
        return schemas.Outcome(ReportID=report_id, State="Refused", Reason=str(receipt).rstrip("."))
    at, change = receipt.placement, receipt.change
    why = reason(Kind.REPORT, at.conflict)
    return schemas.Outcome(ReportID=report_id, State=at.state, Change=change, Reason=why)


def _as_sent(version: SentReport) -> schemas.Report:
    report, own, others = version.report, version.subject, version.candidates
    return schemas.Report.model_validate(
        {
            "AccessionNumber": own.accession_number,
            "StudyInstanceUID": own.study_uid,
            "PatientID": own.patient_id,
            "OtherAccessionNumbers": sorted(
                {n.accession_number for n in others} - {own.accession_number}
            ),
            "OtherPatientIDs": sorted({n.patient_id for n in others} - {own.patient_id}),
            "Addendum": report.is_addendum,
            "ReportID": report.id,
            "Status": report.status,
            "Issued": report.issued,
            "Author": report.author,
            "Text": report.text,
            "Codes": [
                {"System": c.system, "Code": c.code, "Meaning": c.meaning} for c in report.codes
            ],
            "Received": version.received,
            "Withheld": version.withheld,
        }
    )
