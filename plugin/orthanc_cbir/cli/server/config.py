"""`orthanc-cbir config`"""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from orthanc_cbir.cli.server.configuration import SCRIPT, Configuration, plugin_settings

OHIF_SCRIPT = SCRIPT.parents[1] / "web" / "ohif.js"

_HINTS = """
Add these settings to Orthanc's configuration, or save them as a file of their own in its
configuration folder, and restart Orthanc.
- Orthanc must load its Python plugin (on Debian and Ubuntu, the package orthanc-python).
- The user that Orthanc runs as must be able to read the script and run the interpreter.
- Orthanc does not start if a key is in two of its files. Debian's python.json has a PythonScript
  that names sample.py: remove that line first. Merge other such sections by hand.
- --explorer2 and --ohif add our button to those viewers. Links to Stone need no setting.
- An OHIF that has a configuration script already gets the button by appending this to it:
    {ohif}
- A script of yours that Python.Path names can stay there: ours runs it.
- Orthanc takes one PythonScript. If it has one already, keep yours, and begin it with:
    import runpy
    runpy.run_path({script!r})"""

_SEARCH, _ADMINISTER = "all|view", "admin-permissions"
_PERMISSION = re.compile(r"[^|\s]+")


def _permission(name: str) -> str:
    """Refuses what the plugin would read as several permissions, or as needing none."""
    if not _PERMISSION.fullmatch(name):
        raise typer.BadParameter("Give the name of one permission, such as share.")
    return name


def _permission_option(action: str) -> Any:
    help_text = f"With --authorization, who may {action}, besides all and {_ADMINISTER}."
    return typer.Option(callback=_permission, metavar="NAME", help=help_text)


def config(
    explorer2: Annotated[
        bool, typer.Option("--explorer2", help="Add our buttons to Orthanc Explorer 2.")
    ] = False,
    ohif: Annotated[
        bool, typer.Option("--ohif", help="Add our button to Orthanc's OHIF plugin.")
    ] = False,
    authorization: Annotated[
        bool,
        typer.Option("--authorization", help="Add our routes to Orthanc's authorization plugin."),
    ] = False,
    write_permission: Annotated[
        str, _permission_option("write diagnoses and findings")
    ] = "cbir-diagnose",
    report_permission: Annotated[str, _permission_option("send reports")] = "cbir-report",
    erase_permission: Annotated[str, _permission_option("erase records")] = "cbir-erase",
    weights: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder that `weights` has filled."),
    ] = None,
) -> None:
    """Print what to add to an existing Orthanc's configuration."""
    # Only on request, since a site's own files may hold these sections already.
    settings = plugin_settings()
    if explorer2:
        buttons = {level: [_button(level)] for level in ("study", "series", "instance")}
        settings["OrthancExplorer2"] = {"UiOptions": {"CustomButtons": buttons}}
    if ohif:
        settings["OHIF"] = {"DataSource": "dicom-web", "UserConfiguration": str(OHIF_SCRIPT)}
    if authorization:
        settings["Authorization"] = _rules(write_permission, report_permission, erase_permission)
    if weights:
        settings["Cbir"]["Weights"] = str(weights.absolute())
    typer.echo(json.dumps(settings, indent=2))
    typer.echo(_HINTS.format(script=str(SCRIPT), ohif=OHIF_SCRIPT), err=True)


def _rules(*permissions: str) -> Configuration:
    """The authorization plugin's section, given the permissions to write, send reports and erase.

    Its own patterns cover our routes under a study, series or instance. It refuses users whatever
    no pattern matches.
    """
    write, report, erase = (f"all|{name}|{_ADMINISTER}" for name in permissions)
    return {
        "CheckedLevel": "studies",
        "UncheckedFolders": ["/cbir/app/"],
        "UncheckedResources": ["/cbir/app", "/cbir/slash.js", "/auth/user/profile"],
        "ExtraPermissions": [
            ["post", "^/cbir/(search|slices|values|handout)$", _SEARCH],
            ["get", "^/cbir/(status|permissions|openapi[.]json)$", _SEARCH],
            ["get", "^/cbir/(diagnoses|findings)/.+$", _SEARCH],
            ["put", "^/cbir/(diagnoses|findings)/.+$", write],
            ["post", "^/cbir/(diagnoses|findings)(/.+)?$", write],
            ["post", "^/cbir/reports(/merge-patient)?$", report],
            ["delete", "^/cbir/(diagnoses|findings|reports)/.+$", erase],
            ["get", "^/cbir/admin/.+$", _ADMINISTER],
            ["post", "^/cbir/admin/.+$", _ADMINISTER],
            ["delete", "^/cbir/admin/.+$", _ADMINISTER],
        ],
    }


def _button(level: str) -> Configuration:
    return {
        "Id": f"cbir-{level}",
        "HttpMethod": "GET",
        "Tooltip": "Find similar cases",
        "Icon": "bi bi-search",
        "Target": "_blank",
        # From ui/app/, and relative so that it holds behind a proxy.
        "Url": f"../../cbir/app/?{level.capitalize()}={{UUID}}",
    }
