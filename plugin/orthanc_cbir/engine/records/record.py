"""A record: something that a person wrote about a patient's images."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal

from cbir_core.pixels.framing import Box
from cbir_core.text.reports import Report
from cbir_core.text.words import distinct
from orthanc_cbir.engine.orthanc.resources import Study

MOST_LABELS, MOST_CHARACTERS = 64, 100_000
UNKNOWN_PATIENT = "?"
"""Stands for the PatientID of a record that may be any of several patients'."""

Change = Literal["Added", "Replaced", "Cancelled", "Unchanged"]


class Kind(StrEnum):
    NOTE = auto()
    REPORT = auto()
    FINDING = auto()


class Conflict(StrEnum):
    """Why a record is withheld."""

    OTHER_PATIENT = auto()
    OTHER_OWNER = auto()
    SEVERAL_PATIENTS = auto()
    NO_PATIENT = auto()
    FORBIDDEN = auto()


@dataclass(frozen=True)
class Subject:
    """How the writer named the study. What was left out is empty."""

    study_uid: str = ""
    accession_number: str = ""
    patient_id: str = ""


@dataclass(frozen=True)
class Owner:
    """The study that a record was last shown with, by which a stranger's is told from it."""

    study: str
    uid: str
    patient_id: str
    series: tuple[str, ...] = ()
    """Each by its UID or Orthanc's identifier. There are none until the study has been seen."""
    is_anonymised: bool = False
    by_number: bool = False
    """The record has never met a study with the UID that it names."""
    merged_from: str = ""
    """The study that the record came from, if that was merged into this one."""

    @classmethod
    def of(cls, study: Study, by_number: bool = False, merged_from: str = "") -> "Owner":
        named = study.id, study.uid, study.patient_id, tuple(sorted(study.series))
        return cls(*named, bool(study.anonymized_from), by_number, merged_from)


@dataclass(frozen=True, kw_only=True)
class Anchor:
    """The frame that a finding was last seen on, and how to recognise it under other UIDs."""

    instance: str
    instance_uid: str
    number: int
    position: str
    frame: int
    digest: str
    """Of the frame's pixels. It alone decides; the rest says where to look."""
    picture_mm: tuple[float, float] | None = None
    file: str | None = None
    """The `version` of the instance whose pixels were checked. None while it waits for them."""


@dataclass(frozen=True)
class Placement:
    """Where a record stands with the stored studies, which are given by Orthanc's identifiers."""

    shown: tuple[str, ...] = ()
    named: tuple[str, ...] = ()
    conflict: Conflict | None = None

    @property
    def state(self) -> Literal["Shown", "Waiting", "Conflict"]:
        return "Conflict" if self.conflict else "Shown" if self.shown else "Waiting"


@dataclass(frozen=True)
class Signature:
    """Who wrote a version, and when it came. Either is None where it is not known."""

    author: str | None = None
    time: str | None = None
    entered_by: str | None = None
    """The user who imported it under another's name."""


@dataclass(frozen=True)
class Version:
    """What a record says. A note has labels and text, and a finding a region too."""

    labels: tuple[str, ...] = ()
    text: str = ""
    signature: Signature = Signature()
    region: Box | None = None
    report: Report | None = None
    revision: str = ""

    def says_the_same(self, other: "Version") -> bool:
        return (self.labels, self.text, self.region) == (other.labels, other.text, other.region)


@dataclass(frozen=True)
class Record:
    """A note or a finding, whose earlier versions are its history; or one version of a report."""

    kind: Kind
    subject: Subject
    version: Version
    id: str = ""
    """A finding's ID, or the ReportID."""
    anchor: Anchor | None = None
    owner: Owner | None = None
    candidates: tuple[Subject, ...] = ()
    """The other names that it came with, or has had."""
    hold: Conflict | None = None
    """Withholds it whatever studies are stored."""
    sender: str | None = None
    """Who sent it, while it is held because they may not read its study."""
    placement: Placement = Placement()
    """As it was last decided. Whatever shows a record decides again."""
    absent_since: float | None = None
    serial: int | None = None
    """Its place in the order of arrival, once it is stored."""

    @property
    def whose(self) -> str:
        """The PatientID that it was given with or shown with, if either."""
        if self.hold is Conflict.NO_PATIENT:
            return UNKNOWN_PATIENT
        return self.subject.patient_id or (self.owner.patient_id if self.owner else "")

    @property
    def is_awaiting(self) -> bool:
        """Whether the study that it names may have yet to come."""
        owner = self.owner
        return not (owner and owner.series) or (owner.by_number and bool(self.subject.study_uid))

    @property
    def characters(self) -> int:
        return len((self.version.report or self.version).text)

    @property
    def report(self) -> Report:
        assert self.version.report
        return self.version.report

    @property
    def received(self) -> str:
        return self.version.signature.time or ""


def now() -> str:
    """Return the time as a `Signature` holds it."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def tidy_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Return each label once, with its runs of spaces and control characters as one space."""
    return tuple(distinct(filter(None, (re.sub(r"[\0- ]+", " ", x).strip() for x in labels))))
