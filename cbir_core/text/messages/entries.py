"""What the readers of every format have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

MOST_BYTES = 32 << 20
"""Of one HL7 message, or one JSON value."""
STATUSES = ("Preliminary", "Final", "Amended", "Cancelled")

Report = dict[str, Any]
"""As `POST /cbir/reports` takes it."""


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
