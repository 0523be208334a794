"""VGG-16 at three quarters of the work: early 3 × 3 convolutions become a 3 × 1 and a 1 × 3.

The vertical one keeps the directions that matter most for what the layer really sees. The
horizontal one is then fitted to what the whole network gives, and so also mends the errors of the
layers before it. Only drawn pictures are used.
"""

from collections.abc import Callable

import numpy as np
import scipy.fft

from cbir_core.arrays import Arrays, Floats, Positions
from cbir_core.features.cache import cached_arrays
from cbir_core.features.network import BLOCKS, IMAGENET_DEVIATION, IMAGENET_MEAN, as_rgb
from cbir_core.features.phantoms import phantom

_VERSION = 1
"""Goes up whenever `factor` would give other factors."""
RANKS = {2: 32, 5: 64, 7: 96, 10: 128, 12: 192, 14: 256}
"""By layer, the number of maps between its vertical and horizontal convolutions. Later layers
would lose too much, and the first is cheap."""

_PICTURES, _SIDE = 48, 96
_MOST_SAMPLES = 25_000
_ROUNDS = 4
_RIDGE = 1e-4
_RANGE_SHARE = 0.6
"""The int8 range, as a share of the largest value seen. Clipping the rare values above it costs
less than coarser steps would."""
_NEIGHBOURS = np.linalg.cholesky(np.array([[1, 0.5, 0.2], [0.5, 1, 0.5], [0.2, 0.5, 1]], "f4"))
"""A root of the correlation between activations that lie side by side."""

Convolve = Callable[[Floats, Floats], Floats]
"""Convolves (images, maps, rows, columns) with a kernel, padding with zeros to keep the size."""


def cached_factors(tensors: dict[str, Floats], convolve: Convolve) -> Arrays:
    """Return the factors from the cache if possible: fitting takes seconds and a gigabyte."""
    return cached_arrays(f"vgg16-factors-{_VERSION}", lambda: factor(tensors, convolve))


def factor(tensors: dict[str, Floats], convolve: Convolve) -> Arrays:
    """Fit `vertical`, the `range` of its output, `horizontal` and `bias` for each of `RANKS`."""
    pictures = np.stack([as_rgb(phantom(number, _SIDE)) for number in range(_PICTURES)])
    true = ours = ((pictures - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(0, 3, 1, 2)
    factors: Arrays = {}
    for block in BLOCKS[:3]:
        for layer in block:
            kernel, bias = tensors[f"features.{layer}.weight"], tensors[f"features.{layer}.bias"]
            true = convolve(true, kernel)
            true += bias[:, None, None]
            if layer in RANKS:
                parts, ours = _factor_layer(kernel, RANKS[layer], ours, true, convolve)
                factors |= {f"{layer}.{name}": part for name, part in parts.items()}
            else:
                ours = true
            true, ours = np.maximum(true, 0, out=true), np.maximum(ours, 0, out=ours)
        true, ours = _pooled(true), _pooled(ours)
    return factors


def _factor_layer(
    kernel: Floats, rank: int, inputs: Floats, wanted: Floats, convolve: Convolve
) -> tuple[Arrays, Floats]:
    """Fit factors that turn `inputs` into `wanted`. Return them, and their actual output."""
    count = wanted[:, 0].size
    places = np.unravel_index(
        np.random.RandomState(0).permutation(count)[:_MOST_SAMPLES], wanted[:, 0].shape
    )
    columns = _neighbourhoods(inputs, places, down=1)
    # A few bright edges would otherwise outweigh all the soft tissue.
    energy = np.square(columns).sum(axis=1, keepdims=True)
    weights = 1 / np.sqrt(energy + energy.mean() / 2)
    vertical = _vertical(kernel, rank, (columns - columns.mean(axis=0)) * weights)
    between = convolve(inputs, vertical)

    rows = np.hstack([_neighbourhoods(between, places, across=1), np.ones_like(weights)])
    targets = wanted[places[0], :, places[1], places[2]]
    solution = _regression(rows * weights, targets * weights)
    horizontal, bias = solution[:-1].T.reshape(len(kernel), rank, 1, 3), solution[-1]
    outputs = convolve(between, horizontal)
    outputs += bias[:, None, None]
    largest = np.array(_RANGE_SHARE * max(between.max(), -between.min()), np.float32)
    return {"vertical": vertical, "range": largest, "horizontal": horizontal, "bias": bias}, outputs


def _vertical(kernel: Floats, rank: int, columns: Floats) -> Floats:
    filters = np.einsum("xk,omyx->okmy", _NEIGHBOURS, kernel).reshape(3 * len(kernel), -1)
    variances, axes = np.linalg.eigh(filters @ (columns.T @ columns) @ filters.T)
    # Half whitened and then mixed, all maps have about one range, and lose equally little to int8.
    axes = axes[:, -rank:] * (variances[-rank:] / variances[-1]) ** -0.25
    mixed = scipy.fft.dct(axes, norm="ortho")
    return np.asarray(mixed.T @ filters, np.float32).reshape(rank, -1, 3, 1)


def _regression(rows: Floats, targets: Floats) -> Floats:
    """Least squares, except that any negative value will do where ReLU cuts the target off."""
    gram = (rows.T @ rows).astype(np.float64)
    inverse = np.linalg.inv(gram + _RIDGE * np.diag(gram.diagonal()))
    solution: Floats = (inverse @ (rows.T @ targets)).astype(np.float32)
    for _ in range(_ROUNDS):
        relaxed = np.where(targets > 0, targets, np.minimum(rows @ solution, 0))
        solution = (inverse @ (rows.T @ relaxed)).astype(np.float32)
    return solution


def _neighbourhoods(
    maps: Floats, places: tuple[Positions, ...], *, down: int = 0, across: int = 0
) -> Floats:
    """(places, maps × 3): each place between its two neighbours, with zeros beyond the edge."""
    images, rows, columns = places
    found = []
    for step in -1, 0, 1:
        y, x, side = rows + step * down, columns + step * across, maps.shape[-1]
        inside = (np.minimum(y, x) >= 0) & (np.maximum(y, x) < side)
        found.append(maps[images, :, y % side, x % side] * inside[:, None])
    return np.stack(found, axis=2).reshape(len(images), -1)


def _pooled(maps: Floats) -> Floats:
    rows = np.maximum(maps[:, :, 0::2], maps[:, :, 1::2])
    return np.maximum(rows[..., 0::2], rows[..., 1::2])
