"""The body of `POST /cbir/search`."""

import datetime
import enum
import re
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, field_validator, model_validator

from cbir_core.pixels.facts import AnatomicalPlane
from cbir_core.pixels.framing import Box
from cbir_core.pixels.weighting import Weighting
from cbir_core.search import Filter, Level, Ranking
from orthanc_cbir.engine.api.schemas import Body, Label, decode_file
from orthanc_cbir.engine.search.request import ExampleRef, Search

E = TypeVar("E", bound=enum.Enum)

MAX_EXAMPLES = 32
MAX_RESULTS = 1000
MAX_COUNTED = 5000
MAX_FILES = 2500

LevelName = Literal["Study", "Series", "Instance"]
RankingName = Literal["Balanced", "Looks", "Learnt"]
Identifier = Annotated[str, Field(min_length=1, max_length=128)]
Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
File = Annotated[str, Field(min_length=1)]
Patterns = Annotated[str, Field(max_length=512)]


def _range(text: str, digits: str, spelling: str) -> tuple[str, str]:
    found = re.fullmatch(rf"\s*({digits})?\s*(-)?\s*({digits})?\s*", text, re.ASCII)
    if not found or not (found[1] or found[3]) or (found[3] and not found[2]):
        raise ValueError(f"must be spelled {spelling}")
    first, last = found[1] or "", (found[3] or "") if found[2] else found[1]
    if first and last and int(first) > int(last):
        raise ValueError("ends before it begins")
    return first, last


def _dates(text: str) -> tuple[int, int] | None:
    if not text:
        return None
    first, last = _range(text, r"\d{8}", "20200131, 20200101-20201231, 20200101- or -20201231")
    for date in filter(None, (first, last)):
        try:
            datetime.date.fromisoformat(date)
        except ValueError:
            raise ValueError(f"{date} is not a date in the form YYYYMMDD") from None
    return int(first or 0), int(last or 99991231)


def _ages(text: str) -> tuple[int, int] | None:
    if not text:
        return None
    first, last = _range(text, r"\d{1,3}", "in years: 40, 40-60, 40- or -60")
    return int(first or 0), int(last or 999)


def _alternatives(text: str | None) -> tuple[str, ...] | None:
    return tuple(text.split("\\")) if text else None


def _members(kind: type[E], text: str | None) -> tuple[E, ...] | None:
    """Those that the alternatives name. `T2*` is the weighting, and so no wild card."""
    if not text:
        return None
    known = {member.value.upper(): member for member in kind}
    if text.strip() == "*":
        return tuple(kind)
    names = [name.strip().upper().replace("*", "STAR") for name in text.split("\\")]
    if not known.keys() >= set(names):
        choices = ", ".join(member.value for member in kind)
        raise ValueError(f"must be one of {choices}, or several with \\ between them")
    return tuple(known[name] for name in dict.fromkeys(names))


def _planes(text: str | None) -> tuple[AnatomicalPlane, ...] | None:
    return _members(AnatomicalPlane, text)


def _weightings(text: str | None) -> tuple[Weighting, ...] | None:
    return _members(Weighting, text)


class SearchFilter(Body):
    """Spelled as in Orthanc's `/tools/find`. An image that lacks the value does not match."""

    Modality: Patterns | None = None
    """By default each DICOM example searches its own modality. `*` searches all."""
    BodyPartExamined: Patterns | None = None
    PatientSex: Patterns | None = None
    StudyDate: Annotated[Patterns, AfterValidator(lambda v: _dates(v) and v)] | None = None
    """A date or a range, such as `20200101-`."""
    Age: Annotated[Patterns, AfterValidator(lambda v: _ages(v) and v)] | None = None
    """Years at the study, such as `40-60`."""
    Plane: Annotated[Patterns, AfterValidator(lambda v: _planes(v) and v)] | None = None
    """`Axial`, `Coronal` or `Sagittal`."""
    Weighting: Annotated[Patterns, AfterValidator(lambda v: _weightings(v) and v)] | None = None
    """Of MR: `T1`, `T2`, `FLAIR`, `DWI`, `ADC`, `PD`, `STIR`, `SWI`, `T2Star` or `TOF`."""

    Labels: Annotated[list[Label], Field(max_length=16)] | None = None
    """The case has all of these among its labels, codes and their meanings, in any case and with
    any accents. Each may have the wild cards `*` and `?`, and alternatives with `\\` between."""
    Diagnosed: bool | None = None
    """If true, the case has a label or a report."""
    Normal: bool | None = None
    """If true, the study is reported normal."""
    Marked: bool | None = None
    """If true, only saved findings are results."""

    @field_validator("Labels", mode="before")
    @classmethod
    def _one_label_is_a_list(cls, value: object) -> object:
        return [value] * bool(value) if isinstance(value, str) else value

    def parsed(self) -> Filter:
        return Filter(
            modality=None if self.Modality == "*" else _alternatives(self.Modality),
            body_part=_alternatives(self.BodyPartExamined),
            sex=_alternatives(self.PatientSex),
            dates=_dates(self.StudyDate or ""),
            ages=_ages(self.Age or ""),
            planes=_planes(self.Plane),
            weightings=_weightings(self.Weighting),
            marked=bool(self.Marked),
        )


