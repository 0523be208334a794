"""A radiologist's report, and the rule that says which of its versions is in force."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, TypeVar


class Status(StrEnum):
    PRELIMINARY = "Preliminary"
    FINAL = "Final"
    AMENDED = "Amended"
    CANCELLED = "Cancelled"


class Source(StrEnum):
    RIS = "RIS"
    STRUCTURED_REPORT = "SR"
    PDF = "PDF"


@dataclass(frozen=True)
class Code:
    system: str
    code: str
    meaning: str


@dataclass(frozen=True)
class Report:
    text: str
    codes: Sequence[Code] = ()
    status: Status | None = None
    issued: str | None = None
    """ISO 8601. In UTC if it was sent to us; a DICOM file may give no zone."""
    author: str | None = None
    id: str = ""
    """The sender's name for it, which all its versions share."""
    source: Source = Source.RIS


class Version(Protocol):
    @property
    def report(self) -> Report: ...

    @property
    def received(self) -> str:
        """When it first came, in UTC."""


V = TypeVar("V", bound=Version)


def in_force(versions: Iterable[V]) -> list[V]:
    """The version that counts of each of one study's reports, given all in order of arrival.

    That order decides only where times do not: a cancellation without a time hides all that came
    before it, and no cancellation hides a version without a time that came after it.
    """
    cancelled: dict[str, str] = {}
    valid: dict[str, list[V]] = {}
    for version in versions:
        report = version.report
        if report.status is Status.CANCELLED:
            until = report.issued or version.received
            cancelled[report.id] = max(cancelled.get(report.id, ""), until)
            # A cancellation that names no report is for all of them.
            for name in [report.id] if report.id else list(valid):
                earlier = valid.get(name, []) if report.issued else []
                valid[name] = [each for each in earlier if (each.report.issued or "") > until]
        else:
            until = max(cancelled.get(report.id, ""), cancelled.get("", ""))
            if report.issued > until if report.issued else version.received >= until:
                valid.setdefault(report.id, []).append(version)
    current = [max(reversed(each), key=_precedence) for each in valid.values() if each]
    return sorted(current, key=lambda version: (version.report.issued or "", version.report.id))


def _precedence(version: Version) -> tuple[bool, str, bool]:
    report = version.report
    is_amended = report.status is Status.AMENDED
    # An amendment follows what it amends, even if it does not say when.
    time = report.issued or (version.received if is_amended else "")
    return report.status is not Status.PRELIMINARY, time, is_amended
