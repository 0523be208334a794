"""The button in real OHIF, and the way back from a hit."""

import base64
import http.client
import json
import mimetypes
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from pydicom import uid

from tests.pacs import COMMAND, NEWEST, Pacs, eventually
from tests.scenes import MOTIFS, picture, scene, series

OHIF = Path(__file__).resolve().parents[2] / ".cache" / "ohif"
# A site's own settings: its data source, and no dialogs over the toolbar.
SITE = """
window.config.cbirOrthancUrl = "/pacs";
window.config.defaultDataSourceName = "orthanc";
window.config.investigationalUseDialog = { option: "never" };
localStorage.shownTours = '["basicViewerTour"]';
window.config.useCPURendering = !window.hasGpu;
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
SELECTED = """tool => !cornerstoneTools.state.isInteractingWithTool
    && cornerstoneTools.annotation.selection.getAnnotationsSelectedByToolName(tool).length"""
MARK = """() => [...document.querySelectorAll("#query .picture .region")]
    .map((mark) => mark.getBoundingClientRect().toJSON()).find(({ width }) => width)"""
# Three balls, the smallest first: the centre in fractions of the picture, and the radius in mm.
LESIONS = [(0.3, 0.25, 7), (0.72, 0.4, 10), (0.4, 0.72, 13)]
WIDTH_MM, HEIGHT_MM = 128, 112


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
        with closing(
            http.client.HTTPConnection("127.0.0.1", self.server.pacs.http_port)
        ) as orthanc:
            orthanc.request(self.command, self.path.removeprefix("/pacs"), body, headers)
            answer = orthanc.getresponse()
            self.answer(answer.status, answer.getheader("Content-Type", ""), answer.read())

    do_POST = relay  # noqa: N815

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        with suppress(ConnectionError):  # The page was closed meanwhile.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory, weights):
    assert OHIF.is_dir(), "Run scripts/install-ohif."
    printed = json.loads(subprocess.check_output([COMMAND, "config", "--ohif"]))
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.script = Path(printed["OHIF"]["UserConfiguration"]).read_text() + SITE
        server.root = f"http://127.0.0.1:{server.server_port}"
        folder = tmp_path_factory.mktemp("ohif") / "pacs"
        with Pacs(folder, NEWEST, Cbir={"OhifUrl": server.root}) as server.pacs:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield server
            server.shutdown()


@pytest.fixture
def page(browser):
    """Fails the test if our script throws."""
    with closing(browser.new_context(viewport={"width": 1400, "height": 700})) as context:
        context.set_default_timeout(60_000)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: "app-config.js" in error.stack and errors.append(error))
        yield page
    assert not errors


def use_gpu(page, is_used):
    """Without one, Cornerstone draws and places its points with other code."""
    page.add_init_script(f"window.hasGpu = {json.dumps(is_used)}")


@contextmanager
def our_page(page):
    """The page that the button opens, and the example in its address."""
    with page.context.expect_page() as opened:
        page.locator("[data-cy=FindSimilarCases]").click()
    with closing(opened.value) as ours:
        ours.wait_for_url("**/cbir/app/**", wait_until="commit")
        address = urlsplit(ours.url)
        assert address.path == "/pacs/cbir/app/"
        kinds = {"SOPInstanceUID": str, "Frame": int, "Region": lambda t: json.loads(f"[{t}]")}
        yield ours, {name: kinds[name](text) for name, text in parse_qsl(address.query)}


def searched_from(page, token=None):
    with our_page(page) as (ours, example):
        eventually(lambda: ours.evaluate("sessionStorage.getItem('cbir-token /pacs/')") == token)
    return example


def scroll(page, step, image):
    page.locator("[data-cy=viewport-pane]").hover()
    page.mouse.wheel(0, 100 * step)
    page.wait_for_function(ON_SCREEN, arg=image)


def test_from_a_hit_to_its_slice_and_from_the_slice_on_screen_to_a_search(site, page):
    pacs = site.pacs
    slices = series(map(picture, MOTIFS), Modality="CT", SOPClassUID=uid.CTImageStorage)
    frames = np.stack([picture(motif, 1) for motif in reversed(MOTIFS)])
    loop = scene(pixels=frames, Modality="CT")
    pacs.store_all([*slices, loop])
    pacs.settled()
    use_gpu(page, False)

    hit = pacs.search({"SOPInstanceUID": loop.SOPInstanceUID, "Frame": 1})["Results"][0]
    assert hit["Links"].keys() == {"Thumbnail", "Explorer", "Ohif"}
    page.goto(hit["Links"]["Ohif"])
    page.wait_for_function(ON_SCREEN, arg=f"{slices[2].SOPInstanceUID}/frames/1")
    expect(page.locator("[data-cy=FindSimilarCases]")).to_be_visible()
    # Ours replaces the script of Orthanc's OHIF plugin, which sets these.
    assert page.evaluate("config.strictZSpacingForVolumeViewport")
    assert page.evaluate("config.maxNumRequests.prefetch") == 25

    scroll(page, -1, f"{slices[1].SOPInstanceUID}/frames/1")
    example = searched_from(page)
    assert example == {"SOPInstanceUID": slices[1].SOPInstanceUID, "Frame": 0}

    hit = pacs.search(example)["Results"][0]
    page.goto(hit["Links"]["Ohif"] + "&token=shared")
    page.wait_for_function(ON_SCREEN, arg=f"{loop.SOPInstanceUID}/frames/3")
    assert searched_from(page, "shared") == {"SOPInstanceUID": loop.SOPInstanceUID, "Frame": 2}


def phantom(rows, columns):
    """The picture of LESIONS, and the tags that it needs."""
    y, x = np.mgrid[:rows, :columns] + 0.5
    pixels = np.random.default_rng(0).integers(30, 60, (rows, columns), np.uint8)
    for left, top, radius in LESIONS:
        away = np.hypot((x / columns - left) * WIDTH_MM, (y / rows - top) * HEIGHT_MM)
        pixels[away < radius] = 240
    spacing = [HEIGHT_MM / rows, WIDTH_MM / columns]
    tags = {"PixelSpacing": spacing, "WindowCenter": 128, "WindowWidth": 256}
    return pixels, tags | {"Modality": "MR", "SOPClassUID": uid.MRImageStorage}


def box_of(lesion, flattened=1):
    x, y, radius = LESIONS[lesion]
    across, down = radius / WIDTH_MM, flattened * radius / HEIGHT_MM
    return pytest.approx([x - across, y - down, 2 * across, 2 * down], abs=0.015)


def bright(png):
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) > 140


def within_mark(ours):
    """A screenshot by place, since the page replaces the mark's element as answers come."""
    return ours.screenshot(clip=ours.wait_for_function(MARK).json_value())


