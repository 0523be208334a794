"""Made-up images whose likeness is known: those of one motif resemble each other."""

import base64
import itertools

import cv2
import numpy as np
from pydicom import uid

from tests.pixels.build import dataset

MOTIFS = ["rings", "stripes", "blobs", "bricks"]
_numbers = itertools.count(1)


def picture(motif, seed=0, side=128):
    random = np.random.default_rng([MOTIFS.index(motif), seed])
    y, x = np.mgrid[:side, :side] * 128 / side - random.uniform(56, 72, (2, 1, 1))
    pitch = random.uniform(0.85, 1.15)
    if motif == "rings":
        wave = np.sin(np.hypot(x, y) * pitch / 2)
    elif motif == "stripes":
        wave = np.sin((x + y * random.uniform(0.8, 1.2)) * pitch / 3)
    elif motif == "blobs":
        wave = cv2.resize(random.normal(size=(7, 7)), (side, side), interpolation=cv2.INTER_CUBIC)
    else:
        wave = np.sign(np.sin(x * pitch / 5) * np.sin(y * pitch / 3))
    return np.clip(128 + 90 * wave + random.normal(0, 3, wave.shape), 0, 255).astype(np.uint8)


def scene(motif="rings", seed=None, *, pixels=None, **tags):
    """An instance that is its own series, study and patient unless `tags` say otherwise."""
    number = next(_numbers)
    if pixels is None:
        pixels = picture(motif, 1000 + number if seed is None else seed)
    defaults = {
        "PatientID": f"patient-{number}",
        "PatientName": "Secret^Name",
        "Modality": "DX",
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "SOPInstanceUID": uid.generate_uid(),
    }
    return dataset(pixels, **defaults | tags)


def same_study(source):
    return {"PatientID": source.PatientID, "StudyInstanceUID": source.StudyInstanceUID}


def series(pictures, **tags):
    first = scene(**tags)
    shared = {**tags, **same_study(first), "SeriesInstanceUID": first.SeriesInstanceUID}
    return [scene(pixels=p, InstanceNumber=n + 1, **shared) for n, p in enumerate(pictures)]


def upload(content):
    """An example from a file's bytes, or from pixels."""
    if isinstance(content, np.ndarray):
        content = cv2.imencode(".png", content)[1].tobytes()
    return {"Image": base64.b64encode(content).decode()}
