"""Runs the site's `Python.Path` script, which Orthanc ignores beside our `PythonScript`."""

from __future__ import annotations

import importlib.util
import json
import sys
from pathlib import Path

import orthanc

_KEEP_ALIVE: list[object] = []
"""Orthanc holds no reference to some of a script's callbacks."""


def run_displaced_script(ours: Path) -> None:
    """Runs the script that `Python.Path` names, if our `PythonScript` has displaced it.

    If that script fails, so does Orthanc's start, as without us: it may hold a filter.
    """
    configuration = json.loads(orthanc.GetConfiguration())
    loaded, named = configuration.get("PythonScript"), configuration.get("Python", {}).get("Path")
    if not loaded or not named:
        return
    # As the Python plugin takes them: from the working directory.
    script = Path(named).absolute()
    if not ours.samefile(loaded) or ours.samefile(script):
        return
    orthanc.LogWarning(f"CBIR: Running {script}, which Python.Path names, after our PythonScript.")
    specification = importlib.util.spec_from_file_location(script.stem, script)
    if specification is None or specification.loader is None:
        raise ImportError(f"Python.Path must name a .py file, not {script}.")
    module = importlib.util.module_from_spec(specification)
    sys.modules.setdefault(script.stem, module)
    _KEEP_ALIVE.append(module)
    sys.path.insert(0, str(script.parent))
    specification.loader.exec_module(module)
