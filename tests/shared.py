"""The real images that lie beside the checkout."""

import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(relative):
    """A path under the shared data. Skips the test where that is absent, except in CI."""
    path = DATA / relative
    if not path.exists():
        if os.environ.get("CI"):
            pytest.fail(f"{path} is missing")
        pytest.skip(f"needs the real images in {path}")
    return path
