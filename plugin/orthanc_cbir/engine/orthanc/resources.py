"""Orthanc's studies, series, instances and changes, read from its JSON."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Self

from cbir_core.pixels import MAX_FRAMES
from cbir_core.text.masking import Identity

IDENTIFIER = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{8}){4}")


@dataclass(frozen=True)
class Study:
    id: str
    patient: str
    """Orthanc's identifier of the patient."""
    series: tuple[str, ...]
    uid: str
    accession_number: str
    date: str
    description: str
    patient_id: str
    patient_sex: str
    identity: Identity
    labels: tuple[str, ...]
    modified_from: str | None
    anonymized_from: str | None
    stable_since: str | None
    """The time of its last update, or None while images may still arrive."""

    @classmethod
    def of(cls, resource: Any) -> Self:
        tags = resource["PatientMainDicomTags"] | resource["MainDicomTags"]
        return cls(
            id=resource["ID"],
            patient=resource["ParentPatient"],
            series=tuple(resource["Series"]),
            uid=_text(tags, "StudyInstanceUID"),
            accession_number=_text(tags, "AccessionNumber"),
            date=_text(tags, "StudyDate"),
            description=_text(tags, "StudyDescription"),
            patient_id=_text(tags, "PatientID"),
            patient_sex=_text(tags, "PatientSex"),
            identity=Identity.of(tags),
            labels=tuple(resource.get("Labels", ())),
            modified_from=resource.get("ModifiedFrom"),
            anonymized_from=resource.get("AnonymizedFrom"),
            stable_since=resource["LastUpdate"] if resource["IsStable"] else None,
        )


@dataclass(frozen=True)
class Series:
    id: str
    study: str
    instances: tuple[str, ...]
    uid: str
    modality: str
    description: str
    body_part: str
    protocol: str = ""
    number: int | None = None

    @classmethod
    def of(cls, resource: Any) -> Self:
        tags = resource["MainDicomTags"]
        number = re.fullmatch(r"\+?[0-9]{1,12}", _text(tags, "SeriesNumber"))
        return cls(
            id=resource["ID"],
            study=resource["ParentStudy"],
            instances=tuple(resource["Instances"]),
            uid=_text(tags, "SeriesInstanceUID"),
            modality=_text(tags, "Modality"),
            description=_text(tags, "SeriesDescription"),
            body_part=_text(tags, "BodyPartExamined"),
            protocol=_text(tags, "ProtocolName"),
            number=int(number[0]) if number else None,
        )


@dataclass(frozen=True)
class Instance:
    id: str
    series: str
    version: str
    """The file's UUID, which changes when the instance is overwritten."""
    size: int
    number: int
    uid: str
    frame_count: int = 1
    position: str = ""
    orientation: str = ""

    @classmethod
    def of(cls, resource: Any) -> Self:
        tags = resource["MainDicomTags"]
        frames = re.fullmatch(r"\+?[0-9]{1,12}", _text(tags, "NumberOfFrames"))
        return cls(
            id=resource["ID"],
            series=resource["ParentSeries"],
            version=resource["FileUuid"],
            size=resource["FileSize"],
            number=resource.get("IndexInSeries") or 0,
            uid=_text(tags, "SOPInstanceUID"),
            frame_count=min(max(int(frames[0]), 1), MAX_FRAMES) if frames else 1,
            position=_text(tags, "ImagePositionPatient"),
            orientation=_text(tags, "ImageOrientationPatient"),
        )


@dataclass(frozen=True)
class Change:
    """A row of Orthanc's change log."""

    number: int
    kind: str
    resource: str


@dataclass(frozen=True)
class ChangePage:
    rows: list[Change]
    last: int
    """The number of its last row. Without rows, the last that Orthanc has given out."""
    done: bool

    @classmethod
    def of(cls, page: Any) -> Self:
        rows = [Change(row["Seq"], row["ChangeType"], row["ID"]) for row in page["Changes"]]
        return cls(rows, rows[-1].number if rows else page["Last"], page["Done"])


def identifier_of(*keys: str) -> str:
    """Orthanc's identifier, from the PatientID and the UIDs down to the resource's own."""
    return hashlib.sha1("|".join(keys).encode()).digest().hex("-", 4)


def _text(tags: Any, name: str) -> str:
    return str(tags.get(name) or "").strip()
