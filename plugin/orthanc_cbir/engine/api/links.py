"""Addresses that show a hit, in whichever viewers Orthanc has."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, urlencode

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


def find_links(plugins: Mapping[str, str], settings: Settings) -> Links:
    """`plugins` has the version of each plugin that Orthanc has loaded."""
    root = _folder(settings.PublicUrl) if settings.PublicUrl else ""
    ohif = f"{root}ohif/viewer" if "ohif" in plugins else None
    return Links(
        root,
        _folder(settings.OhifUrl) + "viewer" if settings.OhifUrl else ohif,
        f"{root}stone-webviewer/index.html" if "stone-webviewer" in plugins else None,
        root + _explorer2_page(plugins[_EXPLORER2]) if _EXPLORER2 in plugins else None,
    )


def _explorer2_page(version: str) -> str:
    numbers = re.match(r"(\d+)\.(\d+)", version)  # a development build is "mainline"
    is_old = numbers and tuple(map(int, numbers.groups())) < _EXPLORER2_WITHOUT_HASH
    return "ui/app/#/filtered-studies" if is_old else "ui/app/filtered-studies"


def _folder(url: str) -> str:
    return url.rstrip("/") + "/"
