"""Which of Orthanc's own viewers a link can open, as its configuration says."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from .authorization import AuthorizationRules

_LINK_SECONDS = 200
"""Explorer 2's default."""


def viewer_pages(
    configuration: dict[str, Any], plugins: list[str], rules: AuthorizationRules
) -> dict[str, str]:
    """The address, from Orthanc's root, of each viewer that is there and can be opened."""
    explorer2 = configuration.get("OrthancExplorer2", {})
    has_explorer2 = "orthanc-explorer-2" in plugins and explorer2.get("Enable", True)
    opens_by_uid = configuration.get("OHIF", {}).get("DataSource") != "dicom-json"
    pages = {
        "Explorer": configuration.get("OrthancExplorerEnabled", True) and "/app/explorer.html",
        "Explorer2": has_explorer2 and explorer2.get("Root", "/ui/") + "app/",
        "Ohif": "ohif" in plugins and opens_by_uid and "/ohif/viewer",
        "Stone": "stone-webviewer" in plugins and "/stone-webviewer/index.html",
    }
    return {name: page[1:] for name, page in pages.items() if page and rules.may_serve(page)}


def user_info_url(configuration: dict[str, Any]) -> str | None:
    """Where the Keycloak that Explorer 2 signs in to says whether a login still holds."""
    keycloak = configuration.get("OrthancExplorer2", {}).get("Keycloak") or {}
    if not keycloak.get("Enable"):
        return None
    root, realm = str(keycloak.get("Url")).rstrip("/"), quote(str(keycloak.get("Realm")))
    return f"{root}/realms/{realm}/protocol/openid-connect/userinfo"


def link_seconds(configuration: dict[str, Any], rules: AuthorizationRules) -> int | None:
    """How long the token lasts that opens one study in a viewer. None if none can be made."""
    tokens = configuration.get("OrthancExplorer2", {}).get("Tokens", {})
    return tokens.get("InstantLinksValidity", _LINK_SECONDS) if rules.creates_tokens else None
