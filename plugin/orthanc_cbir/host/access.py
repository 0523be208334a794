"""Who is calling, and which kinds of route they may use.

Which studies a caller may see is not decided here: the engine asks Orthanc, as that caller.
"""

from __future__ import annotations

import base64
import hmac
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from .authorization import AuthorizationRules
from .responses import HttpError


class Right(NamedTuple):
    """Something that not everyone who may search may do."""

    lists: tuple[str, ...]
    """The settings that name its holders besides `Administrators`. The first that is set counts."""
    method: str
    uri: str
    """With `method`, a request that needs it."""


_RIGHTS = {
    "Write": Right(("DiagnosisWriters",), "put", "/cbir/diagnoses/1.2"),
    "Erase": Right(("Erasers",), "delete", "/cbir/diagnoses/1.2"),
    "SendReports": Right(("ReportSenders", "DiagnosisWriters"), "post", "/cbir/reports"),
    "Administer": Right((), "post", "/cbir/admin/pause"),
}


def right_needed(method: str, uri: str) -> Right | None:
    """The right that a request needs, or None if it only reads or searches."""
    if uri.startswith("/cbir/admin/"):
        return _RIGHTS["Administer"]
    if method == "GET" or not uri.startswith(
        ("/cbir/diagnoses", "/cbir/findings", "/cbir/reports")
    ):
        return None
    if method == "DELETE":
        return _RIGHTS["Erase"]
    return _RIGHTS["SendReports" if uri.startswith("/cbir/reports") else "Write"]


@dataclass(frozen=True)
class AccessPolicy:
    """Decides who may use the routes that administer, write or show patients."""

    configuration: dict[str, Any]
    site_filter: str | None
    """What holds a request filter of the site's own, if anything does."""
    has_authorization_plugin: bool = False
    has_own_routes: bool = False

    @property
    def is_filtered(self) -> bool:
        """Whether Orthanc may let a user read some studies and not others."""
        return self.site_filter is not None or self.has_authorization_plugin or self.has_own_routes

    @property
    def rules(self) -> AuthorizationRules:
        section = self.configuration.get("Authorization", {})
        return AuthorizationRules(section if self.has_authorization_plugin else {})

    def user(self, headers: dict[str, str]) -> str | None:
        """The name of the registered user who sent the request, if any.

        The password is checked again, since Orthanc ignores it when authentication is off.
        """
        scheme, _, encoded = headers.get("authorization", "").partition(" ")
        try:
            name, _, password = base64.b64decode(encoded).decode().partition(":")
        except ValueError:
            return None
        expected = self.configuration.get("RegisteredUsers", {}).get(name)
        if scheme != "Basic" or not isinstance(expected, str):
            return None
        return name if hmac.compare_digest(expected.encode(), password.encode()) else None

    def require_reliable_permission_checks(self) -> None:
        """Raises if a filter of the site's might let every permission check pass.

        The engine's checks reach Orthanc from this machine, and a filter may trust that address.
        """
        if self.site_filter and self._setting("FilterIgnoresAddress") is not True:
            raise HttpError(
                403,
                "FilterMayTrustAddress",
                f"This Orthanc may filter requests in {self.site_filter}. Permission checks "
                "reach it from 127.0.0.1, so a filter that trusts that address would show every "
                "patient to everyone. If yours does not, set Cbir.FilterIgnoresAddress to true.",
            )

    def require_right(self, user: str | None, right: Right) -> None:
        if not self._is_listed(user, right):
            names = " or ".join(f"Cbir.{name}" for name in self._lists(right))
            raise HttpError(403, "Forbidden", f"This is for the users listed in {names}.")

    def permissions(self, user: str | None, granted: Collection[str] | None) -> dict[str, bool]:
        """What the page may offer. A filter of the site's can still refuse it.

        `granted` are the permissions in the caller's profile, where there is one.
        """
        return {
            name: self._is_listed(user, right)
            and (granted is None or self.rules.allows(right.method, right.uri, granted))
            for name, right in _RIGHTS.items()
        }

    def _is_listed(self, user: str | None, right: Right) -> bool:
        """Whether the `Cbir` section gives the user that right.

        With no filter of the site's own, Orthanc has already decided who may do what.
        """
        return self.site_filter is None or any(
            user is not None and isinstance(members, list) and user in members
            for members in map(self._setting, self._lists(right))
        )

    def _lists(self, right: Right) -> list[str]:
        given = [name for name in right.lists if self._setting(name) is not None]
        return ["Administrators", *(given or right.lists)[:1]]

    def _setting(self, name: str) -> object:
        section = self.configuration.get("Cbir")
        return section.get(name) if isinstance(section, dict) else None
