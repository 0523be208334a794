"""Which picture stands for a case, and why."""

import cv2
import numpy as np
from pydicom import uid

from tests import annotations
from tests.key_objects import REJECTED, key_object_note
from tests.scenes import same_study, series

AXIAL, SLICES = [1, 0, 0, 0, 1, 0], 11
LESION = [0.3, 0.35, 0.16, 0.16]


def head(seed, lesion=None):
    """A slice of a made-up head, with a bright lesion in a box."""
    random = np.random.default_rng(seed)
    folds = cv2.resize(random.normal(size=(24, 24)), (160, 160), interpolation=cv2.INTER_CUBIC)
    y, x = np.mgrid[:160, :160] / 160
    radius = np.hypot((x - 0.5) / 0.4, (y - 0.5) / 0.46)
    pixels = np.select([radius < 0.9, radius < 1], [90 + 14 * folds, 250])
    if lesion:
        left, top, width, height = lesion
        pixels[np.hypot((x - left) / width - 0.5, (y - top) / height - 0.5) < 0.45] = 220
    return pixels.clip(0, 255).astype(np.uint8)


class Case:
    """A stored series, whose slices arrive out of order. `slices` are Orthanc's IDs, in order."""

    def __init__(self, pacs, seed, lesions=(), box=LESION, report=None, **tags):
        pictures = [head([seed, n], box if n in lesions else None) for n in range(SLICES)]
        tags = {"Modality": "MR", "SeriesNumber": 3, "ImageOrientationPatient": AXIAL} | tags
        self.pacs, self.files = pacs, series(pictures, SOPClassUID=uid.MRImageStorage, **tags)
        order = np.random.default_rng(seed).permutation(SLICES)
        stored = {n: pacs.store(self.files[n]) for n in order}
        self.slices = [stored[n]["ID"] for n in range(SLICES)]
        self.study, self.tags = stored[0]["ParentStudy"], same_study(self.files[0])
        if report:
            pacs.post("/cbir/reports", self.tags | {"Text": report})

    def save(self, place, *labels, region=LESION):
        finding = {"Instance": self.slices[place], "Region": region, "Labels": labels}
        return self.pacs.post("/cbir/findings", finding)["ID"]

    def among(self, results):
        """Why its card shows what it does, the slice's place, and the label."""
        [own] = [each for each in results if each["Study"] == self.study]
        return own["Shows"], self.slices.index(own["Instance"]), own["ShowsLabel"]


def test_a_case_shows_its_fitting_finding_or_else_its_middle_slice(pacs):
    query = Case(pacs, 0, report="Impression: Normal study.")
    plain = Case(pacs, 1, report="Impression: Hydrocephalus.")
    marked = Case(pacs, 2, [1, 8], report="Impression: Meningioma. Skull fracture.")
    tumour, fracture = marked.save(8, "Meningioma"), marked.save(1, "Skull fracture")
    pacs.settled()

    answer = pacs.search({"Study": query.study})
    assert plain.among(answer["Results"]) == ("Overview", 5, None)
    assert marked.among(answer["Results"]) == ("Finding", 8, "Meningioma")
    tiles = {each["Label"]: each["Result"] for each in answer["Differential"]}
    assert (tiles["Skull fracture"]["Finding"], tiles["Meningioma"]["Region"]) == (fracture, LESION)
    for asked in {"Text": "fracture"}, {"Filter": {"Labels": ["skull*"]}}:
        assert marked.among(pacs.search(**asked)["Results"]) == ("Finding", 1, "Skull fracture")
    assert pacs.found({"Instance": query.slices[0]}, field="Shows") == ["Match"] * 2

    listed = pacs.get(f"/studies/{marked.study}/cbir/key-images")
    assert [(each["Shows"], each["Finding"], each["Labels"]) for each in listed] == [
        ("Finding", tumour, ["Meningioma"]),
        ("Finding", fracture, ["Skull fracture"]),
    ]
    assert pacs.get(f"/studies/{plain.study}/cbir/key-images") == []
    handouts = [pacs.get(f"/instances/{each.slices[0]}/cbir/handout") for each in (query, plain)]
    assert [each["Normal"] for each in handouts] == [True, False]


def test_a_few_findings_teach_where_their_label_shows_until_they_are_erased(pacs):
    report = "Impression: Glioma."
    case = Case(pacs, 0, [7, 8, 9], [0.55, 0.5, 0.16, 0.16], "Impression: Brain tumour.")
    other = Case(pacs, 1, [1, 2, 3], report="Impression: Skull fracture.")
    saved = [Case(pacs, n, [4, 5, 6], report=report).save(5, "Glioma") for n in (2, 3, 4)]
    pacs.settled()

    results = pacs.search(Filter={"Diagnosed": True})["Results"]
    shows, place, label = case.among(results)
    assert (shows, label) == ("Estimate", "Brain tumor") and place in (7, 8, 9)
    assert other.among(results) == ("Overview", 5, None)
    [estimate] = pacs.get(f"/studies/{case.study}/cbir/key-images")
    x, y, width, height = estimate["Region"]
    assert 0.55 < x + width / 2 < 0.71 and 0.5 < y + height / 2 < 0.66
    assert (estimate["Shows"], estimate["Instance"]) == ("Estimate", case.slices[place])

    for finding in saved:
        pacs.delete(f"/cbir/findings/{finding}")
    pacs.settled()
    assert case.among(pacs.search(Text="brain tumour")["Results"]) == ("Overview", 5, None)