def lesions_seen(page):
    """Each lesion's centre and radius on screen, found in the pixels as a reader finds them."""
    canvas = page.locator("[data-cy=viewport-pane] canvas")
    left, top, png = canvas.evaluate(
        "c => [c.getBoundingClientRect().x, c.getBoundingClientRect().y, c.toDataURL()]"
    )
    mask = bright(base64.b64decode(png.partition(",")[2])).astype(np.uint8)
    *_, stats, centres = cv2.connectedComponentsWithStats(mask)
    found = sorted(zip(stats[1:, cv2.CC_STAT_AREA].tolist(), centres[1:].tolist(), strict=True))
    seen = [(left + x + 0.5, top + y + 0.5, (area / np.pi) ** 0.5) for area, (x, y) in found]
    return len(seen) == len(LESIONS) and seen


def draw(page, tool, lesion, *stroke, click=None, menu="MeasurementTools"):
    """Drags along the stroke, and may then click. Points are in radii from the lesion's centre."""
    page.locator(f"[data-cy={menu}-split-button-secondary]").click()
    page.locator(f"[role=menuitem][data-cy={tool}]").click()
    expect(page.get_by_role("menu")).to_have_count(0)
    x, y, radius = eventually(lambda: lesions_seen(page))[lesion]
    start, *others = np.array([x, y]) + radius * np.array(stroke)
    page.mouse.move(*start)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point, steps=2)
    page.mouse.up()
    if click:
        page.mouse.click(x + radius * click[0], y + radius * click[1])
    page.wait_for_function(SELECTED, arg=tool)


