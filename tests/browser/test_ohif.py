"""The button in real OHIF, and the way back from a hit."""

import http.client
import json
import mimetypes
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from pydicom import uid

from tests.pacs import COMMAND, eventually
from tests.scenes import MOTIFS, picture, scene, series

OHIF = Path(__file__).resolve().parents[2] / ".cache" / "ohif"
# A site's own settings: its data source, and no dialogs over the toolbar.
SITE = """
window.config.cbirOrthancUrl = "/pacs";
window.config.defaultDataSourceName = "orthanc";
window.config.investigationalUseDialog = { option: "never" };
localStorage.shownTours = '["basicViewerTour"]';
window.config.useCPURendering = true;
window.config.showCPUFallbackMessage = false;
window.config.dataSources = [{
  namespace: "@ohif/extension-default.dataSourcesModule.dicomweb",
  sourceName: "orthanc",
  configuration: {
    qidoRoot: "/pacs/dicom-web", wadoRoot: "/pacs/dicom-web", enableStudyLazyLoad: true,
    imageRendering: "wadors", thumbnailRendering: "wadors",
  },
}];
"""
ON_SCREEN = """ending => window.cornerstone?.getEnabledElements().some(
    ({ viewport }) => viewport.getCornerstoneImage?.()?.imageId.endsWith(ending))"""


class Site(BaseHTTPRequestHandler):
    """OHIF at the root, and Orthanc under /pacs."""

    def do_GET(self):
        if self.path.startswith("/pacs/"):
            return self.relay()
        name = urlsplit(self.path).path.lstrip("/")
        if name == "app-config.js":
            return self.answer(200, "text/javascript", self.server.script.encode())
        file = OHIF / name if (OHIF / name).is_file() else OHIF / "index.html"
        return self.answer(200, mimetypes.guess_type(file)[0] or "text/plain", file.read_bytes())

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {"Accept": self.headers.get("Accept", "*/*")}
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.orthanc)) as orthanc:
            orthanc.request(self.command, self.path.removeprefix("/pacs"), body, headers)
            answer = orthanc.getresponse()
            self.answer(answer.status, answer.getheader("Content-Type", ""), answer.read())

    do_POST = relay  # noqa: N815

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    assert OHIF.is_dir(), "Run scripts/install-ohif."
    printed = json.loads(subprocess.check_output([COMMAND, "config", "--ohif"]))
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.script = Path(printed["OHIF"]["UserConfiguration"]).read_text() + SITE
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def searched_from(page, token=None):
    """The address that the button opens."""
    with page.context.expect_page() as opened:
        page.locator("[data-cy=FindSimilarCases]").click()
    with closing(opened.value) as ours:
        ours.wait_for_url("**/cbir/app/**", wait_until="commit")
        address = urlsplit(ours.url)
        eventually(lambda: ours.evaluate("sessionStorage.getItem('cbir-token /pacs/')") == token)
    assert address.path == "/pacs/cbir/app/"
    arguments = parse_qs(address.query)
    return {"SOPInstanceUID": arguments["SOPInstanceUID"][0], "Frame": int(arguments["Frame"][0])}


def test_from_a_hit_to_its_slice_and_from_the_slice_on_screen_to_a_search(launch, site, browser):
    root = f"http://127.0.0.1:{site.server_port}"
    pacs = launch(Cbir={"OhifUrl": root})
    site.orthanc = pacs.http_port
    slices = series(map(picture, MOTIFS), Modality="CT", SOPClassUID=uid.CTImageStorage)
    frames = np.stack([picture(motif, 1) for motif in reversed(MOTIFS)])
    loop = scene(pixels=frames, Modality="CT")
    pacs.store_all([*slices, loop])
    pacs.settled()

    with closing(browser.new_context(viewport={"width": 1400, "height": 700})) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(45_000)
        page.on("pageerror", lambda error: "app-config.js" in error.stack and errors.append(error))

        [hit] = pacs.search({"SOPInstanceUID": loop.SOPInstanceUID, "Frame": 1})["Results"]
        assert hit["Links"].keys() == {"Thumbnail", "Explorer", "Ohif"}
        page.goto(hit["Links"]["Ohif"])
        page.wait_for_function(ON_SCREEN, arg=f"{slices[2].SOPInstanceUID}/frames/1")
        expect(page.locator("[data-cy=FindSimilarCases]")).to_be_visible()

        page.locator("[data-cy=viewport-pane]").hover()
        page.mouse.wheel(0, -100)
        page.wait_for_function(ON_SCREEN, arg=f"{slices[1].SOPInstanceUID}/frames/1")
        example = searched_from(page)
        assert example == {"SOPInstanceUID": slices[1].SOPInstanceUID, "Frame": 0}

        [hit] = pacs.search(example)["Results"]
        page.goto(hit["Links"]["Ohif"] + "&token=shared")
        page.wait_for_function(ON_SCREEN, arg=f"{loop.SOPInstanceUID}/frames/3")
        example = searched_from(page, "shared")
        assert example == {"SOPInstanceUID": loop.SOPInstanceUID, "Frame": 2}
    assert not errors
