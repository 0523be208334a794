"""Which part may import which."""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def imported(folder, feature_version=None):
    """The top-level names of all absolute imports under `folder`."""
    names = set()
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(), feature_version=feature_version)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    assert names
    return {name.partition(".")[0] for name in names}


def test_the_core_knows_nothing_of_orthanc():
    assert not imported("cbir_core") & {"orthanc", "orthanc_cbir"}


def test_the_host_needs_only_the_standard_library_of_an_old_python():
    assert imported("plugin/orthanc_cbir/host", (3, 8)) - sys.stdlib_module_names == {"orthanc"}


def test_only_the_host_runs_inside_orthanc():
    for part in "engine", "cli":
        assert "orthanc" not in imported(f"plugin/orthanc_cbir/{part}")


ENGINE_ORDER = [
    *("__main__", "app", "api", "search", "learning", "text", "records", "indexing"),
    *("workers", "orthanc", "database", "clean_stop", "inbox", "settings", "background", "errors"),
]


def test_the_engines_imports_run_one_way():
    engine = ROOT / "plugin/orthanc_cbir/engine"
    files = [file for file in engine.rglob("*.py") if file != engine / "__init__.py"]
    parts = {file: file.relative_to(engine).parts[0].removesuffix(".py") for file in files}
    assert set(parts.values()) == set(ENGINE_ORDER)
    for file, part in parts.items():
        allowed = ENGINE_ORDER[ENGINE_ORDER.index(part) :]
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for package, *path in ((base + alias.name).split(".") for alias in node.names):
                    if package == "orthanc_cbir":
                        assert path[0] == "engine" and path[1] in allowed, f"{file} imports {path}"