def assert_each_tool_marks_its_lesion(page, image):
    strokes = {
        "RectangleROI": [(-1, -1), (1, 1)],
        "EllipticalROI": [(0, 0), (1, 1)],
        "Length": [(-0.96, -0.28), (0.96, 0.28)],
    }
    for lesion, (tool, stroke) in enumerate(strokes.items()):
        draw(page, tool, lesion, *stroke)
        with our_page(page) as (ours, example):
            assert example == image | {"Region": box_of(lesion)}, tool
            # A disc fills 79% of its box.
            eventually(lambda: 0.65 < bright(within_mark(ours)).mean() < 0.9)


def open_study(site, page, instances):
    site.pacs.store_all(instances)
    site.pacs.settled()
    page.goto(f"{site.root}/viewer?StudyInstanceUIDs={instances[0].StudyInstanceUID}")
    page.wait_for_function(ON_SCREEN, arg=f"{instances[0].SOPInstanceUID}/frames/1")


def test_a_measurement_in_a_turned_view_of_a_prone_oblique_series_is_the_mark(site, page):
    pixels, tags = phantom(rows=112, columns=256)
    across, down = [-0.8, 0.6, 0], [-0.48, -0.64, 0.6]
    tags |= {"ImageOrientationPatient": across + down, "FrameOfReferenceUID": uid.generate_uid()}
    first, second = slices = series([pixels] * 2, **tags)
    for n, each in enumerate(slices):
        each.ImagePositionPatient = (
            (np.cross(down, across) * 5 * n + [70, 9, -40]).round(3).tolist()
        )
    use_gpu(page, True)
    open_study(site, page, slices)
    for key in "rh-":  # Rotate, flip and zoom.
        before = eventually(lambda: lesions_seen(page))
        page.keyboard.press(key)
        eventually(lambda before=before: lesions_seen(page) not in (before, False))

    assert_each_tool_marks_its_lesion(page, {"SOPInstanceUID": first.SOPInstanceUID, "Frame": 0})
    scroll(page, 1, f"{second.SOPInstanceUID}/frames/1")
    assert searched_from(page) == {"SOPInstanceUID": second.SOPInstanceUID, "Frame": 0}


def test_the_selected_or_else_the_latest_measurement_on_the_frame_is_the_mark(site, page):
    pixels, tags = phantom(rows=224, columns=256)
    loop = scene(pixels=np.stack([pixels] * 2), **tags)
    use_gpu(page, False)
    open_study(site, page, [loop])
    scroll(page, 1, "/frames/2")
    assert_each_tool_marks_its_lesion(page, {"SOPInstanceUID": loop.SOPInstanceUID, "Frame": 1})

    x, y, radius = eventually(lambda: lesions_seen(page))[0]
    page.mouse.click(x - radius, y)
    page.wait_for_function(SELECTED, arg="RectangleROI")
    assert searched_from(page)["Region"] == box_of(0)

    draw(page, "Angle", 2, (-3, 1), (-2, 1), click=(-2, 0), menu="MoreTools")
    assert searched_from(page)["Region"] == box_of(2)

    scroll(page, -1, "/frames/1")
    assert searched_from(page) == {"SOPInstanceUID": loop.SOPInstanceUID, "Frame": 0}
    draw(page, "CircleROI", 1, (0, 0), (0.6, 0.8))
    assert searched_from(page)["Region"] == box_of(1)
    draw(page, "Bidirectional", 2, (-1, 0), (1, 0))  # OHIF adds a short axis of two thirds.
    assert searched_from(page)["Region"] == box_of(2, flattened=2 / 3)
    draw(page, "PlanarFreehandROI", 0, (1, 0), (0, 1), (-1, 0), (0, -1), (1, 0))
    assert searched_from(page)["Region"] == box_of(0)
