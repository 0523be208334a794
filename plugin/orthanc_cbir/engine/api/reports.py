"""The routes that take in, list and erase reports. The host has checked who may write at all."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query

from cbir_core.text.masking import Masker
from cbir_core.text.reports import Report
from orthanc_cbir.engine.api.context import Limit, TheCaller
from orthanc_cbir.engine.api.report_intake import Refusal, read_reports
from orthanc_cbir.engine.api.schemas import reports as schemas
from orthanc_cbir.engine.api.versions import StudyUid
from orthanc_cbir.engine.cases.report_store import SentReport
from orthanc_cbir.engine.cases.report_writing import ReportWriter, Standing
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


def routes(writer: ReportWriter, documents: Documents) -> APIRouter:
    router = APIRouter(tags=["Reports"])

    @router.post(
        "/cbir/reports",
        openapi_extra={"requestBody": {"content": {"application/json": {"schema": _BODY}}}},
    )
    def post_reports(body: Annotated[Any, Body()], caller: TheCaller) -> schemas.Outcomes:
        """One report or a list, as our JSON or FHIR. A refused one stops no other."""
        read = read_reports(body, documents)
        receipts = iter(writer.write(caller, [r for r in read if isinstance(r, SentReport)]))
        outcomes = []
        for each in read:
            if isinstance(each, Refusal):
                outcome = schemas.Outcome(
                    ReportID=each.report_id, State="Refused", Reason=each.reason
                )
            else:
                receipt = next(receipts)
                outcome = schemas.Outcome(
                    ReportID=each.report.id or None,
                    State=_state(receipt.standing),
                    Change=receipt.change,
                    Reason=receipt.standing.conflict,
                )
            outcomes.append(outcome)
        return schemas.Outcomes(Reports=outcomes)

    @router.delete("/cbir/reports/{StudyInstanceUID}")
    def delete_reports(uid: StudyUid, caller: TheCaller) -> dict[str, str]:
        """Erase every version of the reports that were sent for a stored study."""
        writer.erase(caller, uid)
        return {}

    @router.get("/cbir/admin/reports")
    def list_reports(
        caller: TheCaller,
        after: Annotated[str, Query(pattern="^[0-9]{0,18}$")] = "",
        limit: Limit = 100,
    ) -> schemas.ReportListing:
        """Every version that was sent, also for absent studies, in order of arrival."""
        page = writer.page(caller, int(after or 0), limit)
        items = [
            schemas.ListedReport(
                Report=_as_sent(each), State=_state(standing), Reason=standing.conflict
            )
            for each, standing in page
            if not standing.is_forbidden
        ]
        return schemas.ReportListing(
            Items=items,
            Forbidden=len(page) - len(items),
            NextAfter=str(page[-1][0].serial) if len(page) == limit else None,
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


def _state(standing: Standing) -> schemas.State:
    return "Conflict" if standing.conflict else "Shown" if standing.is_stored else "Waiting"


def _as_sent(version: SentReport) -> schemas.Report:
    report = version.report
    return schemas.Report.model_validate(
        {
            "AccessionNumber": version.accession_number,
            "StudyInstanceUID": version.study_uid,
            "PatientID": version.patient_id,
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
