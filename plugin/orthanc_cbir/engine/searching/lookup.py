"""From what names an example to the resource that the caller may read."""

from typing import Literal

from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.errors import ApiError, unknown

Kind = Literal["Instance", "Series", "Study"]

_KINDS: dict[str, Kind] = {
    "Instance": "Instance",
    "SOPInstanceUID": "Instance",
    "Series": "Series",
    "SeriesInstanceUID": "Series",
    "Study": "Study",
    "StudyInstanceUID": "Study",
    "AccessionNumber": "Study",
}
_MOST_MATCHES = 200


def look_up(archive: Archive, caller: Caller, name: str, value: str) -> tuple[Kind, str]:
    """What the caller may not read is left out first, so that it cannot show as an ambiguity."""
    kind = _KINDS[name]
    may_read = {"Instance": caller.instance, "Series": caller.series, "Study": caller.study}[kind]
    matches = [value.strip()] if name == kind else find(archive, name, value)
    readable = [identifier for identifier in matches if may_read(identifier)]
    if not readable:
        raise unknown(kind.lower())
    if len(readable) > 1:
        raise ApiError(
            409,
            "AmbiguousIdentifier",
            f"This {name} fits several: {', '.join(readable[:10])}. Give one as {kind} instead.",
        )
    return kind, readable[0]


def find(archive: Archive, tag: str, value: str) -> list[str]:
    """The resources whose UID or accession number is exactly `value`, whoever may read them."""
    value = value.strip()
    if not value or not value.isprintable():
        return []
    if tag != "AccessionNumber":
        found = archive.post("/tools/lookup", value)
        return [match["ID"] for match in found if match["Type"] == _KINDS[tag]][:_MOST_MATCHES]
    # What Orthanc would read as a list or a wild card is made to match one character.
    pattern = value.replace("\\", "?").replace("*", "?")
    query = {"Level": "Study", "Query": {tag: pattern}, "Expand": True, "Limit": _MOST_MATCHES}
    found = archive.post("/tools/find", query)
    return [study["ID"] for study in found if study["MainDicomTags"].get(tag, "").strip() == value]
