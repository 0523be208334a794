"""Makes docs/search-page.png from drawn phantoms, so that it shows no person.

Usage, with the tools that `make test` installs: .venv/bin/python -m scripts.screenshot
"""

import io
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from playwright.sync_api import expect, sync_playwright
from pydicom import uid

from tests.pacs import Pacs
from tests.scenes import series

TARGET = Path(__file__).resolve().parents[1] / "docs" / "search-page.png"
SIDE, CASES = 512, 60
FINDINGS = {
    "Cavitating lesion": "Thick-walled cavity with an air-filled centre.",
    "Spiculated nodule": "Solid nodule with radiating strands.",
    "Ground-glass opacity": "Hazy opacity with vessels visible through it.",
}
Y, X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
Field = NDArray[np.float64]


def noise(random: np.random.Generator, cells: int) -> Field:
    grid = random.normal(size=(cells, cells))
    return np.asarray(cv2.resize(grid, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC), np.float64)


def vessels(random: np.random.Generator) -> Field:
    """Trees that branch from each hilum and pass in and out of the slice, from 0 to 1."""
    canvas = np.zeros((2 * SIDE, 2 * SIDE), np.uint8)

    def branch(start: Field, angle: float, width: float) -> None:
        end = start + random.uniform(26, 52) * np.array([np.cos(angle), np.sin(angle)])
        ends = [(int(x), int(y)) for x, y in (start, end)]
        in_plane = width > 6 or random.random() < 0.45
        cv2.line(canvas, ends[0 if in_plane else 1], ends[1], 255, round(width), cv2.LINE_AA)
        for turn in (-1, 1) if width > 1.6 else ():
            branch(
                end, angle + turn * random.uniform(0.15, 0.65), width * random.uniform(0.55, 0.8)
            )

    for side in -1, 1:
        for angle in np.linspace(-1.25, 1.35, 5):
            hilum = SIDE * np.array([1 + 0.22 * side, 1.02 + 0.08 * angle])
            branch(hilum, angle if side > 0 else np.pi - angle, random.uniform(8, 13))
    return np.asarray(cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA) / 255)


def chest(seed: int, finding: str) -> tuple[NDArray[np.uint16], Field]:
    """An axial slice in stored values, and the centre of its finding in fractions."""
    random = np.random.default_rng(seed)
    x = X / random.uniform(0.93, 1.04) + 0.009 * noise(random, 5)
    y = Y / random.uniform(0.92, 1.14) + 0.012 * noise(random, 5)

    def oval(across: float, down: float, width: float, height: float) -> NDArray[np.bool_]:
        return np.asarray(np.hypot((x - across) / width, (y - down) / height) < 1)

    units = np.full((SIDE, SIDE), -1000.0)
    trunk = (np.abs(x / 0.92) ** 2.5 + np.abs(y / 0.67) ** 2.5) ** 0.4
    units[trunk < 1] = -110
    units[trunk + 0.015 * noise(random, 14) < 0.9] = 50
    ribs = np.sin(11 * np.arctan2(y, np.abs(x)) + random.uniform(0, 6))
    units[np.hypot((trunk - 0.83) / 0.026, (1 - ribs) / 0.7) < 1] = 650
    lungs = (oval(-0.37, 0.02, 0.34, 0.49) | oval(0.37, 0.02, 0.34, 0.49)) & (trunk < 0.78)
    lungs &= ~(oval(0.06, -0.16, random.uniform(0.22, 0.3), 0.26) | oval(0.12, 0.2, 0.09, 0.09))
    lungs = cv2.GaussianBlur(lungs.astype(np.float32), (0, 0), 5) > 0.5
    units[lungs] = (-860 + 50 * y + 14 * noise(random, 90) + 760 * vessels(random))[lungs]
    units[oval(0.05, -0.16, 0.19, 0.21) | oval(0.11, 0.19, 0.065, 0.065)] = 170
    units[oval(0, 0.34, 0.1, 0.09) | oval(0, 0.48, 0.15, 0.03) | oval(0, -0.55, 0.08, 0.03)] = 450
    units[oval(0, 0.46, 0.04, 0.035)] = 20
    units[oval(-0.08, 0.08, 0.04, 0.025) | oval(0.06, 0.09, 0.035, 0.022)] = -1000
    units[(np.abs(Y - 0.86 + 0.14 * X**2) < 0.008) & (np.abs(X) < 0.85)] = 100

    centre = np.array(
        [random.choice([-1, 1]) * random.uniform(0.4, 0.48), random.uniform(-0.1, 0.25)]
    )
    distance = np.hypot(X - centre[0], Y - centre[1]) / random.uniform(0.095, 0.125)
    distance += 0.07 * noise(random, 36)
    if finding == "Cavitating lesion":
        units[distance < 1] = 30
        units[distance + 0.05 * noise(random, 50) < random.uniform(0.5, 0.68)] = -980
    elif finding == "Spiculated nodule":
        spikes = np.sin(6.5 * np.arctan2(Y - centre[1], X - centre[0]) + noise(random, 30)) ** 8
        units[distance < 0.55 + 0.35 * spikes] = 40
    else:
        units += lungs * 420 * np.exp(-(distance**4) / 2)
    units = cv2.GaussianBlur(units, (0, 0), 1) + 6 * noise(random, 300)
    return np.clip(units + 1024, 0, 4095).astype(np.uint16), (centre + 1) / 2


def store_case(pacs: Pacs, number: int) -> str:
    """Returns the arguments that open the page on its finding."""
    finding = list(FINDINGS)[number % len(FINDINGS)]
    pixels, (x, y) = chest(number, finding)
    [source] = series(
        [pixels],
        SOPClassUID=uid.CTImageStorage,
        Modality="CT",
        StudyDescription="Chest phantom",
        PatientName="Phantom",
        PatientID=f"P{number:04}",
        PatientSex="FM"[number % 2],
        PatientAge=f"{38 + number * 7 % 43:03}Y",
        StudyDate=f"{2025 - number % 7}{1 + number * 5 % 12:02}{1 + number * 11 % 28:02}",
        PixelSpacing=[0.7, 0.7],
        RescaleSlope=1,
        RescaleIntercept=-1024,
        WindowCenter=-400,
        WindowWidth=1500,
    )
    diagnosis = {"Labels": [finding], "Text": FINDINGS[finding]}
    pacs.http.put(f"/cbir/diagnoses/{source.StudyInstanceUID}", json=diagnosis).raise_for_status()
    return f"Instance={pacs.store(source)['ID']}&Region={x - 0.08:.3f},{y - 0.08:.3f},0.16,0.16"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Pacs(Path(folder)) as pacs:
        pacs.settled()
        addresses = [store_case(pacs, number) for number in range(CASES)]
        pacs.settled()
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1600, "height": 880})
            page.goto(f"{pacs.url}/cbir/app/?{addresses[0]}")
            expect(page.locator(".close-up canvas").nth(5)).to_be_visible(timeout=60_000)
            page.wait_for_load_state("networkidle")
            shot = PIL.Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    shot.quantize(128, PIL.Image.Quantize.MAXCOVERAGE, kmeans=2).save(TARGET, optimize=True)


if __name__ == "__main__":
    main()
