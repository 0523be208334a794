"""The retrieval methods, each of which ties one kind of features to one kind of codes."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from cbir_core.methods.fisher_pq import FisherPq
from cbir_core.methods.method import Encoder, Method
from cbir_core.methods.vgg16_dinov2 import Vgg16Dinov2
from cbir_core.methods.vgg16_fft import Vgg16Fft
from cbir_core.methods.vgg16_fft_paper import Vgg16FftPaper

__all__ = [
    "NAMES",
    "Encoder",
    "FisherPq",
    "Method",
    "Name",
    "Vgg16Dinov2",
    "Vgg16Fft",
    "Vgg16FftPaper",
    "method_named",
    "method_of",
]

Name = Literal["vgg16-fft", "vgg16-fft-paper", "fisher-pq", "vgg16-dinov2"]
NAMES: tuple[Name, ...] = get_args(Name)


def method_named(name: str, threshold: float = 0.25, bits: int = 128) -> Method:
    """`threshold` and `bits` are for the paper's method alone."""
    methods: list[Method] = [Vgg16Fft(), Vgg16FftPaper(threshold, bits), FisherPq(), Vgg16Dinov2()]
    return {method.name: method for method in methods}[name]


def method_of(recipe: Mapping[str, Any]) -> Method | None:
    """The method that can search an index of this recipe: its own, or an earlier version's."""
    if recipe.get("method") not in NAMES:
        return None
    method = method_named(recipe["method"], recipe.get("threshold", 0), recipe.get("bits", 0))
    ours: dict[str, Any] = dict(method.recipe)
    is_known = recipe.get("version", 0) <= ours.pop("version")
    return method if is_known and ours.items() <= recipe.items() else None
