import contextlib
import functools
import subprocess

import pytest
from hypothesis import settings

from cbir_core.features.network import Compute
from cbir_core.features.weights import VGG16
from cbir_core.methods import Vgg16Fft
from tests.pacs import NEWEST, Pacs, eventually

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Splits the tests between two processes, about evenly by time.

    Tests share an Orthanc, so each process runs the same ones in the same order on every machine.
    """
    moved = ("test_faults.py", "test_robustness.py")
    for item in items:
        is_plugin = item.path.parent.name == "plugin" and item.path.name not in moved
        item.add_marker(pytest.mark.xdist_group("plugin" if is_plugin else "others"))


@pytest.fixture(scope="session")
def weights():
    """Downloads and factors on a fresh machine, so that no test waits for that."""
    Vgg16Fft().encoder(Compute())
    return VGG16.load(None)


@pytest.fixture(scope="session")
def running(tmp_path_factory, weights):
    """Gives the Orthanc of a version that tests share, and starts it when first asked."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(
            lambda v: stack.enter_context(Pacs(tmp_path_factory.mktemp("pacs"), v))
        )


@pytest.fixture
def pacs(request, running):
    """An empty Orthanc with default settings: the newest, or with `@every_version` each in turn."""
    pacs = running(getattr(request, "param", NEWEST))
    pacs.empty()
    eventually(lambda: pacs.post("/cbir/admin/resume"))
    eventually(lambda: pacs.settled()["Indexed"] == 0)
    return pacs


@pytest.fixture
def launch(tmp_path, weights):
    """Starts an Orthanc of the test's own."""
    with contextlib.ExitStack() as stack:

        def launch(version=NEWEST, name="pacs", **settings):
            return stack.enter_context(Pacs(tmp_path / name, version, **settings))

        yield launch


@pytest.fixture
def certificate(tmp_path):
    """One file that is the key, the certificate and its own authority."""
    key, signed = tmp_path / "key", tmp_path / "signed"
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=t"
    )
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", signed]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    (both := tmp_path / "both.pem").write_text(key.read_text() + signed.read_text())
    return str(both)
