"""The report's figures, each as the address of an SVG picture."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbir_core.evaluation.codes import Locality, Threshold
from cbir_core.evaluation.metrics import RECALLS, Quality


def curves(title: str, qualities: Mapping[object, Quality], label: str = "{}") -> str:
    axes = _axes(title, "Recall", "Precision")
    for key, quality in qualities.items():
        axes.plot(RECALLS, quality.curve, label=label.format(key))
    axes.set_xlim(0, 1)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize="small")
    return _address(axes)


def thresholds(title: str, by_threshold: Mapping[float, Threshold], part: str) -> str:
    named = {f"t = {t:g}, {at.maps} maps": getattr(at, part) for t, at in by_threshold.items()}
    return curves(title, dict(named.items()))


def null_map(nulls: list[float]) -> str:
    axes = _axes("Null utilisation of the 512 maps", "Map, in its row", "First map of the row")
    image = axes.imshow(
        np.reshape(nulls, (16, 32)), vmin=0, vmax=1, extent=(0, 32, 512, 0), aspect="auto"
    )
    axes.figure.colorbar(image, label="Share of images with no activation")
    return _address(axes)


def locality(found: Locality, bits: int) -> str:
    title = f"{bits} bits: correlation {found.correlation:.2f}"
    axes = _axes(title, "Euclidean distance", "Hamming distance")
    axes.scatter(found.euclidean, found.hamming, s=5, alpha=0.6, linewidths=0)
    return _address(axes)


def _axes(title: str, across: str, up: str) -> Axes:
    figure = Figure(figsize=(4.4, 3.2))
    figure.subplots_adjust(left=0.15, bottom=0.15, right=0.93, top=0.9)
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.set_title(title, fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _address(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(svg := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
