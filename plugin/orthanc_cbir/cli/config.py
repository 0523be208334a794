"""`orthanc-cbir config`"""

import json

import typer

from orthanc_cbir.cli.configuration import SCRIPT, plugin_settings

_HINTS = """
Add these settings to Orthanc's configuration, or save them as a file of their own in its
configuration folder, and restart Orthanc.
- Orthanc must load its Python plugin (on Debian and Ubuntu, the package orthanc-python).
- The user that Orthanc runs as must be able to read the script and run the interpreter.
- Orthanc takes one PythonScript. If it has one already, keep yours, and begin it with:
    import runpy
    runpy.run_path({script!r})"""


def config() -> None:
    """Print what to add to an existing Orthanc's configuration."""
    typer.echo(json.dumps(plugin_settings(), indent=2))
    typer.echo(_HINTS.format(script=str(SCRIPT)), err=True)
