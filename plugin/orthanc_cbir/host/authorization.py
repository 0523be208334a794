"""What Orthanc's authorization plugin will allow, as its configuration says.

It is read here so that nothing is offered that would be refused, and to keep shared links out.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

_STANDARD_FOLDERS = {
    "ohif": "/ohif/",
    "orthanc-explorer-2": "/ui/app/",
    "stone-webviewer": "/stone-webviewer/",
}


class AuthorizationRules:
    def __init__(self, section: dict[str, Any]) -> None:
        """`section` is `Authorization`, or empty where the plugin is not loaded."""
        self._section = section
        self.has_profiles = self._names_service("WebServiceUserProfileUrl")
        self.creates_tokens = self._names_service("WebServiceTokenCreationBaseUrl")

    def allows(self, method: str, uri: str, permissions: Collection[str]) -> bool:
        """Whether a user with these permissions may use a route that names no study."""
        needed = self._needed(method, uri)
        return needed is not None and (not needed or not needed.isdisjoint(permissions))

    def needed_by_us(self, method: str, uri: str) -> list[str]:
        """The permissions of which a caller of our route must have one. Empty if none is named.

        The plugin opens all under a study to a shared link, so there we ask as for a search.
        """
        own = self._needed(method.lower(), uri) if uri.startswith("/cbir/") else None
        return sorted(own or self._needed("post", "/cbir/search") or ())

    def may_serve(self, page: str) -> bool:
        """Whether anyone can open that page."""
        standard = self._list("StandardConfigurations")
        folders = [folder for name, folder in _STANDARD_FOLDERS.items() if name in standard]
        return (
            not self.has_profiles
            or page.startswith((*folders, *self._list("UncheckedFolders")))
            or page in self._list("UncheckedResources")
            or self._needed("get", page) is not None
        )

    def _needed(self, method: str, uri: str) -> set[str] | None:
        """The permissions of the first pattern that matches, of which one is enough."""
        for verb, pattern, names, *_ in self._list("Permissions") + self._list("ExtraPermissions"):
            try:
                if verb.lower() == method and re.fullmatch(pattern, uri):
                    return set(filter(None, names.split("|")))
            except re.error:  # the plugin's dialect has forms that Python's lacks
                continue
        return None

    def _names_service(self, key: str) -> bool:
        return bool(self._section.get("WebServiceRootUrl") or self._section.get(key))

    def _list(self, key: str) -> list[Any]:
        value = self._section.get(key) or []
        return value if isinstance(value, list) else [value]
