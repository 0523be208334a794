"""The few header values that searches filter on."""

import datetime
import enum
import re
from dataclasses import dataclass, field

from pydicom import Dataset

from . import tags
from .framing import Framing
from .geometry import plane_from
from .weighting import Weighting

_OLDEST = 130
_LEAST_COSINE = 0.75
"""A plane within about 40 degrees of one of the three is named after it."""
_UNITS_PER_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1}

_LONGEST = 64
"""Of a string (PS3.5 6.2). Files hold longer ones all the same."""


@dataclass(frozen=True)
class Facts:
    modality: str = ""
    body_part: str = ""
    sex: str = ""
    study_date: datetime.date | None = None
    age: int | None = None
    """Whole years at the time of the study."""
    issuer: str = ""


class AnatomicalPlane(enum.Enum):
    """In the order of the patient's axes, x, y and z, to which they are perpendicular."""

    SAGITTAL = "Sagittal"
    CORONAL = "Coronal"
    AXIAL = "Axial"


@dataclass(frozen=True)
class FrameFacts:
    """What may differ between the frames of one instance."""

    plane: AnatomicalPlane | None = None
    weighting: Weighting | None = None
    framing: Framing = field(default_factory=Framing)
    size_mm: tuple[float, float] | None = None
    """The width and height of the whole stored picture."""


def anatomical_plane(header: Dataset, index: int) -> AnatomicalPlane | None:
    """The plane of a slice. An oblique one has none, and nor has a picture that is no slice."""
    places = tags.functional_groups(header, index, "PlaneOrientationSequence")
    axes = next(filter(None, (tags.values(p, "ImageOrientationPatient") for p in places)), [])
    if (plane := plane_from((0, 0, 0), axes)) is None:
        return None
    along = zip(AnatomicalPlane, plane.normal, strict=True)
    return next((name for name, cosine in along if abs(cosine) >= _LEAST_COSINE), None)


def facts_of(header: Dataset | None) -> Facts:
    """The facts that a header states validly. The rest are missing."""
    if header is None:
        return Facts()
    study_date = _date(tags.text(header, "StudyDate"))
    age = _years_between(_date(tags.text(header, "PatientBirthDate")), study_date)
    sex = tags.code(header, "PatientSex")
    return Facts(
        modality=tags.code(header, "Modality")[:_LONGEST],
        body_part=tags.code(header, "BodyPartExamined")[:_LONGEST],
        sex=sex if sex in ("M", "F", "O") else "",
        study_date=study_date,
        age=_age_string(tags.code(header, "PatientAge")) if age is None else age,
        issuer=tags.text(header, "IssuerOfPatientID")[:_LONGEST],
    )


def _date(value: str) -> datetime.date | None:
    """DA of PS3.5 6.2, or the dotted form of ACR-NEMA."""
    match = re.fullmatch(r"(\d{4})\.?(\d\d)\.?(\d\d)", value, re.ASCII)
    try:
        return datetime.date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def _years_between(birth: datetime.date | None, study: datetime.date | None) -> int | None:
    if birth is None or study is None:
        return None
    before_birthday = (study.month, study.day) < (birth.month, birth.day)
    return _plausible(study.year - birth.year - before_birthday)


def _age_string(value: str) -> int | None:
    """AS of PS3.5 6.2, with or without its leading zeros."""
    match = re.fullmatch(r"(\d{1,3})([DWMY])", value, re.ASCII)
    return _plausible(int(match[1]) // _UNITS_PER_YEAR[match[2]]) if match else None


def _plausible(years: int) -> int | None:
    return years if 0 <= years <= _OLDEST else None