class SearchExample(Body):
    """An example, named by exactly one of its identifiers or given as a file."""

    Instance: Identifier | None = None
    Series: Identifier | None = None
    Study: Identifier | None = None
    SOPInstanceUID: Identifier | None = None
    SeriesInstanceUID: Identifier | None = None
    StudyInstanceUID: Identifier | None = None
    AccessionNumber: Identifier | None = None
    Finding: Identifier | None = None
    """A saved finding, which stands for its image, frame and region."""
    Image: File | None = None
    """A DICOM, PNG, JPEG, TIFF, BMP or WebP file in base64. It is never stored."""
    Images: Annotated[list[File], Field(min_length=1, max_length=MAX_FILES)] | None = None
    """Such files in their order, as one series."""
    Frame: Annotated[int, Field(ge=0)] | None = None
    """Counted from 0. Without it, a multi-frame image is matched as a whole."""
    Region: Annotated[list[Fraction], Field(min_length=4, max_length=4)] | None = None
    """x, y, width and height of the finding to look for, in fractions of the picture."""
    Feedback: bool = False
    """This is an earlier hit, so its patient's other studies remain results."""

    @property
    def given(self) -> dict[str, str]:
        return {name: value for name, value in self if isinstance(value, str)}

    def parsed(self, *, is_feedback: bool) -> ExampleRef:
        if self.Images:
            files = tuple(map(decode_file, self.Images))
            return ExampleRef("Images", files, is_feedback=is_feedback)
        [(key, value)] = self.given.items()
        region = Box(*self.Region) if self.Region else None
        content = decode_file(value) if self.Image else value
        return ExampleRef(key, content, self.Frame, region, is_feedback)

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if len(self.given) + bool(self.Images) != 1:
            raise ValueError(
                "needs exactly one of Instance, Series, Study, SOPInstanceUID, "
                "SeriesInstanceUID, StudyInstanceUID, AccessionNumber, Finding, Image and Images"
            )
        one_image = self.Instance or self.SOPInstanceUID or self.Image
        if (self.Frame is not None or self.Region) and not one_image:
            raise ValueError(
                "can have a Frame or Region only with Instance, SOPInstanceUID or Image"
            )
        x, y, width, height = self.Region or (0, 0, 1, 1)
        if min(width, height) < 0.001 or max(x + width, y + height) > 1.001:
            raise ValueError("needs a Region that has a size and lies within the picture")
        return self


class SearchRequest(Body):
    Like: Annotated[list[SearchExample], Field(max_length=MAX_EXAMPLES)] = []
    Unlike: Annotated[list[SearchExample], Field(max_length=MAX_EXAMPLES)] = []
    Text: Annotated[str, Field(max_length=2000)] | None = None
    """Words to find in diagnoses, reports and descriptions. A denied mention does not match,
    unless the words deny it too: `no pneumothorax`. Quotes make a phrase."""
    Filter: SearchFilter = SearchFilter()
    Level: LevelName = "Study"
    """One result for each of these, pointing at its best image."""
    Ranking: RankingName = "Balanced"
    """`Balanced` uses what was learnt from labels, but shows every label that looks alone would.
    `Looks` is as if nothing were learnt. `Learnt` goes by the model, for building cohorts."""
    Limit: Annotated[int, Field(ge=1, le=MAX_RESULTS)] = 20
    Offset: Annotated[int, Field(ge=0, lt=MAX_RESULTS)] = 0
    CountUpTo: Annotated[int, Field(ge=0, le=MAX_COUNTED)] = 140
    """Without an example, so many cases are counted for `Total`. Each is checked like a result."""
    IncludeSamePatient: bool = False
    OnlySamePatient: bool = False
    """The patient's other studies alone."""
    IncludeCopies: bool = False

    def parsed(self) -> Search:
        return Search(
            like=[each.parsed(is_feedback=each.Feedback) for each in self.Like],
            unlike=[each.parsed(is_feedback=True) for each in self.Unlike],
            text=(self.Text or "").strip(),
            filter=self.Filter.parsed(),
            own_modality=not self.Filter.Modality,
            labels=self.Filter.Labels or (),
            diagnosed=bool(self.Filter.Diagnosed),
            normal=bool(self.Filter.Normal),
            level=Level(self.Level),
            ranking=Ranking(self.Ranking),
            offset=self.Offset,
            limit=self.Limit,
            include_same_patient=self.IncludeSamePatient,
            only_same_patient=self.OnlySamePatient,
            include_copies=self.IncludeCopies,
        )

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not self.Like and (self.Unlike or self.OnlySamePatient):
            raise ValueError("needs an example in Like")
        if not (self.Like or (self.Text or "").strip() or any(dict(self.Filter).values())):
            raise ValueError("needs an example in Like, or Text, or a Filter")
        if self.Offset + self.Limit > MAX_RESULTS:
            raise ValueError(f"Offset plus Limit may be at most {MAX_RESULTS}")
        return self
