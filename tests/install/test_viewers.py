"""Links and buttons for the viewers that Debian does not package."""

import json
from urllib.parse import urljoin

import pytest
from typer.testing import CliRunner

from orthanc_cbir.cli import app
from orthanc_cbir.engine.api.links import find_links
from orthanc_cbir.engine.settings import Settings

TAGS = {"StudyInstanceUID": "1.1&x=#", "SeriesInstanceUID": "1.2 /", "SOPInstanceUID": "1.3"}
STUDY, SERIES = "1.1%26x%3D%23", "1.2%20%2F"


def links(plugins, frame=0, **settings):
    return find_links(plugins, Settings(**settings)).of("id", frame, TAGS)


def test_only_installed_viewers_are_linked():
    plugins = {"python": "5.0", "stone-webviewer": "3.0"}
    assert links(plugins).keys() == {"Thumbnail", "Explorer", "Stone"}
    assert links(plugins)["Stone"] == f"stone-webviewer/index.html?study={STUDY}&series={SERIES}"


def test_ohif_is_the_plugin_unless_another_is_named():
    plugins, public = {"ohif": "1.8"}, {"PublicUrl": "https://example.org/pacs/"}
    page = f"viewer?StudyInstanceUIDs={STUDY}&initialSeriesInstanceUID={SERIES}"
    page += "&initialSopInstanceUID=1.3"
    assert links(plugins)["Ohif"] == f"ohif/{page}"
    assert links(plugins, 4, **public)["Ohif"] == f"{public['PublicUrl']}ohif/{page}&cbirFrame=4"
    other = "https://viewer.example.org"
    assert links(plugins, OhifUrl=other, **public)["Ohif"] == f"{other}/{page}"


@pytest.mark.parametrize(("version", "mark"), [("1.9.3", "#/"), ("1.13.0", ""), ("mainline", "")])
def test_explorer_2_is_linked_as_its_version_expects(version, mark):
    found = links({"orthanc-explorer-2": version})["Explorer2"]
    assert found == f"ui/app/{mark}filtered-studies?StudyInstanceUID={STUDY}&expand=study"


def test_the_buttons_of_explorer_2_lead_to_our_page_behind_a_proxy():
    printed = json.loads(CliRunner().invoke(app, ["config", "--explorer2"]).stdout)
    buttons = printed["OrthancExplorer2"]["UiOptions"]["CustomButtons"]
    opened = {
        level: urljoin("/pacs/ui/app/filtered-studies", button["Url"])
        for level, [button] in buttons.items()
    }
    assert opened == {
        "study": "/pacs/cbir/app/?Study={UUID}",
        "series": "/pacs/cbir/app/?Series={UUID}",
        "instance": "/pacs/cbir/app/?Instance={UUID}",
    }
