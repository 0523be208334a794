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
    is_addendum: bool = False
    """It adds to the version in force, which it does not replace."""


class Version(Protocol):
    @property
    def report(self) -> Report: ...

    @property
    def received(self) -> str:
        """When it first came, in UTC."""


V = TypeVar("V", bound=Version)


def in_force(versions: Iterable[V]) -> list[V]:
    """Return the versions that count of one study's reports, given all in order of arrival.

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
    current = [_with_addenda(each) for each in valid.values() if each]
    current.sort(key=lambda each: (each[0].report.issued or "", each[0].report.id))
    return [version for each in current for version in each]


def _with_addenda(versions: Sequence[V]) -> list[V]:
    """Return one report's version that counts, and then the addenda made since it."""
    whole = [each for each in versions if not each.report.is_addendum]
    main = max(reversed(whole), key=_precedence, default=None)
    parts = [main] if main else []
    addenda = (each for each in versions if each.report.is_addendum)
    for each in sorted(addenda, key=_time):
        # Only a correction takes the place of earlier addenda.
        if not (main and main.report.status is Status.AMENDED and _time(each) < _time(main)):
            said = " ".join(each.report.text.split())
            parts = [*(part for part in parts if not _gives_way(part.report, said)), each]
    return parts


def _time(version: Version) -> str:
    return version.report.issued or version.received


def _gives_way(earlier: Report, addendum: str) -> bool:
    is_repeated = bool(earlier.text) and " ".join(earlier.text.split()) in addendum
    return is_repeated or (earlier.is_addendum and earlier.status is Status.PRELIMINARY)


def _precedence(version: Version) -> tuple[bool, str, bool]:
    report = version.report
    is_amended = report.status is Status.AMENDED
    # An amendment follows what it amends, even if it does not say when.
    time = report.issued or (version.received if is_amended else "")
    return report.status is not Status.PRELIMINARY, time, is_amended
