"""Retrieval on real images, measured as a user would: import, then the REST routes."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cbir_core.evaluation.collection import read_collection
from cbir_core.evaluation.feature_cache import FeatureCache
from cbir_core.evaluation.indexed import index_collection
from cbir_core.evaluation.labels import read_labelled_folder
from cbir_core.evaluation.metrics import measure
from cbir_core.evaluation.supervised import measure_rankings
from cbir_core.features.network import Compute
from cbir_core.methods import Vgg16Fft
from orthanc_cbir.cli.images.sources import find_sources
from tests.lesions import LesionArchive, shares
from tests.pacs import Pacs, eventually
from tests.shared import shared

pytestmark = pytest.mark.timeout(900)


def load(pacs, folder, *options):
    """Stores a labelled folder, by `import` if it has options. Returns each instance's image."""
    if options:
        pacs.import_folder(folder, *options)
    images = {image.path: image for image in read_labelled_folder(folder)}
    # Storing a file again changes nothing, and tells its identifier.
    loaded = {
        pacs.store(s.open().read())["ID"]: images[s.path] for s in find_sources(folder).sources
    }
    assert pacs.settled(800)["Indexed"] == len(images)
    return loaded


def precision_at_10(pacs, images, queries, **options):
    def right(instance):
        results = pacs.get(f"/instances/{instance}/similar", limit=10, **options)["Results"]
        return [images[result["Instance"]].label == images[instance].label for result in results]

    with ThreadPoolExecutor(2) as clients:
        return np.mean(list(clients.map(right, queries)))


@pytest.fixture(scope="module")
def radiographs(tmp_path_factory, weights):
    folder = shared("radiographs")
    with Pacs(tmp_path_factory.mktemp("pacs"), OverwriteInstances=False) as pacs:
        yield pacs, load(pacs, folder)


def test_radiographs_through_rest_and_by_evaluate(radiographs, tmp_path):
    pacs, images = radiographs
    collection = read_collection(shared("radiographs"))
    description = FeatureCache(tmp_path, Compute(threads=2)).describe(Vgg16Fft(), collection)
    with index_collection(description.method, collection.items, description.features) as archive:
        truth = collection.truth()
        assert measure(truth, archive.ranking).precision_at[10].mean >= 0.83
        some = replace(truth, queries=truth.queries[::5])
        evaluated = measure(some, archive.ranking).precision_at[10].mean
    instances = {image.path: instance for instance, image in images.items()}
    queries = [instances[collection.items[place].path] for place in some.queries]
    # The engine fits the modality's mean on whichever images have arrived by then.
    assert precision_at_10(pacs, images, queries) == pytest.approx(evaluated, abs=0.015)


def test_labels_on_half_the_patients_help_the_others(radiographs):
    pacs, images = radiographs
    labelled, queries = list(images)[::2], list(images)[1::12]
    before = precision_at_10(pacs, images, queries)
    rows = [
        {
            "StudyInstanceUID": pacs.get(f"/instances/{i}/study")["MainDicomTags"][
                "StudyInstanceUID"
            ],
            "Labels": [images[i].label],
        }
        for i in labelled
    ]
    pacs.post("/cbir/diagnoses", {"Rows": rows})
    [report] = pacs.post("/cbir/admin/learn")["Modalities"]
    assert (
        report["InForce"] and report["After"]["PrecisionAt10"] > report["Before"]["PrecisionAt10"]
    )
    after = precision_at_10(pacs, images, queries, ranking="learnt")
    print(f"Precision at 10 of unlabelled queries: {before:.3f}, then {after:.3f}")
    assert after > before + 0.03
    assert before < precision_at_10(pacs, images, queries) < after
    # The modality's mean may have been fitted anew while the first figure was measured.
    looks = precision_at_10(pacs, images, queries, ranking="Looks")
    assert looks == pytest.approx(before, abs=0.015)

    assert not pacs.post("/cbir/admin/unlearn")["InForce"]
    assert precision_at_10(pacs, images, queries) == looks

    # Learning also runs by itself, and withdraws a model that the labels no longer bear out.
    pacs.post("/cbir/admin/learn")
    for row, other in zip(rows, np.random.default_rng(0).permutation(labelled), strict=True):
        row["Labels"] = [images[other].label, "second reading"]
    pacs.post("/cbir/diagnoses", {"Rows": rows})
    pacs.settings["Cbir"]["LearnMinutes"] = 0.05
    pacs.kill()
    pacs.start()
    assert eventually(lambda: pacs.get("/cbir/admin/learning"))["InForce"]
    eventually(
        lambda: "No clear gain" in pacs.get("/cbir/admin/learning")["Modalities"][0]["Verdict"]
    )
    assert not pacs.get("/cbir/admin/learning")["InForce"]


