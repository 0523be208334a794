"""The `PythonScript` that Orthanc loads, or that a site's own script runs with `runpy.run_path`.

The package beside this file is loaded by its path. Putting our environment on `sys.path` instead
would offer Orthanc's own interpreter wheels that were built for another.
"""

import importlib.util
import sys
from pathlib import Path

_PACKAGE = "orthanc_cbir_host"


def _load() -> None:
    ours = Path(__file__)
    specification = importlib.util.spec_from_file_location(_PACKAGE, ours.with_name("__init__.py"))
    assert specification is not None and specification.loader is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(sys.modules[_PACKAGE])
    importlib.import_module(f"{_PACKAGE}.plugin").Plugin()
    importlib.import_module(f"{_PACKAGE}.site_script").run_displaced_script(ours)


# A script that we run may itself begin by running us.
if _PACKAGE not in sys.modules:
    _load()
