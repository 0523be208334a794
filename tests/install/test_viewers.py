"""Links and buttons for the viewers that Debian does not package."""

import json
from urllib.parse import urljoin

import pytest
from typer.testing import CliRunner

from orthanc_cbir.cli import app
from orthanc_cbir.engine.api.links import find_links
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.host.authorization import AuthorizationRules
from orthanc_cbir.host.viewers import viewer_pages

TAGS = {"StudyInstanceUID": "1.1&x=#", "SeriesInstanceUID": "1.2 /", "SOPInstanceUID": "1.3"}
STUDY, SERIES = "1.1%26x%3D%23", "1.2%20%2F"


def links(plugins, frame=0, orthanc=None, **settings):
    orthanc = orthanc or {}
    viewers = viewer_pages(
        orthanc, [*plugins], AuthorizationRules(orthanc.get("Authorization", {}))
    )
    return find_links(viewers, plugins, Settings(**settings)).of("id", frame, TAGS)


def test_a_viewer_that_is_off_or_would_be_refused_is_not_linked():
    plugins = {"orthanc-explorer-2": "1.14.1", "ohif": "1.8"}

    def linked(**orthanc):
        return links(plugins, orthanc=orthanc).keys() - {"Thumbnail"}

    assert linked(OrthancExplorerEnabled=False, OHIF={"DataSource": "dicom-json"}) == {"Explorer2"}
    assert linked(OrthancExplorer2={"Enable": False}) == {"Explorer", "Ohif"}
    guarded = {"WebServiceRootUrl": "x", "StandardConfigurations": ["orthanc-explorer-2"]}
    assert linked(Authorization=guarded) == {"Explorer2"}
    rules = {"ExtraPermissions": [["get", r"\p{L}", "all"], ["get", "^/app/.*$", "view"]]}
    assert linked(Authorization=guarded | rules) == {"Explorer", "Explorer2"}
    moved = links(plugins, orthanc={"OrthancExplorer2": {"Root": "/pacs/"}})
    assert moved["Explorer2"].startswith("pacs/app/filtered-studies?")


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
