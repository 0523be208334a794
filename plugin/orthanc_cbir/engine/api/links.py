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
    explorer: str | None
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
            "Explorer": (self.explorer, {"uuid": instance}),
            "Ohif": (self.ohif, exact_slice),
            "Stone": (self.stone, {"study": study, "series": series}),
            "Explorer2": (self.explorer2, {"StudyInstanceUID": study, "expand": "study"}),
        }
        return {"Thumbnail": self.thumbnail(instance, frame)} | {
            name: f"{page}?{urlencode(arguments, quote_via=quote)}"
            for name, (page, arguments) in viewers.items()
            if page
        }


def find_links(viewers: Mapping[str, str], plugins: Mapping[str, str], settings: Settings) -> Links:
    """`viewers` has the page of each that can be opened, and `plugins` each plugin's version."""
    root = _folder(settings.PublicUrl) if settings.PublicUrl else ""

    def page(viewer: str, ending: str = "") -> str | None:
        return root + viewers[viewer] + ending if viewer in viewers else None

    return Links(
        root,
        page("Explorer", "#instance"),
        _folder(settings.OhifUrl) + "viewer" if settings.OhifUrl else page("Ohif"),
        page("Stone"),
        page("Explorer2", _explorer2_list(plugins.get(_EXPLORER2, ""))),
    )


def _explorer2_list(version: str) -> str:
    numbers = re.match(r"(\d+)\.(\d+)", version)  # a development build is "mainline"
    is_old = numbers and tuple(map(int, numbers.groups())) < _EXPLORER2_WITHOUT_HASH
    return "#/filtered-studies" if is_old else "filtered-studies"


def _folder(url: str) -> str:
    return url.rstrip("/") + "/"
