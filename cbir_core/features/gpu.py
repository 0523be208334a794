"""Running a network on an NVIDIA GPU, and on the processor once the GPU has failed."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from cbir_core.arrays import Picture
from cbir_core.features import extras
from cbir_core.features.network import Runtime

Output = TypeVar("Output", covariant=True)

_TORCH_ERRORS = (AssertionError, ImportError, OSError, RuntimeError)
"""A build without CUDA, a broken installation, and an unsupported, full or lost GPU."""

failure: str | None = None
"""Why this process stopped using the GPU in mid-run. A CUDA error can spoil all later calls."""


class Model(Protocol[Output]):
    description: str
    batch: int

    def __call__(self, pictures: Sequence[Picture]) -> Output: ...


def has_gpu() -> bool:
    """Ask the driver, since importing torch only to hear "no" takes seconds and 500 MB."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value > 0
    )


def load_preferring_gpu(
    runtime: Runtime,
    on_gpu: Callable[[], Model[Output]],
    on_processor: Callable[[], Model[Output]],
    is_right: Callable[[Model[Output]], bool],
) -> Model[Output]:
    """Load a model on the GPU if that is wanted and works, and otherwise on the processor.

    The description of a model that fell back says why.
    """
    if runtime != "cuda" and not (runtime == "auto" and has_gpu()):
        return on_processor()
    if not extras.is_installed("gpu"):
        return _fall_back(on_processor, extras.how_to_install("gpu"))
    cause = failure
    if cause is None:
        try:
            if is_right(model := on_gpu()):
                return _WithFallback(model, on_processor)
            cause = "it gives wrong features here"
        except _TORCH_ERRORS as error:
            cause = _first_line(error)
    return _fall_back(on_processor, cause)


class _WithFallback(Generic[Output]):
    """A model on the GPU. When a batch fails there, it and all later ones go to the processor."""

    def __init__(self, model: Model[Output], on_processor: Callable[[], Model[Output]]) -> None:
        self.description, self.batch = model.description, model.batch
        self._model, self._on_processor = model, on_processor
        self._uses_gpu = True

    def __call__(self, pictures: Sequence[Picture]) -> Output:
        global failure
        if self._uses_gpu:
            try:
                return self._model(pictures)
            except _TORCH_ERRORS as error:
                failure = _first_line(error)
            self._model, self._uses_gpu = _fall_back(self._on_processor, failure), False
            self.description, self.batch = self._model.description, self._model.batch
        return self._model(pictures)


def _fall_back(on_processor: Callable[[], Model[Output]], cause: str) -> Model[Output]:
    model = on_processor()
    model.description += f" (CUDA cannot be used: {cause})"
    return model


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
