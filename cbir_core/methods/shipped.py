"""The selection and mean that each method starts with. `scripts/fit_defaults.py` makes them."""

from pathlib import Path

import numpy as np

from cbir_core.arrays import Arrays

FOLDER = Path(__file__).with_name("defaults")


def shipped(method: str) -> Arrays:
    with np.load(FOLDER / f"{method}.npz") as arrays:
        return dict(arrays)