def test_flagged_and_cited_images_are_shown_and_asked_with_but_a_rejected_one_is_not(pacs):
    flagged, rejected = Case(pacs, 0, [2]), Case(pacs, 1, [2])
    cited = Case(pacs, 2, [8], report="Impression: Meningioma (series 3, image 9).")
    pacs.store(key_object_note([flagged.files[2]]))
    pacs.store(key_object_note([rejected.files[2]], REJECTED))
    pacs.settled()

    results = pacs.search(Filter={"Modality": "MR"})["Results"]
    assert flagged.among(results) == ("KeyImage", 2, None)
    assert cited.among(results) == ("KeyImage", 8, "Meningioma")
    assert rejected.among(results) == ("Overview", 5, None)

    answer = pacs.search({"Study": flagged.study})
    assert [each["Instance"] for each in answer["Query"]["Like"][0]["Images"]] == [
        flagged.slices[2]
    ]
    assert rejected.among(answer["Results"]) == ("Match", 2, None)
    finding = flagged.save(2)
    [used] = pacs.search({"Study": flagged.study})["Query"]["Like"]
    assert (used["Finding"], used["Region"], len(used["Images"])) == (finding, LESION, 1)


def test_what_a_forbidden_file_points_out_is_neither_shown_nor_asked_with(launch, tmp_path):
    (script := tmp_path / "filter.lua").write_text("""
        function IncomingHttpRequestFilter(method, uri, ip, username, headers)
          local instance = string.match(uri, '^/instances/([^/]+)$')
          return not (instance and string.find(headers['x-forbidden'] or '', instance, 1, true))
        end""")
    pacs = launch(LuaScripts=[str(script)], Cbir={"FilterIgnoresAddress": True})
    images = annotations.slices(pictures=[head(n) for n in range(SLICES)])
    stored = [pacs.store(each) for each in images]
    study, slices = stored[0]["ParentStudy"], [each["ID"] for each in stored]
    outline = annotations.region("POLYLINE", annotations.square(48, 56, 24), images[1])
    sources = annotations.report(images, annotations.planar_group(outline))
    sources = [pacs.store(each)["ID"] for each in (sources, key_object_note([images[9]]))]
    pacs.settled()

    def seen(*forbidden):
        pacs.http.headers["X-Forbidden"] = ",".join(forbidden) or "none"
        [card] = pacs.search(Filter={"Modality": "CT"})["Results"]
        listed = [each["Shows"] for each in pacs.get(f"/studies/{study}/cbir/key-images")]
        [used] = pacs.search({"Study": study})["Query"]["Like"]
        of_finding = card["Finding"], card["Region"], card["ShowsLabel"], used["Finding"]
        return card["Shows"], slices.index(card["Instance"]), listed, any(of_finding)

    assert seen() == ("Finding", 1, ["Finding", "KeyImage"], True)
    assert seen(sources[0]) == seen(slices[1]) == ("KeyImage", 9, ["KeyImage"], False)
    assert seen(*sources) == seen(slices[1], slices[9]) == ("Overview", 5, [], False)


def test_the_picture_keeps_to_the_filter_and_the_level_and_is_never_empty(pacs):
    axial = Case(pacs, 0, [2])
    axial.save(2)
    speck = np.pad(np.full((8, 8), 200, np.uint8), 76)
    pictures = [np.roll(speck, n, 0) for n in range(8)] + [head(n) for n in range(5)]
    tags = axial.tags | {"Modality": "MR", "ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}
    side = [pacs.store(each)["ID"] for each in series(pictures, **tags)]
    pacs.settled()

    assert pacs.found(field="Instance", Filter={"Modality": "MR"}) == [axial.slices[2]]
    [overview] = pacs.found(field="Instance", Filter={"Plane": "Sagittal"})
    assert overview in side[9:12]
    each_series = pacs.found(field="Instance", Filter={"Modality": "MR"}, Level="Series")
    assert set(each_series) == {axial.slices[2], overview}
    images = pacs.search(Filter={"Plane": "Axial"}, Level="Instance")["Results"]
    assert sorted(each["Shows"] for each in images) == ["Finding"] + ["Overview"] * (SLICES - 1)
    [used] = pacs.search({"Series": pacs.get(f"/instances/{overview}")["ParentSeries"]})["Query"][
        "Like"
    ]
    assert [each["Instance"] for each in used["Images"]] == side[8:]
