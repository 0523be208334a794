"""The options that describe a site's RIS."""

import re
import zoneinfo
from typing import Annotated

import typer

from cbir_core.text.messages.entries import STATUSES, Site
from orthanc_cbir.cli.errors import CommandError

Accession = Annotated[
    str | None,
    typer.Option(
        metavar="FIELD",
        help="The HL7 field of the accession number. By default, the one that fits a study.",
    ),
]
Issuer = Annotated[
    str | None, typer.Option(help="Take only the patient IDs that this authority assigned.")
]
Encoding = Annotated[str, typer.Option(help="Of HL7 messages that name none in MSH-18.")]
TimeZone = Annotated[
    str | None,
    typer.Option(help="Of times that name none, as in Europe/Paris. By default, this machine's."),
]
Statuses = Annotated[
    list[str] | None,
    typer.Option("--status", metavar="CODE=STATUS", help="A site's own code, as in A=Amended."),
]


def read_site(
    accession: str | None,
    issuer: str | None,
    encoding: str,
    time_zone: str | None,
    statuses: list[str] | None,
    date_format: str | None = None,
) -> Site:
    field = re.fullmatch(r"(OBR|ORC|IPC|TXA|Z\w\w)[-.]?(\d{1,2})", (accession or "").upper())
    if accession and not field:
        raise CommandError("--accession must name a field of OBR, ORC, IPC or TXA, such as OBR-3.")
    try:
        is_usable = b"MSH|".decode(encoding) == "MSH|"
    except (LookupError, UnicodeError):
        is_usable = False
    if not is_usable:
        raise CommandError("--encoding must be one such as utf-8, cp1252 or iso8859-2.")
    try:
        zone = zoneinfo.ZoneInfo(time_zone) if time_zone else None
    except (KeyError, OSError, ValueError):
        raise CommandError("--time-zone must be one such as Europe/Paris or UTC.") from None
    pairs = (each.rpartition("=") for each in statuses or [])
    meanings = {code.strip().upper(): status.strip().capitalize() for code, _, status in pairs}
    if "" in meanings or set(meanings.values()) - set(STATUSES):
        raise CommandError(f"--status must be a code, '=' and one of {', '.join(STATUSES)}.")
    place = (field[1], int(field[2])) if field else None
    return Site(place, issuer, encoding, zone, meanings, date_format)
