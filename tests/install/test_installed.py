"""Installs outside the checkout, and runs in an Orthanc that knows only what `config` prints."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
import pytest
from huggingface_hub.constants import HF_ASSETS_CACHE

from orthanc_cbir.cli.server.orthanc import find_orthanc
from tests.install.hub import hub_file, serving
from tests.install.libraries import link_plain_install
from tests.pacs import ORTHANCS, Pacs
from tests.scenes import scene

ROOT = Path(__file__).resolve().parents[2]
PACKAGED = ["pyproject.toml", "README.md", "LICENSE", "orthanc.json", ".gitignore"]
LIBRARIES = str(Path(numpy.__file__).parents[1])
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def service():
    """How to become the service user, and an interpreter that it may run.

    Only root can become another user, and only if that one may read the checkout.
    """
    if os.geteuid() == 0 and shutil.which("setpriv"):
        for python in sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info):
            # Through env, since setpriv itself still finds its program with root's rights.
            probe = [*AS_NOBODY, "env", python, "-c", f"import os; os.listdir({LIBRARIES!r})"]
            if subprocess.run(probe, capture_output=True).returncode == 0:
                return AS_NOBODY, python
    return [], sys.executable


@pytest.fixture(scope="module")
def public():
    """Unlike pytest's own folders, other users may enter this one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def repository(public):
    source = public / "source"
    for package in "cbir_core", "plugin":
        shutil.copytree(ROOT / package, source / package, ignore=lambda *_: ["__pycache__"])
    for name in PACKAGED:
        shutil.copy(ROOT / name, source)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]:
        run(*git, *step, cwd=source)
    return source


@pytest.fixture(scope="module")
def command(request, public, repository, service):
    """`orthanc-cbir` in a new environment, which sees its declared dependencies and no others."""
    environment = public / request.param
    run(service[1], "-m", "venv", "--without-pip", environment)
    pip = [sys.executable, "-m", "pip"]
    requirement = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", public, repository)
        [requirement] = public.glob("*.whl")
    run(*pip, "--python", environment / "bin" / "python", "install", "--no-deps", requirement)
    [packages] = environment.glob("lib/*/site-packages")
    link_plain_install(packages)
    run(*pip, "--python", environment / "bin" / "python", "check")
    return environment / "bin" / "orthanc-cbir"


@pytest.fixture(scope="module")
def hub(weights):
    """The address of a stand-in for huggingface.co."""
    with serving(hub_file(weights)) as server:
        yield server.url


class Existing(Pacs):
    """As a distribution runs it: a folder of configuration files, and a user with no home."""

    def __init__(self, public, version, service, printed, **variables):
        super().__init__(Path(tempfile.mkdtemp(dir=public)), version)
        self.become, self.printed, self.variables = service[0], printed, variables
        if self.become:
            os.chown(self.folder, NOBODY, NOBODY)

    def configure(self):
        installation = find_orthanc(ORTHANCS / self.version / "bin" / "Orthanc")
        own = {
            "HttpPort": self.http_port,
            "DicomServerEnabled": False,
            "StorageDirectory": str(self.folder / "db"),
            "Plugins": [str(installation.plugins[0])],
        }
        etc = self.folder / "etc"
        etc.mkdir()
        (etc / "orthanc.json").write_text(json.dumps(own))
        shutil.copy(ORTHANCS / self.version / "root/etc/orthanc/python.json", etc)
        [step] = re.findall(r"^sudo (sed .*)", (ROOT / "README.md").read_text(), re.M)
        run("sh", "-c", step.replace("/etc/orthanc/python.json", "python.json"), cwd=etc)
        (etc / "cbir.json").write_text(self.printed)
        variables = {"PATH": os.defpath, "HOME": os.devnull, **self.variables}
        bare = ["env", "-i", "-C", "/", *map("=".join, variables.items())]
        return [*self.become, *bare, installation.binary, etc]

    def finds_the_similar_one(self):
        query, alike, other = (self.store(scene(motif)) for motif in ("rings", "rings", "bricks"))
        assert self.settled(180)["Indexed"] == 3
        assert self.http.get("/cbir/app/").is_success
        return self.found({"Instance": query["ID"]}, field="Instance") == [alike["ID"], other["ID"]]


@pytest.mark.parametrize("command", ["wheel"], indirect=True)
def test_orthanc_1_12_downloads_the_weights_into_its_data_folder(command, public, service, hub):
    printed = run(command, "config", cwd="/").stdout
    assert Path(json.loads(printed)["PythonScript"]).is_relative_to(command.parents[1])
    with Existing(public, "1.12", service, printed, HF_ENDPOINT=hub) as pacs:
        assert pacs.finds_the_similar_one()
        assert list(pacs.folder.glob("db/cbir/downloads/**/model.safetensors"))


@pytest.mark.parametrize("command", ["wheel"], indirect=True)
def test_evaluate_names_its_extra_before_it_does_any_work(command, tmp_path):
    done = subprocess.run([command, "evaluate", "."], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "pip install '.[evaluate]'" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["wheel"], indirect=True)
def test_the_wheel_holds_every_file_of_the_packages(command, repository):
    [packages] = command.parents[1].glob("lib/*/site-packages")
    for package in repository / "cbir_core", repository / "plugin/orthanc_cbir":
        files = [file.relative_to(package.parent) for file in package.rglob("*")]
        assert files and not [file for file in files if not (packages / file).exists()]


@pytest.mark.parametrize("command", ["git"], indirect=True)
def test_orthanc_1_10_without_internet_or_extras_and_with_a_script_of_its_own(
    command, public, service, weights
):
    folder = Path(tempfile.mkdtemp(dir=public))
    folder.chmod(0o755)
    run(command, "weights", folder)
    printed = run(command, "config", "--weights", folder, "--explorer2", "--ohif", cwd="/")
    two_lines = [line.strip() for line in printed.stderr.splitlines()[-2:]]
    own = [
        "import orthanc",
        "def hello(output, uri, **request): output.AnswerBuffer('hello', 'text/plain')",
        "orthanc.RegisterRestCallback('/hello', hello)",
    ]
    (folder / "site_script.py").write_text("\n".join(two_lines + own))
    settings = json.loads(printed.stdout) | {"PythonScript": str(folder / "site_script.py")}
    assert Path(settings["OHIF"]["UserConfiguration"]).is_file()
    settings["Cbir"] |= {"Method": "vgg16-dinov2", "Runtime": "cuda"}
    # With the factors at hand, this Orthanc need not fit them as the other one does.
    assets = shutil.copytree(Path(HF_ASSETS_CACHE, "orthanc-cbir"), folder / "orthanc-cbir").parent
    variables = {"HF_HUB_OFFLINE": "1", "HF_ASSETS_CACHE": str(assets)}
    with Existing(public, "1.10", service, json.dumps(settings), **variables) as pacs:
        assert pacs.finds_the_similar_one()
        status = pacs.status()
        assert status["Method"] == "vgg16-fft"
        assert ".[gpu]" in status["Runtime"] and ".[dinov2]" in status["Runtime"]
        assert pacs.http.get("/hello").text == "hello"
