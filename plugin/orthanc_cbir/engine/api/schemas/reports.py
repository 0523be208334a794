"""Reports as JSON."""

import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from cbir_core.text import reports
from orthanc_cbir.engine.api.schemas import Answer, Body
from orthanc_cbir.engine.records.record import MOST_CHARACTERS, Subject
from orthanc_cbir.engine.records.reports import SentReport

MOST_REPORTS, MOST_CODES, MOST_CANDIDATES, MOST_PDFS = 1000, 256, 8, 16


def _in_utc(text: str) -> str:
    try:
        return datetime.datetime.fromisoformat(text).astimezone(datetime.UTC).isoformat()
    except (OverflowError, ValueError):
        raise ValueError("must be a time such as 2020-01-31T12:00:00+00:00") from None


def _capitalised(value: object) -> object:
    return value.strip().capitalize() if isinstance(value, str) else value


Key = Annotated[str, StringConstraints(strip_whitespace=True, max_length=256)]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, max_length=1024)]
Time = Annotated[str, Field(max_length=64), AfterValidator(_in_utc)]
StatusName = Literal["Preliminary", "Final", "Amended", "Cancelled"]
State = Literal["Shown", "Waiting", "Conflict", "Refused"]


class Code(Body):
    System: Key = ""
    Code: Key = ""
    Meaning: Phrase = ""


class Report(Body):
    """One version of a report. A key that is null counts as left out."""

    AccessionNumber: Key = ""
    StudyInstanceUID: Key = ""
    PatientID: Key = ""
    """Give it whenever you know it: it keeps the report from another patient's study."""
    OtherAccessionNumbers: Annotated[list[Key], Field(max_length=MOST_CANDIDATES)] = []
    OtherPatientIDs: Annotated[list[Key], Field(max_length=MOST_CANDIDATES)] = []
    """Further candidates, the best first. The pair that fits a study of that patient counts."""
    Addendum: bool = False
    """It adds to the report with its `ReportID`, and replaces that only if it repeats it."""
    ReportID: Key = ""
    """Shared by a report's versions. It tells several reports of one study apart."""
    Status: Annotated[StatusName, BeforeValidator(_capitalised)] = "Final"
    Issued: Time | None = None
    Author: Phrase | None = None
    Text: Annotated[str, Field(max_length=MOST_CHARACTERS)] = ""
    Codes: Annotated[list[Code], Field(max_length=MOST_CODES)] = []
    PDF: str | Annotated[list[str], Field(max_length=MOST_PDFS)] = ""
    """One file in base64, or a list of up to 16. Only their text is kept, after any `Text`."""
    Received: Time | None = None
    """For importing an export, as is `Withheld`."""
    Withheld: bool = False

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value not in (None, "")}

    @model_validator(mode="after")
    def _names_a_study(self) -> Self:
        if not (self.AccessionNumber or self.StudyInstanceUID):
            raise ValueError("It needs an AccessionNumber or a StudyInstanceUID")
        return self

    def parsed(self, text: str) -> SentReport:
        """`text` is all that it says, with the text of its documents."""
        codes = (
            reports.Code(c.System, c.Code, c.Meaning) for c in self.Codes if c.Code or c.Meaning
        )
        return SentReport(
            report=reports.Report(
                *(text, list(dict.fromkeys(codes)), reports.Status(self.Status)),
                *(self.Issued, self.Author, self.ReportID),
                is_addendum=self.Addendum,
            ),
            subject=Subject(self.StudyInstanceUID, self.AccessionNumber, self.PatientID),
            received=self.Received or "",
            withheld=self.Withheld,
            candidates=[
                Subject(self.StudyInstanceUID, number, patient_id)
                for number in (self.AccessionNumber, *filter(None, self.OtherAccessionNumbers))
                for patient_id in (self.PatientID, *self.OtherPatientIDs)
            ],
        )


class MergedPatient(Body):
    FormerPatientID: Key
    PatientID: Key


class Outcome(Answer):
    ReportID: str | None = None
    State: State
    """All but `Refused` are on the disk. `Waiting`: there is no such study that you may read."""
    Change: Literal["Added", "Replaced", "Cancelled", "Unchanged"] | None = None
    """`Unchanged` for a repeat or an older version."""
    Reason: str | None = None


class Outcomes(Answer):
    Reports: list[Outcome]
    """One for each report, in the order in which they were sent."""


_Sent = Report


class ListedReport(Answer):
    Report: _Sent
    """As `POST /cbir/reports` takes it."""
    State: State
    Reason: str | None


class ReportListing(Answer):
    Items: list[ListedReport]
    Forbidden: int
    """How many were left out because the caller may not read their studies."""
    NextAfter: str | None


class ShownReport(Answer):
    Source: reports.Source
    ReportID: str | None
    Status: StatusName | None
    Issued: str | None
    Author: str | None
    Text: str
    Codes: list[Code]
