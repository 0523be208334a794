import json

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from cbir_core.evaluation.collection import read_collection
from cbir_core.evaluation.labels import LabelsError
from cbir_core.evaluation.series_archive import cases_of
from cbir_core.evaluation.shown import Card, Shares, shares
from orthanc_cbir.cli import app
from tests.pixels.build import encode
from tests.scenes import picture, series

SLICES = 7


def head(seed, lesion=None):
    """A drawn slice, with a bright ring around the point `lesion`."""
    pixels = np.zeros((128, 128), np.uint8)
    cv2.ellipse(pixels, (64, 64), (52, 60), 0, 0, 360, 255, -1)
    pixels &= 70 + picture("blobs", seed) // 8
    if lesion:
        cv2.circle(pixels, lesion, 9, 250, 5)
    return pixels


def write_table(folder, *rows):
    """Writes labels.csv, and a picture for each row."""
    for seed, row in enumerate(rows):
        cv2.imwrite(str(folder / row.split(",")[0]), head(seed))
    (folder / "labels.csv").write_text("\n".join(["path,patient,slice,label,region", *rows]))


def test_whole_series_get_a_report(tmp_path, weights, monkeypatch):
    """Eight patients have a lesion on one slice, never the middle one, and two are normal."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "set").mkdir()
    rows = ["path,patient,slice,modality,label,region"]
    for patient, number in np.ndindex(10, SLICES):
        x, y = 44 + 5 * patient, 80 - 4 * patient
        is_ill = patient < 8 and number == (1, 5)[patient % 2]
        pixels = head(SLICES * patient + number, (x, y) if is_ill else None)
        cv2.imwrite(str(folder / f"{patient}-{number}.png"), pixels)
        cells = f"<b>ring,{(x - 12) / 128} {(y - 12) / 128} 0.1875 0.1875" if is_ill else ","
        rows.append(f"{patient}-{number}.png,P{patient},{number},MR,{cells}")
    (folder / "labels.csv").write_text("\n".join(rows))

    done = CliRunner().invoke(app, ["evaluate", "set", "--cache", "cache", "--method", "vgg16-fft"])
    assert done.exit_code == 0, done.exception
    [result] = json.loads((tmp_path / "evaluation/results.json").read_text())["series"]
    assert (result["images"], result["studies"], result["with_lesion"]) == (70, 10, 8)
    searches = result["methods"]["vgg16-fft"]
    assert len(searches) == 7 and all(name in done.stdout for name in searches)
    # Each query finds the nine others, of whom seven have a lesion.
    plain = {"shown": 0, "box": 0, "middle_slice": 0, "chance": pytest.approx(7 / 9 / SLICES)}
    assert searches["By study"]["shares"] == plain and searches["By study"]["cards"] == 8 * 9
    assert 0.7 < searches["By mark"]["shares"]["box"] <= 7 / 9
    assert searches["By label"]["cards"] == 8
    taught = searches["By label, with labels and 4 findings"]
    assert taught["cards"] == 4 * (8 - 4), "the cases that teach are no hits"
    assert taught["shares"]["box"] > 0.7 and taught["shares"]["middle_slice"] == 0
    assert {card["shows"] for card in taught["examples"][0]["cards"]} == {"Estimate"}
    page = (tmp_path / "evaluation/report.html").read_text()
    assert 'class="found"' in page and "&lt;b&gt;ring" in page and "<b>" not in page


def test_slices_are_put_in_order_and_the_largest_region_is_the_mark(tmp_path):
    write_table(
        tmp_path,
        *("a.png,A,10,x; Y,0 0 .2 .2", "b.png,B,1,x,", "c.png,A,9,,"),
        *("d.png,A,11,X,0 0 .5 .5", "e.png,C,1,,"),
    )
    collection = read_collection(tmp_path)
    assert collection.is_series and not collection.left_out
    assert "".join(item.name[0] for item in collection.items) == "cadbe"
    found = [(case.labels, case.key_slice) for case in cases_of(collection.items)]
    assert found == [(["x", "y"], 2), (["x"], None), ([], None)]


def test_dicom_series_go_by_their_own_tags(tmp_path):
    rows = ["path,label"]
    for study in "ab":
        slices = series([head(seed) for seed in range(3)], PatientID="", Modality="MR")
        for name, each, label in zip("zyx", slices, ("", "ring", ""), strict=True):
            (tmp_path / f"{study}{name}.dcm").write_bytes(encode(each))
            rows.insert(1, f"{study}{name}.dcm,{label}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    items = read_collection(tmp_path).items
    assert "".join(item.name[1] for item in items) == "zyxzyx"
    assert len(cases_of(items)) == len({item.patient for item in items}) == 2


def test_key_slices_are_no_whole_series(tmp_path):
    write_table(tmp_path, "a.png,A,top,x,", "b.png,A,top,y,", "c.png,B,3,y,", "d.png,C,4,,")
    collection = read_collection(tmp_path)
    assert not collection.is_series and collection.left_out == {"d.png": "It has no label"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c.png,A,two,,", "line 4: the slice 'two' is not a number"),
        ("c.png,A,,,", "line 4: it has no slice"),
        ("c.png,A,2,,", "line 4: slice 2 of this series is already on line 3"),
        ("c.png,B,1,,0 0 .5 .5", "line 4: it has a region, but no label"),
        ("c.png,B,1,,", "needs lesions of two patients at least, and has 1"),
    ],
)
def test_a_bad_series_names_the_cause(tmp_path, row, cause):
    write_table(tmp_path, "a.png,A,1,x,", "b.png,A,2,,", row)
    with pytest.raises(LabelsError, match=cause):
        read_collection(tmp_path)


def test_the_trivial_rules_are_scored_on_the_same_cases():
    cards = [Card([True, False, False, False], 0, True), Card([False, True, True, False], 3, True)]
    assert shares(cards, 2) == Shares(shown=0.5, box=0.5, middle_slice=0.5, chance=0.375)
    assert shares(cards, 4).shown == 0.25 and shares([], 0).shown == 0
