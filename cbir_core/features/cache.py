"""Files that save work at the next start. Any of them may be missing or damaged."""

import contextlib
import io
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cbir_core.arrays import Arrays
from cbir_core.files import write_atomically


def cached_arrays(name: str, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays stored under `name`, or compute them and store them if that is possible."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    path = Path(HF_ASSETS_CACHE, "orthanc-cbir", f"{name}.npz")
    with contextlib.suppress(OSError, EOFError, ValueError, zipfile.BadZipFile):
        return dict(np.load(path))
    arrays = compute()
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue(), mode=0o644)
    return arrays
