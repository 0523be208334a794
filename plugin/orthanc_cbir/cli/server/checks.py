"""What `doctor` checks. Each check returns what it found, or raises with what to do."""

import base64
import os
import shutil
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder

from cbir_core.features.vgg16 import check_pictures
from cbir_core.features.weights import WeightsError
from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.connection import connect
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.server.configuration import (
    SCRIPT,
    Configuration,
    read_section,
    read_with_sibling_files,
)
from orthanc_cbir.cli.server.orthanc import find_orthanc
from orthanc_cbir.cli.server.serve import DEFAULT_DATA
from orthanc_cbir.cli.waiting import poll
from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.records.file import STORE, check_store
from orthanc_cbir.engine.settings import Settings, read_settings
from orthanc_cbir.engine.workers.encoder import LOADING
from orthanc_cbir.host.responses import STARTING

_START_SECONDS = 120
_SLOW_LOOK_UP_MS = 10
_ABSENT = "-".join(["00000000"] * 5)
_SYNTAXES = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.RLELossless,
)


class Checks:
    def __init__(
        self, config: Path | None, data: Path | None, url: str | None, user: str | None
    ) -> None:
        self._config, self._data, self._url, self._user = config, data, url, user
        self._orthanc_config: Configuration = {}
        self._settings = Settings()

    def run(self) -> Iterator[tuple[str, bool, str]]:
        """Run each check, and yield its name, whether it passed, and its message."""
        checks: dict[str, Callable[[], str]] = {
            "Settings": self._read_settings,
            "Folder": self._folder,
            "Codecs": self._codecs,
            "Network": self._network,
            "Orthanc": self._running_orthanc if self._url else self._installed_orthanc,
        }
        for name, check in checks.items():
            try:
                yield name, True, check()
            except (CommandError, OSError, OperationalError, WeightsError) as error:
                yield name, False, str(error)

    def _read_settings(self) -> str:
        if self._config is None:
            return "the defaults; give --config to check a file"
        self._orthanc_config = read_with_sibling_files(self._config)
        self._settings = read_settings(read_section(self._config), self._config.parent)
        if (python := self._settings.Python) and not shutil.which(python):
            raise CommandError(f"Cbir.Python is {python}, which cannot be run.")
        findings = len(self._settings.lexicon.findings)
        lexicons = f", and its lexicons make {findings} findings" if self._settings.Lexicons else ""
        return f"{self._config} is valid{lexicons}{self._scripts()}"

    def _scripts(self) -> str:
        """Check that `Python.Path` runs, which Orthanc silently ignores beside `PythonScript`."""
        loaded, section = (
            self._orthanc_config.get("PythonScript"),
            self._orthanc_config.get("Python"),
        )
        named = section.get("Path") if isinstance(section, dict) else None
        if not loaded or not named or loaded == named:
            return ""
        if Path(str(loaded)).name != SCRIPT.name:
            raise CommandError(
                f"Orthanc ignores Python.Path ({named}), and any access filter in it, because "
                f"PythonScript is set too ({loaded}). Keep one script, and begin it with the "
                "lines that `orthanc-cbir config` prints."
            )
        return f"; our PythonScript also runs {named}, which Python.Path names"

    def _folder(self) -> str:
        folder = self._settings.DataDirectory or (self._data and self._data / "cbir")
        if folder is None:
            return self._default_folder()
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            raise CommandError(f"This user cannot write in {existing}.")
        free = shutil.disk_usage(existing).free / 1e9
        return f"{folder}, with {free:.0f} GB free, {_contents(folder)}"

    def _default_folder(self) -> str:
        """Checks the diagnoses beside Orthanc's database, or else where `serve` keeps them."""
        folders = [DEFAULT_DATA / "cbir"]
        if self._config:
            storage = self._orthanc_config.get("StorageDirectory", "OrthancStorage")
            storage = self._orthanc_config.get("IndexDirectory", storage)
            folders.insert(0, self._config.parent / str(storage) / "cbir")
        for folder in filter(os.path.isdir, folders):
            if not os.access(folder, os.R_OK | os.X_OK):
                break
            return f"{folder}, with {_contents(folder)}"
        return "beside Orthanc's database; only Orthanc's user, or --url, can check the diagnoses"

    def _codecs(self) -> str:
        for syntax in _SYNTAXES:
            if not (decoder := get_decoder(syntax)).is_available:
                raise CommandError(f"{syntax.name}: {'; '.join(decoder.missing_dependencies)}")
        return "JPEG, JPEG-LS, JPEG 2000, HTJ2K and RLE"

    def _network(self) -> str:
        if warning := self._settings.method_warning:
            raise CommandError(f"{warning}.")
        method = self._settings.method
        if method.training_images:
            return f"{method.name} needs no weights: it is trained on the archive"
        encoder = method.encoder(self._settings.compute)
        pictures = check_pictures()[:1] * encoder.batch
        encoder.describe(pictures)
        began = time.perf_counter()
        encoder.describe(pictures)
        rate = len(pictures) / (time.perf_counter() - began)
        return f"{encoder.runtime}, {rate:.0f} images a second"

    def _installed_orthanc(self) -> str:
        return f"{find_orthanc().binary} has the Python plugin; give --url to check one that runs"

    def _running_orthanc(self) -> str:
        client = connect(self._url or "", self._user)
        code, status = poll(
            lambda: client.call("GET", "/cbir/status"),
            until=lambda response: not _is_starting(response[1]),
            seconds=_START_SECONDS,
        )
        if code == 404:
            raise CommandError(
                "It does not load the plugin. Add what `orthanc-cbir config` prints."
            )
        if code != 200 or status["Problem"]:
            raise CommandError(status.get("Problem") or status.get("Message") or f"HTTP {code}")
        picture = base64.b64encode(cv2.imencode(".png", check_pictures()[0])[1].tobytes()).decode()
        code, answer = client.call("POST", "/cbir/search", {"Like": [{"Image": picture}]})
        if code != 200:
            raise CommandError(f"A search fails: {answer.get('Message', f'HTTP {code}')}")
        counts = ("Indexed", "Pending", "Skipped", "Failed")
        counted = ", ".join(f"{status[n]:,} {n.lower()}" for n in counts)
        return f"a search works; {counted}{look_up_advice(client)}"


def look_up_advice(client: Client) -> str:
    """Time the look-up of an instance beside that of a patient, and advise if it is slow."""
    with suppress(CommandError):  # an access filter may refuse the question
        instance, patient = (
            min(timeit.repeat(partial(client.call, "GET", route), number=1, repeat=3))
            for route in (f"/instances/{_ABSENT}", f"/patients/{_ABSENT}")
        )
        if (longer := 1000 * (instance - patient)) > _SLOW_LOOK_UP_MS:
            return (
                f". Orthanc takes {longer:.0f} ms to look up an instance, which slows every "
                "picture, and searches under an access filter. On SQLite an index mends that: stop "
                "Orthanc, back up its file `index`, and run on it `CREATE INDEX PublicTypeIndex ON "
                "Resources(publicId, resourceType)`"
            )
    return ""


def _contents(folder: Path) -> str:
    count = check_store(folder)
    if not (folder / STORE).exists():
        return "no diagnoses' file yet; only --url can tell whether Orthanc expects one"
    return f"{count:,} diagnoses, reports and findings"


def _is_starting(status: dict[str, Any]) -> bool:
    return status.get("Message") == STARTING or status.get("Problem") == LOADING
