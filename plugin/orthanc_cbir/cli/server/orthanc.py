"""Finds an Orthanc and its plugins on this machine."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from orthanc_cbir.cli.errors import CommandError

PYTHON_PLUGIN = "OrthancPython"
DICOMWEB_PLUGIN = "OrthancDicomWeb"

# Debian installs Orthanc outside an ordinary user's PATH.
_SYSTEM_BINARIES = ("/usr/local/sbin", "/usr/sbin")
_SYSTEM_PLUGINS = (
    "/usr/local/share/orthanc/plugins",
    "/usr/share/orthanc/plugins",
    "/usr/share/orthanc/plugins-available",
    "/usr/lib64/orthanc",
    "/usr/lib/orthanc",
)
_CHECKOUT = Path(__file__).resolve().parents[4]
_UNPACKED = _CHECKOUT / ".cache" / "orthanc" / "native" / "bin"


@dataclass(frozen=True)
class Installation:
    """An Orthanc executable, with its Python plugin and, where present, DICOMweb."""

    binary: Path
    plugins: list[Path]


def find_orthanc(binary: Path | None = None) -> Installation:
    """The Orthanc at `binary`; by default an installed one, or the one that `make` unpacked."""
    candidates = _binaries() if binary is None else [_executable(binary)]
    if not candidates:
        raise CommandError(
            "Orthanc was not found. On Debian or Ubuntu, 'make install' fetches it. Elsewhere, "
            "install Orthanc with its Python plugin and name it with --orthanc."
        )
    for candidate in candidates:
        if python := _find_plugin(PYTHON_PLUGIN, candidate):
            dicomweb = _find_plugin(DICOMWEB_PLUGIN, candidate)
            return Installation(candidate, [python, dicomweb] if dicomweb else [python])
    raise CommandError(
        f"{candidates[0]} has no Python plugin. Install it (the package orthanc-python), or put "
        f"lib{PYTHON_PLUGIN}.so in {_plugin_folders(candidates[0])[0]}."
    )


def _executable(binary: Path) -> Path:
    found = shutil.which(binary.absolute()) or shutil.which(binary)
    if found is None:
        raise CommandError(f"{binary} is not an executable file. Name the Orthanc program itself.")
    return Path(found).absolute()


def _binaries() -> list[Path]:
    folders = [*os.get_exec_path(), *_SYSTEM_BINARIES, str(_UNPACKED)]
    found = (shutil.which("Orthanc", path=folder) for folder in folders)
    return [Path(binary).absolute() for binary in found if binary]


def _plugin_folders(binary: Path) -> list[Path]:
    """Where to look for plugins.

    Those beside the binary come first: the system's were built for another Orthanc.
    """
    folder = binary.resolve().parent
    return [folder.parent / "plugins", folder / "plugins", folder, *map(Path, _SYSTEM_PLUGINS)]


def _find_plugin(name: str, binary: Path) -> Path | None:
    for folder in _plugin_folders(binary):
        for suffix in (".so", ".dylib"):
            if (plugin := folder / f"lib{name}{suffix}").is_file():
                return plugin
    return None
