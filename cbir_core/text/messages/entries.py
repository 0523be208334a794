"""What the readers of every format have in common."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

MOST_BYTES = 32 << 20
"""Of one HL7 message, or one JSON value."""
STATUSES = ("Preliminary", "Final", "Amended", "Cancelled")
STATUS_CODES = {  # HL7's tables 0123 and 0085, and the words that senders write instead
    **dict.fromkeys([*"PRAM", "PRELIMINARY", "PRELIM", "PARTIAL", "DRAFT"], "Preliminary"),
    **dict.fromkeys(["DICTATED", "TRANSCRIBED", "UNVERIFIED"], "Preliminary"),
    **dict.fromkeys([*"FU", "FINAL", "FINALIZED", "FINALISED", "SIGNED", "VERIFIED"], "Final"),
    **dict.fromkeys(["C", "AMENDED", "CORRECTED", "CORRECTION", "REVISED"], "Amended"),
    **dict.fromkeys(["ADDENDUM", "ADDENDED", "APPENDED"], "Amended"),
    **dict.fromkeys([*"XDW", "CANCELLED", "CANCELED", "DELETED"], "Cancelled"),
}
RECORD_NUMBERS = ("MR", "MRN", "PI", "PT")
"""The types of identifier, in HL7's table 0203, that an archive most likely uses."""
NOT_PATIENT_IDS = ("SS", "SSN", "DL", "PPN", "AN", "VN", "MB", "SN", "MA", "MC", "BA")
"""Those of accounts, visits, insurers and identity papers, which may equal a stranger's ID."""
_MOST_OTHERS = 8

Report = dict[str, Any]
"""As `POST /cbir/reports` takes it, or with `FormerPatientID` as `merge-patient` does."""


def candidates(name: str, values: Iterable[str]) -> Report:
    """Return the best value under `name`, and the next ones for the archive to choose from."""
    best, *others = dict.fromkeys(values) or [""]
    return {name: best} | ({f"Other{name}s": others[:_MOST_OTHERS]} if others else {})


class BadEntry(Exception):
    """A row or message that can never be imported as it is. The others go on."""


@dataclass(frozen=True)
class Entry:
    """A row or message of a file. It is read on demand, so that resuming passes over it quickly."""

    place: str
    read: Callable[[], list[Report]]
    """Gives no report for an entry that holds none, such as an order. Raises `BadEntry`."""

    @classmethod
    def bad(cls, place: str, cause: str) -> "Entry":
        def refuse() -> list[Report]:
            raise BadEntry(cause)

        return cls(place, refuse)


@dataclass(frozen=True)
class Site:
    """What differs from one RIS to the next."""

    accession: tuple[str, int] | None = None
    """The segment and field of the accession number."""
    issuer: str | None = None
    encoding: str = "utf-8"
    zone: tzinfo | None = None
    statuses: Mapping[str, str] = field(default_factory=dict)
    """The site's own codes, in upper case, each with one of `STATUSES`."""
    date_format: str | None = None

    def utc(self, time: datetime) -> str:
        """A time without a zone is in the site's, or else in this machine's."""
        zoned = time if time.tzinfo else time.replace(tzinfo=self.zone)
        return zoned.astimezone(UTC).isoformat().replace("+00:00", "Z")
