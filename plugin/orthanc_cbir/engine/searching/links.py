"""Addresses that show a hit, in whichever viewers Orthanc has."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.settings import Settings

_EXPLORER2 = "orthanc-explorer-2"
_EXPLORER2_WITHOUT_HASH = (1, 13)
"""From this version on, its pages are named by the path instead of the fragment."""


@dataclass(frozen=True)
class Links:
    """Each viewer's page, or None where that viewer is absent."""

    root: str
    ohif: str | None
    stone: str | None
    explorer2: str | None

    def thumbnail(self, instance: str, frame: int) -> str:
        return f"{self.root}instances/{instance}/cbir/thumbnail?frame={frame}"

    def of(self, instance: str, frame: int, tags: Mapping[str, str]) -> dict[str, str]:
        study, series = tags["StudyInstanceUID"], tags["SeriesInstanceUID"]
        exact_slice = {
            "StudyInstanceUIDs": study,
            "initialSeriesInstanceUID": series,
            "initialSopInstanceUID": tags["SOPInstanceUID"],
            **({"cbirFrame": str(frame)} if frame else {}),  # read by web/ohif.js
        }
        viewers = {
            "Ohif": (self.ohif, exact_slice),
            "Stone": (self.stone, {"study": study, "series": series}),
            "Explorer2": (self.explorer2, {"StudyInstanceUID": study, "expand": "study"}),
        }
        return {
            "Thumbnail": self.thumbnail(instance, frame),
            "Explorer": f"{self.root}app/explorer.html#instance?uuid={instance}",
        } | {
            name: f"{page}?{urlencode(arguments, quote_via=quote)}"
            for name, (page, arguments) in viewers.items()
            if page
        }


def find_links(archive: Archive, settings: Settings) -> Links:
    root = _folder(settings.PublicUrl) if settings.PublicUrl else ""
    ohif, stone, explorer2 = (page and root + page for page in _installed(archive))
    if settings.OhifUrl:
        ohif = _folder(settings.OhifUrl) + "viewer"
    return Links(root, ohif, stone, explorer2)


@functools.cache
def _installed(archive: Archive) -> tuple[str | None, str | None, str | None]:
    """Asked once, since Orthanc loads plugins only as it starts."""
    plugins = archive.get("/plugins") or []
    return (
        "ohif/viewer" if "ohif" in plugins else None,
        "stone-webviewer/index.html" if "stone-webviewer" in plugins else None,
        _explorer2_page(archive) if _EXPLORER2 in plugins else None,
    )


def _explorer2_page(archive: Archive) -> str:
    version = (archive.get(f"/plugins/{_EXPLORER2}") or {}).get("Version", "")
    numbers = re.match(r"(\d+)\.(\d+)", version)  # a development build is "mainline"
    is_old = numbers and tuple(map(int, numbers.groups())) < _EXPLORER2_WITHOUT_HASH
    return "ui/app/#/filtered-studies" if is_old else "ui/app/filtered-studies"


def _folder(url: str) -> str:
    return url.rstrip("/") + "/"
