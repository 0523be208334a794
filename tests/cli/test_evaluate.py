import json
import subprocess

import cv2

from tests.pacs import COMMAND
from tests.pixels.build import encode
from tests.scenes import MOTIFS, picture, scene


def test_a_folder_of_classes_gets_a_report(tmp_path, weights):
    for motif in MOTIFS:
        (folder := tmp_path / "set" / f"<b>{motif}").mkdir(parents=True)
        for number in range(11):
            cv2.imwrite(str(folder / f"{number}.png"), picture(motif, number))
        (folder / "more.dcm").write_bytes(encode(scene(motif, Modality="OT")))
    (folder / "broken.png").write_bytes(b"\x89PNG")

    def run(*options):
        command = [COMMAND, "evaluate", "set", "--cache", "cache", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    done = run()
    assert done.returncode == 0 and "broken.png" in done.stderr, done.stderr
    [result] = json.loads((tmp_path / "evaluation/results.json").read_text())["sets"]
    assert (result["images"], result["labels"]) == (48, 4)
    default, paper = result["methods"]["vgg16-fft"], result["methods"]["vgg16-fft-paper"]
    assert default["quality"]["precision_at"]["10"]["mean"] > 0.95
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
