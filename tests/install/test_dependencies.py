"""The declared dependencies are those that are used, and the heavy ones are optional."""

import runpy
import sys
import tomllib
from importlib.metadata import packages_distributions

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import get_decoder

from cbir_core.features import gpu
from cbir_core.pixels.errors import Unreadable
from tests.install.libraries import plain_install
from tests.pixels.build import assert_twins, compressed, dataset, frame
from tests.test_layout import ROOT, imported

PYDICOM_PLUGINS = {"pyjpegls", "pylibjpeg", "pylibjpeg-libjpeg", "pylibjpeg-openjpeg"}


def test_every_import_is_a_declared_dependency_and_every_dependency_is_used():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, each in project["optional-dependencies"].items() if name != "test"]
    groups = project["dependencies"], *extras
    declared = {canonicalize_name(Requirement(each).name) for group in groups for each in group}
    ours = {"cbir_core", "orthanc_cbir", "orthanc"}
    foreign = (imported("cbir_core") | imported("plugin")) - sys.stdlib_module_names - ours
    providers = packages_distributions()
    used = {name: set(map(canonicalize_name, providers.get(name, [name]))) for name in foreign}
    assert not {name for name in foreign if declared.isdisjoint(used[name])}
    assert not declared - set().union(*used.values()) - PYDICOM_PLUGINS


def test_a_plain_install_on_python_3_14_leaves_out_the_codec_that_needs_a_compiler():
    assert "pyjpegls" in plain_install(python_version="3.13")
    assert "pyjpegls" not in plain_install(python_version="3.14")


def test_without_that_codec_jpeg_ls_gives_the_same_pixels_and_a_short_stream_fails(monkeypatch):
    plain = dataset(np.random.default_rng(0).integers(0, 4096, (48, 64), np.uint16))
    packed = compressed(dataset(plain.pixel_array), uid.JPEGLSLossless)
    monkeypatch.delitem(get_decoder(uid.JPEGLSLossless)._available, "pyjpegls")
    assert_twins(packed, plain)
    stream = get_frame(packed.PixelData, 0)
    packed.PixelData = encapsulate([stream[: len(stream) // 2] + b"\xff\xd9"])
    with pytest.raises(Unreadable, match="cut short"):
        frame(packed)


def test_a_plain_install_has_no_extras_and_takes_at_most_1_3_gb():
    libraries = plain_install()
    assert "openvino" in libraries and libraries.keys().isdisjoint({"matplotlib", "torch"})
    files = (file.locate() for library in libraries.values() for file in library.files)
    assert sum(file.stat().st_size for file in files if file.exists()) <= 1.3e9


@pytest.mark.parametrize(
    ("driver", "config", "expected"),
    [
        (False, None, []),
        (True, None, ["gpu"]),
        (True, "{not JSON", ["gpu"]),
        (True, '{"Cbir": {"Runtime": "int8"}}', []),
        (False, '{"Cbir": {"Runtime": "cuda"}}', ["gpu"]),
        (False, '{"Cbir": {/* "Method": "vgg16-dinov2" */}}', []),
        (False, '{"Cbir": {"Method": "vgg16-dinov2"}}', ["dinov2"]),
        (True, '{"Cbir": {"Method": "vgg16-dinov2"}}', ["gpu", "dinov2"]),
    ],
)
def test_the_extras_that_make_run_adds(tmp_path, monkeypatch, driver, config, expected):
    monkeypatch.setattr(gpu, "has_gpu", lambda: driver)
    (file := tmp_path / "site.json").write_text(config or "")
    script = runpy.run_path(ROOT / "scripts/needed_extras.py")
    assert script["needed_extras"](config and file) == expected
