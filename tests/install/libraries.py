"""The libraries that a plain `pip install` brings, found among those of our own environment."""

import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"


def plain_install(**markers):
    """The project's dependencies and theirs, by name. `markers` describe another Python."""

    def needed(requirements, extra=""):
        needs = map(Requirement, requirements or [])
        return [n for n in needs if not n.marker or n.marker.evaluate({**markers, "extra": extra})]

    waiting = needed(tomllib.loads(PROJECT.read_text())["project"]["dependencies"])
    found, seen = {}, set()
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        found[name] = distribution(name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += needed(found[name].requires, extra)
    return found


def link_plain_install(site_packages):
    """Give another environment those libraries and no others, without copying a gigabyte."""
    for library in plain_install().values():
        for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (site_packages / name).exists():
                (site_packages / name).symlink_to(library.locate_file(name))
