"""Retrieval on real images, measured as a user would: import, then the REST route."""

import numpy as np

from cbir_core.evaluation.labels import read_labelled_folder
from orthanc_cbir.cli.sources import find_sources
from tests.shared import shared


def load(pacs, folder):
    """Imports a labelled folder, and returns (Orthanc's answer, labelled image) for each."""
    pacs.import_folder(folder)
    images = {image.path: image for image in read_labelled_folder(folder)}
    # Storing a file again changes nothing, and tells its identifier.
    return [(pacs.store(s.open().read()), images[s.path]) for s in find_sources(folder).sources]


def precision_at_10(pacs, labelled):
    labels = {stored["ID"]: image.label for stored, image in labelled}
    right = [
        labels[result["Instance"]] == label
        for instance, label in labels.items()
        for result in pacs.get(f"/instances/{instance}/similar", limit=10)["Results"]
    ]
    assert len(right) == 10 * len(labels)
    return np.mean(right)


def test_radiographs(launch):
    pacs = launch(OverwriteInstances=False)
    labelled = load(pacs, shared("radiographs"))
    assert pacs.settled(600)["Indexed"] == len(labelled) == 887
    precision = precision_at_10(pacs, labelled)
    print(f"Precision at 10 through REST: {precision:.3f}")
    assert precision >= 0.83
