"""Builds the configuration that `serve` hands to Orthanc."""

import contextlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import json5

from cbir_core.files import write_atomically
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.server.orthanc import Installation

Configuration = dict[str, Any]

_PACKAGE = Path(__file__).resolve().parents[2]
SCRIPT = _PACKAGE / "host" / "orthanc_cbir_script.py"
_LARGEST_SIBLING = 1 << 17
_WANTED_OF_SIBLINGS = re.compile(rb'"(Python|PythonScript|IndexDirectory|StorageDirectory)"')
_VARIABLE = re.compile(r"""\$\{(?P<name>[^:}]*)(:-(?P<quote>["']?)(?P<default>.*?)(?P=quote))?\}""")

# Settings that hold a path or a list of paths, by section. The merged configuration is written to
# another folder than the user's file, which would change what a relative path means.
_PATHS = {
    None: (
        "DicomTlsCertificate",
        "DicomTlsPrivateKey",
        "DicomTlsTrustedCertificates",
        "ExternalDictionaries",
        "HttpsCACertificates",
        "IndexDirectory",
        "LuaScripts",
        "Plugins",
        "PythonScript",
        "SslCertificate",
        "SslTrustedClientCertificates",
        "StorageDirectory",
        "TemporaryDirectory",
    ),
    "Cbir": (
        "DaskCaFile",
        "DaskCertificate",
        "DataDirectory",
        "EngineCaFile",
        "OrthancCaFile",
        "OrthancClientCertificate",
        "Python",
        "Weights",
    ),
    "Python": ("Path",),
    "Worklists": ("Database",),
}


def plugin_settings() -> Configuration:
    """What any Orthanc needs in order to run this installation of the plugin."""
    # Resolving the interpreter's link would lead out of its virtual environment.
    return {"PythonScript": str(SCRIPT), "Cbir": {"Python": sys.executable}}


def read_overlay(file: Path) -> Configuration:
    """A user's Orthanc configuration, with its relative paths anchored at the file."""
    overlay = _read(file)
    folder = file.absolute().parent
    for name, keys in _PATHS.items():
        section = overlay if name is None else overlay.get(name)
        if isinstance(section, dict):
            section.update({key: _anchor(section[key], folder) for key in keys if key in section})
    return overlay


def read_section(file: Path) -> object:
    """The `Cbir` section of a user's configuration."""
    overlay = read_overlay(file)
    if "Cbir" not in overlay:
        raise CommandError(f'{file} has no "Cbir" section, spelt so.')
    return overlay["Cbir"]


def read_with_sibling_files(file: Path) -> Configuration:
    """A user's configuration, laid over those in its folder that name scripts or storage."""
    merged: Configuration = {}
    for sibling in sorted(file.absolute().parent.glob("*.json")):
        # Such as a file of passwords, which only Orthanc's user may read.
        with contextlib.suppress(CommandError, OSError):
            small = sibling.stat().st_size <= _LARGEST_SIBLING
            if small and _WANTED_OF_SIBLINGS.search(sibling.read_bytes()):
                merged = _merge(merged, read_overlay(sibling))
    return _merge(merged, read_overlay(file))


def build_configuration(
    installation: Installation,
    data: Path,
    http_port: int | None,
    dicom_port: int | None,
    overlay: Configuration,
) -> Configuration:
    """The defaults, with all state under `data`, then `overlay`, then the ports that are given."""
    data = data.absolute()
    state = {
        "StorageDirectory": str(data / "storage"),
        "Cbir": {"DataDirectory": str(data / "cbir")},
    }
    ports = {"HttpPort": http_port, "DicomPort": dicom_port}
    chosen = {key: port for key, port in ports.items() if port is not None}
    configuration = _defaults()
    for layer in (plugin_settings(), state, overlay, chosen):
        configuration = _merge(configuration, layer)
    _check_types(configuration)
    _check_access(configuration)
    configuration["Plugins"] = _plugins(installation, configuration.get("Plugins", []))
    return configuration


def write_configuration(configuration: Configuration, file: Path) -> None:
    """Writes it readable by its owner alone, since it may hold passwords."""
    file.unlink(missing_ok=True)  # or a link in its place would be followed
    write_atomically(file, json.dumps(configuration, indent=2, ensure_ascii=False))


def _defaults() -> Configuration:
    in_wheel = _PACKAGE / "orthanc.json"
    return _read(in_wheel if in_wheel.exists() else _PACKAGE.parents[1] / "orthanc.json")


def _read(file: Path) -> Configuration:
    try:
        configuration = json5.loads(_VARIABLE.sub(_expanded, file.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise CommandError(f"{file} is not UTF-8. Save it as that.") from None
    except ValueError as error:
        cause = str(error).replace("<string>:", "line ")
        raise CommandError(f"{file} is not valid JSON: {cause}") from error
    if not isinstance(configuration, dict):
        raise CommandError(f"{file} must hold one JSON object, as Orthanc's configuration does.")
    return configuration


def _expanded(variable: re.Match[str]) -> str:
    """Expands environment variables as Orthanc does: in the text, before it is read as JSON."""
    return os.environ.get(variable["name"], variable["default"] or "")


def _anchor(value: object, folder: Path) -> object:
    if isinstance(value, list):
        return [_anchor(item, folder) for item in value]
    if isinstance(value, str) and value:
        return str(folder / value)
    return value


def _merge(base: Configuration, layer: Configuration) -> Configuration:
    merged = dict(base)
    for key, value in layer.items():
        both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_sections else value
    return merged


def _plugins(installation: Installation, added: list[str]) -> list[str]:
    """Merges the lists of plugins. The user's copy replaces ours, as none may load twice."""
    names = set()
    for path in map(Path, added):
        names |= {file.name for file in path.iterdir()} if path.is_dir() else {path.name}
    return [str(plugin) for plugin in installation.plugins if plugin.name not in names] + added


def _check_types(configuration: Configuration) -> None:
    """Checks the types of the settings that `serve` itself reads; Orthanc checks the rest."""
    for key in ("HttpPort", "DicomPort"):
        port = configuration[key]
        if type(port) is not int or not 0 < port < 65536:
            raise CommandError(f'"{key}" must be a number from 1 to 65535, not {port!r}.')
    for key in ("RemoteAccessAllowed", "AuthenticationEnabled"):
        if not isinstance(configuration.get(key, False), bool):
            raise CommandError(f'"{key}" must be true or false, without quotes.')
    for key in ("Cbir", "Python", "RegisteredUsers"):
        if not isinstance(configuration.get(key, {}), dict):
            raise CommandError(f'"{key}" must be a JSON object.')
    plugins = configuration.get("Plugins", [])
    if not isinstance(plugins, list) or not all(isinstance(item, str) for item in plugins):
        raise CommandError('"Plugins" must be a list of paths.')


def _check_access(configuration: Configuration) -> None:
    if not configuration["RemoteAccessAllowed"]:
        return
    # Left unset, Orthanc turns authentication on together with remote access.
    if not configuration.get("AuthenticationEnabled", True):
        raise CommandError(
            '"RemoteAccessAllowed" is on and "AuthenticationEnabled" is off, which would show '
            'every patient to the whole network. Turn authentication on and list "RegisteredUsers".'
        )
    users = configuration.get("RegisteredUsers")
    if not users or not all(users.values()):
        raise CommandError(
            '"RemoteAccessAllowed" is on, so "RegisteredUsers" must list at least one user, each '
            "with a password. With none, Orthanc accepts a password that everybody knows."
        )
