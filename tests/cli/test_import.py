import io
import shutil
import socket
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import generate_uid
from typer.testing import CliRunner

from orthanc_cbir.cli import app

PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"


def run_import(server, path):
    """The command's result, and the instances that it added."""
    user, password = server.login
    before = set(server.get("/instances").json())
    arguments = ["import", str(path), "--url", server.url, "--user", user]
    result = CliRunner().invoke(app, arguments, env={"ORTHANC_PASSWORD": password})
    added = set(server.get("/instances").json()) - before
    files = [server.get(f"/instances/{instance}/file").content for instance in added]
    return result, [pydicom.dcmread(io.BytesIO(file)) for file in files]


def write_picture(path, shape=(9, 7), dtype=np.uint8):
    pixels = np.random.default_rng().integers(0, np.iinfo(dtype).max, shape, dtype)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return pixels


def write_dicom(path, preamble=True):
    dataset = pydicom.dcmread(PYDICOM_FILES / "CT_small.dcm")
    dataset.SOPInstanceUID = generate_uid()
    if not preamble:
        dataset.preamble = None
        del dataset.file_meta
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)
    return dataset.SOPInstanceUID


def test_a_disc_with_clutter_and_bad_files(served, tmp_path):
    good = {
        write_dicom(tmp_path / "a.dcm"),
        write_dicom(tmp_path / "deep" / "er" / "IM0001"),
        write_dicom(tmp_path / "deep" / "bare", preamble=False),
    }
    shutil.copy(PYDICOM_FILES / "dicomdirtests" / "DICOMDIR", tmp_path)
    shutil.copy(PYDICOM_FILES / "dicomdirtests" / "DICOMDIR", tmp_path / "index.dcm")
    write_picture(tmp_path / "viewer" / "logo.png")
    (tmp_path / "README.txt").write_text("Insert the disc")
    (tmp_path / "._a.dcm").write_text("macOS resource fork")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    (tmp_path / "empty.dcm").touch()
    shutil.copy(PYDICOM_FILES / "JPEGLSNearLossless_08.dcm", tmp_path / "no-uid.dcm")
    (tmp_path / "cut.dcm").write_bytes((tmp_path / "a.dcm").read_bytes()[:3000])

    result, added = run_import(served, tmp_path)

    assert {dataset.SOPInstanceUID for dataset in added} == good
    assert result.stdout == "3 stored, 0 already there, 5 passed over, 3 failed.\n"
    assert "logo.png: It is a picture beside DICOM files." in result.stderr
    assert f"Passed over: {tmp_path / 'README.txt'}: It is neither" in result.stderr
    assert "empty.dcm: " in result.stderr
    assert "cut.dcm: " in result.stderr
    assert "no-uid.dcm: Orthanc finds no study" in result.stderr
    assert "100%" in result.stderr
    assert result.exit_code == 1


def test_labelled_pictures_arrive_losslessly_once_and_without_their_labels(served, tmp_path):
    folder = tmp_path / "atlas"
    pictures = {
        "DX": write_picture(folder / "fracture.png"),
        "CT": write_picture(folder / "deep.png", dtype=np.uint16),
        "OT": write_picture(folder / "colour.png", shape=(9, 7, 3)),
    }
    (folder / "labels.csv").write_text(
        "path,label,patient,modality,text\n"
        "deep.png,fracture,Müller,ct,comminuted\n"
        "colour.png,fracture,Müller,,\n"
        "fracture.png,fracture,,DX,comminuted\n",
        encoding="utf-8",
    )

    result, added = run_import(served, folder)

    assert result.exit_code == 0
    assert len({dataset.StudyInstanceUID for dataset in added}) == 3
    for dataset in added:
        np.testing.assert_array_equal(dataset.pixel_array, pictures[dataset.Modality], strict=True)
        assert (dataset.PatientID == "atlas-Müller") == (dataset.Modality != "DX")
        assert "WindowCenter" not in dataset
        assert "fracture" not in str(dataset)
        assert "comminuted" not in str(dataset)

    moved = shutil.copytree(folder, tmp_path / "elsewhere" / "atlas")
    result, added = run_import(served, moved)
    assert (result.exit_code, added) == (0, [])
    assert "3 already there" in result.stdout


def test_namesake_folders_do_not_collide_nor_reveal_their_classes(served, tmp_path):
    added = []
    for site in ("north", "south"):
        write_picture(tmp_path / site / "scans" / "tumour" / "1.png")
        added += run_import(served, tmp_path / site / "scans")[1]
    assert len({dataset.PatientID for dataset in added}) == 2
    assert len({dataset.StudyInstanceUID for dataset in added}) == 2
    assert not any("tumour" in str(dataset) for dataset in added)


@pytest.mark.parametrize(
    ("files", "cause"),
    [({}, "no DICOM files or pictures"), ({"labels.csv": "path\ngone.png"}, "line 2")],
)
def test_a_folder_with_nothing_usable_is_explained(served, tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result, _ = run_import(served, tmp_path)
    assert result.exit_code == 1
    assert cause in result.stderr


def test_the_password_is_asked_for_and_never_shown(served, tmp_path):
    write_dicom(tmp_path / "a")
    user, password = served.login
    arguments = ["import", str(tmp_path / "a"), "--url", served.url, "--user", user]
    right, wrong = (
        CliRunner().invoke(app, arguments, input=f"{typed}\n", env={"ORTHANC_PASSWORD": None})
        for typed in (password, "guess")
    )
    assert (right.exit_code, wrong.exit_code) == (0, 1)
    assert "valid user name and password" in wrong.stderr
    assert password not in right.output
    assert "guess" not in wrong.output


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://{}", "No answer from"),
        ("{}", "must look like"),
        ("http://alice:secret@{}", "Leave the credentials out"),
    ],
)
def test_a_bad_address_is_explained(tmp_path, url, cause):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = url.format(f"127.0.0.1:{silent.getsockname()[1]}")
        result = CliRunner().invoke(app, ["import", str(tmp_path), "--url", address])
    assert result.exit_code == 1
    assert cause in result.stderr
    assert "secret" not in result.output
