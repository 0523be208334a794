"""The `PythonScript` that Orthanc loads, or that a site's own script runs with `runpy.run_path`.

The package beside this file is loaded by its path. Putting our environment on `sys.path` instead
would offer Orthanc's own interpreter wheels that were built for another.
"""

import importlib.util
import sys
from pathlib import Path

_specification = importlib.util.spec_from_file_location(
    "orthanc_cbir_host", Path(__file__).with_name("__init__.py")
)
assert _specification is not None and _specification.loader is not None
_host = sys.modules[_specification.name] = importlib.util.module_from_spec(_specification)
_specification.loader.exec_module(_host)

importlib.import_module("orthanc_cbir_host.plugin").Plugin()
