"""Whether nodules are found and shown in thin series as well as with every slice encoded.

Each patient is 20 mm of a real chest, interpolated to 0.625 mm, turned and scaled. Two in three
have a ball of 6 to 10 mm drawn into the lung. Each of those asks with a mark on its widest slice.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import pydicom
from pydicom.uid import generate_uid

from benchmarks.common import report
from tests.pacs import Pacs
from tests.pixels.build import ct
from tests.shared import DATA

THIN_MM, SLICES, PATIENTS, SIDE = 0.625, 32, 60, 512
NODULE_HU, FIRST = 30, 10
LUNG_MM = 35, 68
"""Where a series may begin in the first chest, to have lung but not the real nodule."""


@dataclass(frozen=True)
class Chest:
    values: np.ndarray
    pixel_mm: float
    step_mm: float

    def at(self, depth):
        """Blends the two nearest slices. Past either end it turns back."""
        last = len(self.values) - 1.001
        place = last - abs(depth / self.step_mm % (2 * last) - last)
        return (1 - place % 1) * self.values[int(place)] + place % 1 * self.values[int(place) + 1]


@dataclass(frozen=True)
class Nodule:
    x: float
    y: float
    depth: float
    """From the series' first slice. All are in millimetres."""
    radius: float

    def share(self, depth, pixel_mm):
        """How much of each pixel of a slice it fills."""
        y, x = np.ogrid[:SIDE, :SIDE]
        across = (x * pixel_mm - self.x) ** 2 + (y * pixel_mm - self.y) ** 2
        return (self.radius + 0.5 - np.sqrt(across + (depth - self.depth) ** 2)).clip(0, 1)


def chests():
    found = []
    for folder in sorted(DATA.glob("dicom/series/chest-ct-?")):
        run = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda each: each.InstanceNumber)
        values = np.array([pydicom.pixels.apply_modality_lut(x.pixel_array, x) for x in run], "f4")
        step = abs(run[1].ImagePositionPatient[2] - run[0].ImagePositionPatient[2])
        found.append(Chest(values.clip(-1024, 3000), float(run[0].PixelSpacing[0]), step))
    if not found:
        raise SystemExit(f"The benchmarks need the real images in {DATA}.")
    return found


def resliced(chest, start, count, spacing, change=lambda values, depth: values):
    """The instances of a new patient's series."""
    same = {f"{level}InstanceUID": generate_uid() for level in ("Study", "Series")}
    same |= {"PatientID": generate_uid()[-20:], "PixelSpacing": [chest.pixel_mm] * 2}
    for place in range(count):
        yield ct(
            change(chest.at(start + place * spacing), place * spacing).round(),
            SOPInstanceUID=generate_uid(),
            InstanceNumber=place + 1,
            ImagePositionPatient=[0, 0, round(-start - place * spacing, 3)],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            SliceThickness=spacing,
            **same,
        )


def place_in_lung(values, random):
    """A row and column, with only lung around them."""
    _, parts = cv2.connectedComponents((cv2.blur(values, (5, 5)) < -600).astype(np.uint8))
    outside = np.unique([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    lung = cv2.erode(np.isin(parts, [0, *outside], invert=True).astype(np.uint8), np.ones((17, 17)))
    return random.choice(np.argwhere(lung)) if lung.any() else None


def store_patient(pacs, chest, random, has_nodule):
    """Returns the study, the depth of each instance, and the nodule."""
    place = None
    while place is None:
        start = random.uniform(*LUNG_MM)
        warp = cv2.getRotationMatrix2D((256, 256), random.uniform(-9, 9), random.uniform(0.85, 1))
        middle = random.uniform(6, SLICES * THIN_MM - 6)

        def moved(values, warp=warp):
            return cv2.warpAffine(values.astype("f4"), warp, (SIDE, SIDE), borderValue=-1000)

        place = place_in_lung(moved(chest.at(start + middle)), random)
    nodule = Nodule(*(place[::-1] * chest.pixel_mm), middle, random.uniform(3, 5))

    def drawn(values, depth):
        share = has_nodule * nodule.share(depth, chest.pixel_mm)
        return (1 - share) * moved(values) + share * NODULE_HU

    stored = [pacs.store(each) for each in resliced(chest, start, SLICES, THIN_MM, drawn)]
    depths = {each["ID"]: place * THIN_MM for place, each in enumerate(stored)}
    return stored[0]["ParentStudy"], depths, nodule if has_nodule else None


def measure(pacs, patients):
    """Of the leading cards, the shares with a nodule, on a slice of it, and with a box on it."""
    cards = []
    ill = [each for each in patients.values() if each[1]]
    places = min(FIRST, len(ill) - 1)
    for depths, nodule, width in ill:
        widest = min(depths, key=lambda instance: abs(depths[instance] - nodule.depth))
        reach = nodule.radius + 2
        region = np.array([nodule.x - reach, nodule.y - reach, 2 * reach, 2 * reach]) / width
        hits = pacs.search({"Instance": widest, "Region": region.tolist()}, Limit=places)["Results"]
        cards += [card(hit, *patients[hit["Study"]]) for hit in hits]
    return np.sum(cards, axis=0) / (len(ill) * places), len(ill) * places


def card(hit, depths, nodule, width):
    is_shown = bool(nodule) and abs(depths[hit["Instance"]] - nodule.depth) < nodule.radius
    x, y, across, down = np.array(hit["Region"] or [0, 0, 0, 0]) * width
    is_boxed = is_shown and x < nodule.x < x + across and y < nodule.y < y + down
    return bool(nodule), is_shown, is_boxed


def run(scratch, count=None):
    random, chest, patients, shares = np.random.default_rng(0), chests()[0], {}, []
    with Pacs(scratch / "pacs") as pacs:
        for number in range(count or PATIENTS):
            study, *rest = store_patient(pacs, chest, random, number % 3 > 0)
            patients[study] = *rest, SIDE * chest.pixel_mm
        for step in 3, 0:
            pacs.settings["Cbir"] = {"SliceStepMm": step}
            pacs.restart()
            status = pacs.settled(7200)
            report(f"Encoded at a step of {step}", str(status["Indexed"] - status["PassedOver"]))
            found, cards = measure(pacs, patients)
            shares.append(found)
    ill = [nodule for _, nodule, _ in patients.values() if nodule]
    chance = (len(ill) - 1) / (len(patients) - 1)
    chances = chance, chance * np.mean([2 * each.radius for each in ill]) / SLICES / THIN_MM, 0
    names = "has a nodule", "shows it", "has its box on it"
    for name, ours, whole, luck in zip(names, *shares, chances, strict=True):
        line = f"Of {cards} cards, {name}, at steps of 3 and 0 (chance {luck:.2f})"
        report(line, f"{ours:.2f}, {whole:.2f}", "loses 0.02 at most")
