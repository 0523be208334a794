"""The install tests borrow our environment's libraries, so they would miss an undeclared one."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.test_layout import ROOT, imported


def normalised(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, each in project["optional-dependencies"].items() if name != "test"]
    declared = {normalised(each) for group in (project["dependencies"], *extras) for each in group}
    ours = {"cbir_core", "orthanc_cbir", "orthanc"}
    foreign = (imported("cbir_core") | imported("plugin")) - sys.stdlib_module_names - ours
    providers = packages_distributions()
    assert not {
        name
        for name in foreign
        if declared.isdisjoint(map(normalised, providers.get(name, [name])))
    }
