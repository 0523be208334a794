"""Finding one tissue in mosaics of 3 × 3 histology tiles, by region search and by cropping."""

import os

import cv2
import numpy as np

from benchmarks import grown
from benchmarks.common import report
from cbir_core.evaluation.labels import read_labelled_folder
from cbir_core.features.network import Compute
from cbir_core.index import fitting, number_of
from cbir_core.pixels import Facts
from cbir_core.pixels.framing import Box
from cbir_core.search import Example, Query, search
from tests.shared import DATA

MOSAICS, TILE = 400, 150
FINDINGS, BACKGROUND = ["tumor", "lympho", "mucosa", "debris"], ["stroma", "adipose", "complex"]


def mosaics(*, on_grid):
    """(picture, the finding alone, where it is). The kinds of finding take turns."""
    tiles, random = {}, np.random.default_rng(on_grid)
    for image in read_labelled_folder(DATA / "histology"):
        tiles.setdefault(image.label, []).append(cv2.imread(str(image.path))[..., ::-1])
    plain = np.stack([tile for kind in BACKGROUND for tile in tiles[kind]])
    for number in range(MOSAICS):
        picture = np.vstack([np.hstack(random.choice(plain, 3)) for _ in range(3)])
        y, x = (
            random.integers(3, size=2) * TILE if on_grid else random.integers(2 * TILE + 1, size=2)
        )
        picture[y : y + TILE, x : x + TILE] = finding = tiles[FINDINGS[number % 4]][number // 4]
        small = cv2.resize(picture, (224, 224), interpolation=cv2.INTER_AREA)
        yield small, cv2.resize(finding, (224, 224)), Box(x / 3 / TILE, y / 3 / TILE, 1 / 3, 1 / 3)


def precision(index, examples):
    right, overlaps = [], []
    for number, example in enumerate(examples):
        query = Query([example], excluded_studies=frozenset({number_of(str(number))}))
        for hit in search(index, query, 10).hits:
            found = int(hit.instance.split("/")[0])
            right.append(found < MOSAICS and found % 4 == number % 4)
            if right[-1] and hit.region:
                (x, y, width, height), truth = hit.region, examples[found].region
                overlaps.append(
                    max(abs(x + width / 2 - truth.x - 1 / 6), abs(y + height / 2 - truth.y - 1 / 6))
                    < 1 / 6
                )
    return f"{np.mean(right):.3f}", overlaps


def run(scratch):
    encoder = grown.METHOD.encoder(Compute(threads=len(os.sched_getaffinity(0))))
    others = np.vstack(
        [f for name, f in zip(grown.SETS, grown.real(), strict=True) if name != "histology"]
    )
    crops = None
    for name, on_grid, crowd, target in [
        ("On the grid", True, others[:0], "at least 0.40"),
        ("Off the grid, among the other sets", False, others, "0.03 above cropping"),
    ]:
        pictures, findings, boxes = zip(*mosaics(on_grid=on_grid), strict=True)
        features = encoder.describe(pictures)
        crops = encoder.describe(findings) if crops is None else crops
        (folder := scratch / str(on_grid)).mkdir()
        index, facts = grown.open_index(folder), Facts(modality="OT")
        grown.add(index, [(n, (facts, row[None])) for n, row in enumerate([*features, *crowd])])
        fitting.fit(index, index.partitions["OT"])
        marked = [Example(row[None], ["OT"], box) for row, box in zip(features, boxes, strict=True)]
        report(
            f"{name}: cropping", precision(index, [Example(row[None], ["OT"]) for row in crops])[0]
        )
        figure, overlaps = precision(index, marked)
        report(f"{name}: region search", figure, target)
        report("  right hits whose region is centred on the finding", f"{np.mean(overlaps):.2f}")