def test_the_default_ranking_gains_from_labels_and_hides_no_doubt(tmp_path, weights):
    collection = read_collection(shared("knees"))
    description = FeatureCache(tmp_path, Compute(threads=2)).describe(Vgg16Fft(), collection)
    with index_collection(description.method, collection.items, description.features) as archive:
        looks, balanced, learnt = measure_rankings(archive, collection.truth()).values()
    assert balanced.right_label_absent <= looks.right_label_absent < learnt.right_label_absent
    assert balanced.commonest_label_right >= learnt.commonest_label_right - 0.02
    assert balanced.precision > looks.precision + 0.04
    assert balanced.similarity >= 0.9 * looks.similarity


def test_a_mark_finds_nodules_and_saved_findings_teach_it(pacs):
    items = read_collection(folder := shared("nodules")).items
    large = [item for item in items if item.lesion.is_query]
    asking = {item.patient for item in large[::2]}
    teaching = [item for item in large if item.patient not in asking][:20]
    archive = LesionArchive(pacs, folder, large[::2] + teaching)
    pacs.store_all(
        path.read_bytes() for path in sorted(shared("dicom/series").glob("chest-ct-?/*.dcm"))[::6]
    )
    pacs.settled()
    queries, saved = list(archive.items)[:-20], list(archive.items)[-20:]
    assert (len(queries), len(teaching)) == (76, 20)

    def on_the_nodule(asked):
        each = [shares([page])[1] for page in archive.pages(asked, left_out=set(saved))]
        print(f"On the nodule: {np.mean(each):.3f} ± {np.std(each, ddof=1) / len(each) ** 0.5:.3f}")
        return np.mean(each)

    before = on_the_nodule(queries)
    archive.save_only(saved)
    after = on_the_nodule(queries[::4])
    # The standard errors are 0.03 and 0.05. The second figure clears its bound by far more.
    assert before >= 0.45 and after >= max(before, 0.6)


def test_a_typed_diagnosis_finds_its_cases_and_an_image_puts_its_kind_first(launch, tmp_path):
    wanted = "meningioma"
    everything = [image for image in read_labelled_folder(shared("teaching")) if image.text]
    chosen = [i for n, i in enumerate(everything) if wanted in i.text or n % 8 == 0]
    (folder := tmp_path / "teaching").mkdir()
    with (folder / "labels.csv").open("w") as table:
        rows = [
            [shutil.copyfile(i.path, folder / i.path.name).name, i.label, i.text] for i in chosen
        ]
        csv.writer(table).writerows([["path", "label", "text"], *rows])
    pacs = launch(OverwriteInstances=False)
    images = load(pacs, folder, "--diagnoses")

    cases = {instance for instance, image in images.items() if wanted in image.text}
    assert set(pacs.found(Text="Meningioma", Limit=100, field="Instance")) == cases
    alone, together = [], []
    for case in cases:
        kinds = [images[other].label == images[case].label for other in cases - {case}]
        if any(kinds):
            first = pacs.found({"Instance": case}, Text=wanted, field="Instance")[0]
            assert first in cases
            alone.append(np.mean(kinds))
            together.append(images[first].label == images[case].label)
    assert np.mean(together) > np.mean(alone) + 0.2
