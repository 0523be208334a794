"""The archive as the caller of one request may see it."""

import json
import re
from typing import Any
from urllib.parse import unquote_plus

from orthanc_cbir.engine.archive import Archive, Stored, ask_as
from orthanc_cbir.engine.errors import ApiError, unknown

IDENTIFIER = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{8}){4}")

# All else is passed on, since tokens can travel in any header or argument. Orthanc would take
# `x-http-method-override` or `_method` as an order to turn our check into a write.
_OWN_HEADERS = re.compile(
    r"accept|accept-encoding|content-(encoding|length|type)|if-(none-)?match|connection|expect"
    r"|keep-alive|range|te|transfer-encoding|upgrade|x-http-method-override"
)
_OWN_ARGUMENTS = re.compile(
    r"|_method|expand|full|short|simplify|requested-?tags|response-content|limit|since",
    re.IGNORECASE,
)
_SENDABLE = re.compile(r"[!-9;-~]+:[^\0\r\n]*")


class Caller:
    """Each look goes to Orthanc with the caller's own credentials.

    A look that fails raises `ArchiveDown`, so that it never passes for a refusal.
    """

    def __init__(self, archive: Archive, description: str) -> None:
        """`description` is what the host says of the request."""
        described = json.loads(description)
        self.user: str | None = described["User"]
        self.checks = 0
        self._archive = archive
        self._node = archive.nodes.at(*described["Node"])
        self._headers = {
            name: value.encode().decode("latin-1")  # goes out as the UTF-8 that came in
            for name, value in described["Headers"].items()
            if not _OWN_HEADERS.fullmatch(name)
        }
        # Leaving one out could turn a restricted caller into an unrestricted one.
        if not all(_SENDABLE.fullmatch(f"{name}:{value}") for name, value in self._headers.items()):
            raise ApiError(400, "BadRequest", "A header has characters that HTTP does not allow.")
        self._query = "&".join(
            argument
            for argument in described["Query"].split("&")
            if not _OWN_ARGUMENTS.fullmatch(unquote_plus(argument.partition("=")[0]))
        )
        self._seen: dict[tuple[str, str], Any] = {}

    def study(self, identifier: str) -> Any:
        return self._look("studies", identifier)

    def series(self, identifier: str) -> Any:
        """None unless its study may be read as well."""
        series = self._look("series", identifier)
        return series if series and self.study(series["ParentStudy"]) else None

    def instance(self, identifier: str) -> Stored | None:
        """None unless its series and study may be read as well."""
        resource = self._look("instances", identifier)
        return Stored.of(resource) if resource and self.series(resource["ParentSeries"]) else None

    def require_instance(self, identifier: str) -> Stored:
        if stored := self.instance(identifier):
            return stored
        raise unknown("instance")

    def study_of(self, stored: Stored) -> Any:
        return self.study(self.series(stored.series)["ParentStudy"])

    def find(self, tag: str, value: str) -> list[str]:
        """All that have this UID or accession number, readable or not."""
        return self._archive.find(tag, value)

    def _look(self, level: str, identifier: str) -> Any:
        if (level, identifier) not in self._seen:
            if not IDENTIFIER.fullmatch(identifier):
                return None
            self.checks += 1
            path = f"/{level}/{identifier}" + (f"?{self._query}" if self._query else "")
            self._seen[level, identifier] = ask_as(self._node, self._headers, path)
        return self._seen[level, identifier]
