"""The retrieval methods, each of which ties one kind of features to one kind of codes."""

from collections.abc import Mapping
from typing import Any

from cbir_core.methods.method import Encoder, Method
from cbir_core.methods.vgg16_fft import Vgg16Fft

__all__ = ["Encoder", "Method", "Vgg16Fft", "method_of"]


def method_of(recipe: Mapping[str, Any]) -> Method | None:
    """The method that has this recipe, if this release has one."""
    method = Vgg16Fft()
    return method if method.recipe.items() <= recipe.items() else None
