"""What runs on a Dask worker."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import replace

from cbir_core.arrays import Features, Picture
from cbir_core.features.network import Compute
from cbir_core.methods import Encoder, Method

_MOST_LOADED = 2
"""The method of the index that answers, and that of the one being built."""
_lock = threading.Lock()
_loaded: dict[str, Encoder] = {}


def hold(method: Method) -> tuple[str, Method]:
    """The method, under a name that tells two trainings of it apart."""
    return uuid.uuid4().hex, method


def describe(held: tuple[str, Method], compute: Compute, pictures: Sequence[Picture]) -> Features:
    from distributed import get_worker

    name, method = held
    # One batch at a time, on all of the worker's threads.
    with _lock:
        if name not in _loaded:
            for oldest in list(_loaded)[: 1 - _MOST_LOADED]:
                del _loaded[oldest]
            _loaded[name] = method.encoder(replace(compute, threads=get_worker().state.nthreads))
        return _loaded[name].describe(pictures)
