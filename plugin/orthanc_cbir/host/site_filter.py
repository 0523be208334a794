"""Finds out whether the site has an HTTP request filter of its own.

Orthanc does not tell, so whatever could have registered one is read. What cannot be read
counts as a filter.
"""

from __future__ import annotations

import gc
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import FunctionType

_LUA_SIGNS = re.compile(rb"IncomingHttpRequestFilter|\b(dofile|loadfile)\b|\brequire\s*[(\"']")
_PYTHON_SIGN = b"RegisterIncomingHttpRequestFilter"
# Plugins of the Orthanc project that are not made to admit callers by their address.
_KNOWN_PLUGINS = re.compile(
    r"explorer\.js|python|authorization|dicom-web|gdcm|ohif|volview|stl|wsi|neuro|tcia|indexer"
    r"|orthanc-explorer-2|stone-webviewer|stone-rtviewer|web-viewer|osimis[ -]web[ -]viewer"
    r"|transfers|serve-folders|(orthanc-)?worklists|housekeeper|delayed-deletion|connectivity-checks"
    r"|multitenant-dicom|advanced-storage|(orthanc-)?pixels-masker"
    r"|(postgresql|mysql|odbc)-(index|storage)|(aws s3|azure blob|google cloud) storage",
    re.IGNORECASE,
)


def find_filter(lua_scripts: Iterable[Path], plugins: Iterable[str]) -> str | None:
    """Names the script or plugin that holds, or may hold, a request filter."""
    for script in lua_scripts:
        try:
            if _LUA_SIGNS.search(script.read_bytes()):
                return f"the Lua script {script.name}"
        except OSError:
            return f"the Lua script {script.name}"
    for source in _python_sources():
        try:
            if _PYTHON_SIGN in source.read_bytes():
                return f"the Python script {source.name}"
        except OSError:
            return f"the Python script {source.name}"
    for plugin in plugins:
        if not _KNOWN_PLUGINS.fullmatch(plugin):
            return f"the plugin {plugin}"
    return None


def has_own_routes() -> bool:
    """Whether a script of the site's answers routes, which may be Orthanc's own for a study."""
    try:
        return any(b"RegisterRestCallback" in source.read_bytes() for source in _python_sources())
    except OSError:
        return True


def _python_sources() -> set[Path]:
    """The files of all modules, and of all living functions, such as those that `runpy` made."""
    names = {
        getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.copy().values()
    }
    names |= {item.__code__.co_filename for item in gc.get_objects() if type(item) is FunctionType}
    paths = (Path(name) for name in names if isinstance(name, str))
    ours = Path(__file__).parent
    return {p for p in paths if p.suffix in (".py", ".pyc") and p.parent != ours and p.is_file()}
