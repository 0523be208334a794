"""Real images to measure with, and how a figure is printed."""

import itertools
from pathlib import Path

import pydicom
from pydicom.uid import generate_uid

from tests.shared import DATA


def report(what, figure, target=""):
    print(f"  {what:<62}{figure:>12}   {target}".rstrip(), flush=True)


def ct_studies(folder, count):
    """`count` real 512 × 512 chest slices as files, renamed into as many studies as that takes."""
    folder.mkdir(exist_ok=True)
    runs = [sorted(run.iterdir()) for run in sorted(DATA.glob("dicom/series/chest-ct-?"))]
    if not runs:
        raise SystemExit(f"The benchmarks need the real images in {DATA}.")
    files = []
    for run in itertools.cycle(runs):
        patient, study, series = generate_uid()[-20:], generate_uid(), generate_uid()
        for path in run:
            dataset = pydicom.dcmread(path)
            dataset.PatientID = patient
            dataset.StudyInstanceUID, dataset.SeriesInstanceUID = study, series
            dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid()
            files.append(folder / f"{len(files):06}.dcm")
            dataset.save_as(files[-1])
            if len(files) == count:
                return files
    raise AssertionError


def anonymous_bytes(pid="self"):
    """Memory that no file backs, so that the kernel cannot simply drop it."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition("RssAnon:")[2].split()[0])
