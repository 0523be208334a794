import json

import cv2
import pytest
from typer.testing import CliRunner

from cbir_core.evaluation.collection import read_collection
from cbir_core.evaluation.labels import LabelsError
from cbir_core.evaluation.lesion import Lesion
from cbir_core.pixels.framing import Box
from orthanc_cbir.cli import app
from tests.pixels.build import encode
from tests.scenes import MOTIFS, picture, scene


def run(*options):
    return CliRunner().invoke(app, ["evaluate", "set", "--cache", "cache", *options])


def test_a_folder_of_classes_gets_a_report(tmp_path, weights, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for motif in MOTIFS:
        (folder := tmp_path / "set" / f"<b>{motif}").mkdir(parents=True)
        for number in range(11):
            cv2.imwrite(str(folder / f"{number}.png"), picture(motif, number))
        (folder / "more.dcm").write_bytes(encode(scene(motif, Modality="OT")))
    (folder / "broken.png").write_bytes(b"\x89PNG")

    done = run()
    assert done.exit_code == 0 and "broken.png" in done.stderr, done.stderr
    [result] = json.loads((tmp_path / "evaluation/results.json").read_text())["sets"]
    assert (result["images"], result["labels"]) == (48, 4)
    default, paper = result["methods"]["vgg16-fft"], result["methods"]["vgg16-fft-paper"]
    assert default["quality"]["precision_at"]["10"]["mean"] > 0.95
    assert (default["cost"]["feature_bytes"], default["cost"]["code_bytes"]) == (5868, 192)
    assert default["marked"] is None
    assert list(default["rankings"]) == ["Looks", "Balanced", "Learnt"]
    assert default["rankings"]["Balanced"]["right_label_absent"] == 0
    assert "right label absent" in done.stdout
    assert len(paper["codes"]["rivals"]) == 9 and len(paper["codes"]["null_utilisation"]) == 512
    page = (tmp_path / "evaluation/report.html").read_text()
    assert "&lt;b&gt;rings" in page and "<b>" not in page and 'src="http' not in page

    # Features come from the cache, so no weights are needed a second time.
    (tmp_path / "site.json").write_text('{"Cbir": {"Weights": "nowhere"}}')
    again = run("--config", "site.json", "--method", "vgg16-fft", "--out", "again")
    assert again.stdout.splitlines()[2] == done.stdout.splitlines()[2]
    assert "No method is called nope" in run("--method", "nope").stderr

    rows = ["path,label,region,fold"]
    for number, path in enumerate(sorted((tmp_path / "set").glob("*/[0-9]*.png"))):
        region = "" if number % 4 else "0.1 0.1 0.8 0.8"
        rows.append(f"{path.parent.name}/{path.name},{path.parent.name},{region},{number % 3}")
    (tmp_path / "set/labels.csv").write_text("\n".join(rows))
    assert "on the lesion" in run("--method", "vgg16-fft").stdout
    [result] = json.loads((tmp_path / "evaluation/results.json").read_text())["sets"]
    marked = result["methods"]["vgg16-fft"]["marked"]
    assert marked["queries"] == 11 and len(marked["searches"]) == 5
    assert marked["searches"]["Marked, all saved"]["mean_average_precision"]["mean"] > 0.9
    folds = {row.split(",")[0]: row[-1] for row in rows}
    for query, hits in marked["examples"].items():
        assert hits and all(folds[hit["name"]] != folds[query] for hit in hits)
    page = (tmp_path / "evaluation/report.html").read_text()
    assert 'class="found"' in page and "<b>" not in page


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("0.1 0.1 0.2,", "is not four numbers"),
        ("0.1 0.1 0 0.2,", "has no area"),
        ("10 10 30 30,", "not pixels"),
        ("nan 0 nan 0.1,", "region"),
        ("0.1 0.1 0.2 0.2,big", "diameter_mm 'big' is not a number"),
    ],
)
def test_a_bad_region_names_its_row(tmp_path, cells, cause):
    for name in "ab":
        cv2.imwrite(str(tmp_path / f"{name}.png"), picture("rings"))
    table = f"path,label,region,diameter_mm\na.png,x,,\nb.png,y,{cells}"
    (tmp_path / "labels.csv").write_text(table)
    with pytest.raises(LabelsError, match=f"labels.csv, line 3: .*{cause}"):
        read_collection(tmp_path)


def test_a_box_is_on_a_lesion_by_its_centre():
    region, beside, far = (Box(x, 0.5, 0.1, 0.1) for x in (0.5, 0.56, 0.57))
    tumour, nodule = Lesion(region, None, (200, 100)), Lesion(region, 16, (200, 100))
    assert tumour.is_under(Box(0.3, 0.3, 0.5, 0.5)) and not tumour.is_under(beside)
    assert nodule.is_under(beside) and not nodule.is_under(far) and not nodule.is_under(None)
