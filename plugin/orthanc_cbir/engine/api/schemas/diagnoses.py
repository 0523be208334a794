"""Diagnoses as JSON."""

import datetime
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from orthanc_cbir.engine.api.schemas import Answer, Body, Excerpt, Label
from orthanc_cbir.engine.api.schemas.reports import ShownReport
from orthanc_cbir.engine.records.notes import Submission
from orthanc_cbir.engine.records.record import MOST_CHARACTERS, MOST_LABELS, Signature, now

MOST_ROWS = 500
UID_PATTERN = r"^[\w.-]{1,128}$"

Trimmed = Annotated[str, StringConstraints(strip_whitespace=True, max_length=128)]
State = Literal["Shown", "Waiting", "Conflict", "Refused"]


def _in_utc(text: str) -> str:
    try:
        time = datetime.datetime.fromisoformat(text)
        return time.astimezone(datetime.UTC).isoformat(timespec="seconds")
    except (OverflowError, ValueError):
        raise ValueError("must be a time such as 2020-01-31T12:00:00+00:00") from None


UtcTime = Annotated[str, Field(max_length=64), AfterValidator(_in_utc)]


class Diagnosis(Body):
    Labels: Annotated[list[Label], Field(max_length=MOST_LABELS)] = []
    Text: Annotated[str, Field(max_length=MOST_CHARACTERS)] = ""
    PatientID: Trimmed | None = None
    """A check. If the study's differs, the diagnosis is kept but withheld."""


class Row(Diagnosis):
    """Unlike a PUT, a row leaves as it is what it does not mention."""

    StudyInstanceUID: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    AccessionNumber: Trimmed | None = None
    Verbatim: bool = False
    """The UID is as Orthanc had it, so it is taken even if it breaks the standard."""
    Author: Annotated[str, Field(max_length=256)] | None = None
    """Who wrote it, where that is not the caller."""
    Time: UtcTime | None = None

    def parsed(self, user: str | None) -> Submission:
        mentioned = self.model_fields_set
        # A null says that the author or the time is not known.
        signature = Signature(self.Author, self.Time if "Time" in mentioned else now(), user)
        return Submission(
            uid=self.StudyInstanceUID or "",
            labels=self.Labels if "Labels" in mentioned else None,
            text=self.Text if "Text" in mentioned else None,
            patient_id=self.PatientID or "",
            accession_number=self.AccessionNumber or "",
            verbatim=self.Verbatim,
            signature=signature if {"Author", "Time"} & mentioned else None,
        )

    @model_validator(mode="after")
    def _has_a_usable_uid(self) -> Self:
        uid = self.StudyInstanceUID
        if uid and not (uid.isprintable() if self.Verbatim else re.fullmatch(UID_PATTERN, uid)):
            raise ValueError("StudyInstanceUID has characters that no UID has")
        return self


class Batch(Body):
    Rows: Annotated[list[Row], Field(max_length=MOST_ROWS)]
    DryRun: bool = False
    """Only say what would become of each row."""


class Restoration(Body):
    Revision: Annotated[str, Field(max_length=64)]


class Written(Answer):
    StudyInstanceUID: str | None
    State: State
    """`Waiting` until Orthanc holds a study with this UID."""
    Reason: str | None = None


class WrittenRow(Written):
    Change: Literal["Added", "Replaced", "Unchanged"] | None = None
    Replaced: Excerpt | None = None
    """What the row replaced, unless its study is absent, so that nobody's right to it is known."""


class WrittenRows(Answer):
    Rows: list[WrittenRow]


class Listed(Written):
    Labels: list[str]
    Text: str
    PatientID: str | None
    Author: str | None
    Time: str | None


class Listing(Answer):
    Items: list[Listed]
    Forbidden: int
    """How many were left out because the caller may not read their studies."""
    Next: int | None
    NextAfter: str | None
    """The `after` of the next page. Unlike `since`, it skips nothing when others are erased."""


class PastVersion(Answer):
    Revision: str
    Author: str | None
    """Null where Orthanc knows no user."""
    Time: str | None
    EnteredBy: str | None
    """The user who imported it under another's name."""
    Current: bool
    Labels: list[str]
    Text: str
    Masked: Excerpt


class History(Answer):
    Versions: list[PastVersion]
    """Newest first."""


class BySource(Answer):
    Given: Diagnosis | None
    """By PUT or import. The ETag is this one's."""
    Reports: str
    OrthancLabels: list[str]


class Record(Answer):
    Labels: list[str]
    """From all sources, as is `Text`."""
    Text: str
    Masked: Excerpt
    """The same, with the patient's name and ID masked."""
    Reports: list[ShownReport]
    """Those in force, each with its status, time and author."""
    MaskedReports: list[ShownReport]
    MaskedNote: str
    """The text that was given, masked."""
    Sources: BySource
