"""Findings as JSON."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field

from cbir_core.pixels import MAX_FRAMES
from cbir_core.pixels.framing import WHOLE, Box
from orthanc_cbir.engine.api.schemas import Answer, Body, Excerpt
from orthanc_cbir.engine.api.schemas.diagnoses import (
    Diagnosis,
    PastVersion,
    State,
    Trimmed,
    UtcTime,
)
from orthanc_cbir.engine.orthanc.resources import identifier_of
from orthanc_cbir.engine.records.findings import FindingSubmission
from orthanc_cbir.engine.records.record import (
    Anchor,
    Change,
    Kind,
    Owner,
    Record,
    Signature,
    Subject,
    Version,
    tidy_labels,
)

_Change = Change
MOST_FINDING_ROWS = 100
_SLACK = 0.001
"""Of a picture's side: the least that a region has, and the most that rounding makes it jut out."""


def _within_picture(region: list[float]) -> list[float]:
    x, y, width, height = region
    if min(width, height) < _SLACK:
        raise ValueError("has no area: its width and height must be at least 0.001")
    if min(x, y) < 0 or max(x, y) >= 1 or max(x + width, y + height) > 1 + _SLACK:
        raise ValueError("lies outside the picture: give x, y, width and height from 0 to 1")
    return region if max(x + width, y + height) <= 1 else list(Box(*region).within(WHOLE))


Finite = Annotated[float, Field(allow_inf_nan=False)]
Fractions = Annotated[
    list[Finite], Field(min_length=4, max_length=4), AfterValidator(_within_picture)
]
FrameNumber = Annotated[int, Field(ge=0, le=MAX_FRAMES)]
Name = Annotated[str, Field(max_length=256)]


class FindingChange(Diagnosis):
    """Labels and text that are not mentioned are erased. A region that is not mentioned stays."""

    Instance: Annotated[Trimmed, Field(min_length=1)] | None = None
    Frame: FrameNumber | None = None
    """Counted from 0."""
    Region: Fractions | None = None
    """x, y, width and height, in fractions of the picture as it is stored."""

    def parsed(self) -> FindingSubmission:
        mentioned = self.model_fields_set
        return FindingSubmission(
            instance=self.Instance,
            frame=self.Frame,
            region=Box(*self.Region) if self.Region else None,
            labels=self.Labels if "Labels" in mentioned else None,
            text=self.Text if "Text" in mentioned else None,
            patient_id=self.PatientID or "",
        )


class NewFinding(FindingChange):
    Instance: Annotated[Trimmed, Field(min_length=1)]
    Region: Fractions
    """x, y, width and height, in fractions of the picture as it is stored."""


class FindingRows(Body):
    Rows: Annotated[list[NewFinding], Field(max_length=MOST_FINDING_ROWS)]


class FindingImage(Body):
    """The frame that a finding was last seen on."""

    PatientID: Name
    StudyInstanceUID: Name
    SOPInstanceUID: Name
    Instance: Annotated[str, Field(pattern=r"^[0-9a-f-]{44}$")]
    InstanceNumber: Annotated[int, Field(gt=-(2**63), lt=2**63)]
    ImagePositionPatient: Name
    IsAnonymised: bool
    Frame: FrameNumber
    Digest: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    """Of its pixels, by which it is recognised."""


class ExportedFinding(Diagnosis):
    ID: Annotated[str, Field(pattern=r"^[0-9a-f]{24}$")]
    Region: Fractions
    Author: Name | None = None
    Time: UtcTime | None = None
    Image: FindingImage

    @classmethod
    def of(cls, record: Record) -> Self:
        anchor, owner, version = record.anchor, record.owner, record.version
        assert anchor and owner and version.region
        return cls.model_construct(
            ID=record.id,
            Region=list(version.region),
            Labels=list(version.labels),
            Text=version.text,
            PatientID=record.subject.patient_id or None,
            Author=version.signature.author,
            Time=version.signature.time,
            Image=FindingImage.model_construct(
                PatientID=owner.patient_id,
                StudyInstanceUID=owner.uid,
                SOPInstanceUID=anchor.instance_uid,
                Instance=anchor.instance,
                InstanceNumber=anchor.number,
                ImagePositionPatient=anchor.position,
                IsAnonymised=owner.is_anonymised,
                Frame=anchor.frame,
                Digest=anchor.digest,
            ),
        )

    def parsed(self, user: str | None) -> Record:
        image, signature = self.Image, Signature(self.Author, self.Time, user)
        anchor = Anchor(
            instance=image.Instance,
            instance_uid=image.SOPInstanceUID,
            number=image.InstanceNumber,
            position=image.ImagePositionPatient,
            frame=image.Frame,
            digest=image.Digest,
        )
        uid, patient_id = image.StudyInstanceUID, image.PatientID
        owner = Owner(identifier_of(patient_id, uid), uid, patient_id, (), image.IsAnonymised)
        version = Version(tidy_labels(self.Labels), self.Text, signature, Box(*self.Region))
        subject = Subject(uid, "", self.PatientID or "")
        return Record(Kind.FINDING, subject, version, self.ID, anchor, owner)


class ExportedFindings(Body):
    Rows: Annotated[list[ExportedFinding], Field(max_length=MOST_FINDING_ROWS)]
    DryRun: bool = False
    """Only say what would change. No image is looked for, so a new finding counts as waiting."""


class WrittenFinding(Answer):
    ID: str | None
    State: State
    """`Waiting` until Orthanc holds its image."""
    Reason: str | None = None


class WrittenFindingRow(WrittenFinding):
    Change: _Change | None = None


class WrittenFindingRows(Answer):
    Rows: list[WrittenFindingRow]


class ListedFinding(Answer):
    Finding: ExportedFinding
    State: State
    Reason: str | None


class FindingListing(Answer):
    Items: list[ListedFinding]
    Forbidden: int
    """How many were left out because the caller may not read their images."""
    NextAfter: str | None
    """The `after` of the next page, or null after the last."""


class FindingRecord(Answer):
    ID: str
    Study: str
    Instance: str
    Frame: int
    Region: list[float]
    SizeMm: list[float] | None
    """The region's width and height, where the image states the size of its pixels."""
    Labels: list[str]
    Text: str
    Masked: Excerpt
    """The same, with the patient's name and ID masked."""
    Source: str | None
    """The instance that it was read from. Null if a person saved it; else the rest are null."""
    Revision: str | None
    Author: str | None
    Time: str | None


class PastFinding(PastVersion):
    Region: list[float]


class FindingHistory(Answer):
    Versions: list[PastFinding]
    """Newest first."""
