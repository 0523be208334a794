"""Diagnoses as JSON."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from orthanc_cbir.engine.diagnoses.reports import MOST_CHARACTERS
from orthanc_cbir.engine.searching.answer import Answer, Excerpt
from orthanc_cbir.engine.searching.request import Body, Label

MOST_LABELS = 64
UID_PATTERN = r"^[\w.-]{1,128}$"

Trimmed = Annotated[str, StringConstraints(strip_whitespace=True, max_length=128)]
State = Literal["Shown", "Waiting", "Conflict", "Refused"]


class Diagnosis(Body):
    Labels: Annotated[list[Label], Field(max_length=MOST_LABELS)] = []
    Text: Annotated[str, Field(max_length=MOST_CHARACTERS)] = ""
    PatientID: Trimmed | None = None
    """A check. If the study's differs, the diagnosis is kept but withheld."""


class Row(Diagnosis):
    """Unlike a PUT, a row leaves as it is what it does not mention."""

    StudyInstanceUID: Annotated[str, Field(pattern=UID_PATTERN)] | None = None
    AccessionNumber: Trimmed | None = None


class Written(Answer):
    StudyInstanceUID: str | None
    State: State
    """`Waiting` until Orthanc holds a study with this UID that the caller may read."""
    Reason: str | None = None


class Listed(Written):
    Labels: list[str]
    Text: str
    PatientID: str | None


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
    Sources: BySource
