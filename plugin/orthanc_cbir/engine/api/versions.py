"""What the routes of all records share: ETags, masking and past versions."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Header, Path, Query

from cbir_core.text.masking import Masker
from orthanc_cbir.engine.api.schemas import Excerpt
from orthanc_cbir.engine.api.schemas.diagnoses import UID_PATTERN, PastVersion
from orthanc_cbir.engine.records.record import Record, Version

StudyUid = Annotated[str, Path(alias="StudyInstanceUID", pattern=UID_PATTERN)]
WhosePatient = Annotated[
    str | None,
    Query(alias="PatientID", max_length=256, description="Whose to erase, if not the study's"),
]
IfMatch = Annotated[str | None, Header(description="The ETag that the record must still have")]


def etag(record: Record | None) -> dict[str, str]:
    return {"ETag": f'"{record.version.revision if record else "none"}"'}


def revisions(if_match: str | None) -> set[str] | None:
    if if_match is None:
        return None
    # A proxy that compresses makes an ETag weak.
    return {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}


def masked(labels: Sequence[str], text: str, mask: Masker) -> Excerpt:
    return Excerpt(Labels=list(map(mask.label, labels)), Text=mask(text))


def past_version(version: Version, current: bool, mask: Masker, anonymise: Masker) -> PastVersion:
    return PastVersion(
        Revision=version.revision,
        Author=version.signature.author,
        Time=version.signature.time,
        EnteredBy=version.signature.entered_by,
        Current=current,
        **dict(masked(version.labels, version.text, anonymise)),
        Masked=masked(version.labels, version.text, mask),
    )
