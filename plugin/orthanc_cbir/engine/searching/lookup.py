"""From what names an example to the resource that the caller may read."""

from typing import Literal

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


def look_up(caller: Caller, name: str, value: str) -> tuple[Kind, str]:
    """What the caller may not read is left out first, so that it cannot show as an ambiguity."""
    kind = _KINDS[name]
    may_read = {"Instance": caller.instance, "Series": caller.series, "Study": caller.study}[kind]
    matches = [value.strip()] if name == kind else caller.find(name, value)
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
