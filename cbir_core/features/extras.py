"""The optional parts of the installation, and what to tell a user who lacks one."""

import shlex
import sys
from importlib.util import find_spec
from typing import Literal

from cbir_core.features.weights import WeightsError

Extra = Literal["gpu", "dinov2", "evaluate"]
_MODULES = {
    "gpu": ("torch", "torchvision"),
    "dinov2": ("torch", "torchvision", "timm"),
    "evaluate": ("jinja2", "matplotlib"),
}
_NEEDED_BY: dict[str, Extra] = {"vgg16-dinov2": "dinov2"}


class MissingExtra(WeightsError):
    """The libraries that would run the weights are not installed."""


def is_installed(extra: Extra) -> bool:
    """Look for the extra's libraries without importing them, which takes seconds."""
    return all(map(find_spec, _MODULES[extra]))


def lacking_for(method: str) -> Extra | None:
    """The extra that the method of this name needs, if it is not installed."""
    extra = _NEEDED_BY.get(method)
    return extra if extra and not is_installed(extra) else None


def how_to_install(extra: Extra) -> str:
    command = f"{shlex.quote(sys.executable)} -m pip install '.[{extra}]'"
    return f"the extra `{extra}` is not installed: run {command} in the project's folder"
